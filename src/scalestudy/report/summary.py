"""The report's answers, for the end of a run."""

from scalestudy.report.findings import Findings
from scalestudy.report.sections import SECTIONS
from scalestudy.report.words import counted

MOST_TERMINAL_LINES = 12


def cell_counts(findings: Findings) -> str:
    statuses = findings.cells.drop_duplicates("cell")["status"]
    parts = (f"{count:,} {str(status).replace('_', ' ')}" for status, count in statuses.value_counts().items())
    return f"{counted(len(statuses), 'cell')}: {', '.join(parts)}"


def terminal_summary(findings: Findings) -> str:
    def section(lines: list[str]) -> list[str]:
        more = len(lines) - MOST_TERMINAL_LINES
        return lines[:MOST_TERMINAL_LINES] + [f"... and {more:,} more in the report"] * (more > 0)

    parts = [
        [f"{series} ({part.TOPIC})\n  {text}" for series, text in part.answers(findings)] for part in SECTIONS.values()
    ]
    parts.append([f"FAILED {failure.cell}: {failure.reason}" for failure in findings.failures])
    return "\n".join([*(line for lines in parts for line in section(lines)), cell_counts(findings)])
