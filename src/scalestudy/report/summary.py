"""The report's first screen, which is also how a run ends in the terminal."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.core.words import counted
from scalestudy.report.checklist import Verdict, checks
from scalestudy.report.findings import Findings
from scalestudy.report.headline_points import largest_speedups
from scalestudy.report.section import Headline
from scalestudy.report.sections import SECTIONS, target
from scalestudy.results.run import TargetStatus

MOST_FAILURES = 10
MOST_ANSWERS = 3  # Of a section that has no headline.


class SideBySide(NamedTuple):
    """A point's throughput, and its time to target."""

    timed: ScalingPoint
    race: target.Race | None

    @property
    def lack(self) -> str:
        """Why there is no speedup to target, if there is none."""
        if self.race is None:
            return TargetStatus.NOT_MEASURED
        if self.race.point.target_status is TargetStatus.NOT_REACHED:
            return TargetStatus.NOT_REACHED
        return "" if self.race.point.speedup_to_target.is_known else "the baseline has none"


def headlines(findings: Findings) -> dict[str, Headline]:
    """The headline of each section that has one, by its name."""
    by_section = {name: section.headline(findings) for name, section in SECTIONS.items() if section.headline}
    if findings.claim:  # A published table cannot be given more lines of config.
        return {name: headline._replace(config="") for name, headline in by_section.items()}
    return by_section


def side_by_side(findings: Findings) -> list[SideBySide]:
    """The rows in order: those with a time to target first; then the largest; then the least efficient."""
    races = {(race.point.line, race.point.setup.devices): race for race in target.races(findings)}
    rows = [SideBySide(point, races.get((point.line, point.setup.devices))) for point in largest_speedups(findings)]
    return sorted(rows, key=lambda row: (row.race is None, -row.timed.setup.devices, row.timed.efficiency.value))


def contents(findings: Findings) -> str:
    if findings.claim:
        sizes = {"speed": len(findings.scaling), "score": len(findings.convergence)}
        figures = " and ".join(counted(count, noun) for noun, count in sizes.items() if count)
        return f"{figures} from {', '.join(findings.claim.files)}"
    statuses = {run.cell: run.status for run in findings.cells}
    counts = (f"{count:,} {status.words}" for status, count in Counter(statuses.values()).most_common())
    return f"{counted(len(statuses), 'cell')}: {', '.join(counts)}"


def terminal_summary(findings: Findings) -> str:
    return "\n".join([*_answer_lines(findings), *_check_lines(findings), *_failure_lines(findings), contents(findings)])


def _answer_lines(findings: Findings) -> Iterator[str]:
    for number, (name, headline) in enumerate(headlines(findings).items(), start=1):
        yield f"{number}. {SECTIONS[name].title}"
        yield f"   {headline.text}"
        if headline.config:
            yield f"   To find out: {headline.config}"
    # The network's figures are shown where they are all that was timed.
    for name in ("syncs",) if findings.timed else ("syncs", "network"):
        for answer in SECTIONS[name].answers(findings)[:MOST_ANSWERS]:
            yield f"{SECTIONS[name].title} {answer.subject}"
            yield f"   {answer.text}"


def _check_lines(findings: Findings) -> Iterator[str]:
    all_checks = checks(findings)
    for verdict in Verdict:
        if texts := [check.lack or check.name.lower() for check in all_checks if check.verdict is verdict]:
            is_left_out = findings.claim and verdict is Verdict.NOT_MADE
            title = "What the claim leaves out, as it has" if is_left_out else f"Checks {verdict}"
            yield f"{title}: {'; '.join(texts)}."


def _failure_lines(findings: Findings) -> Iterator[str]:
    for failure in findings.failures[:MOST_FAILURES]:
        yield f"FAILED {failure.cell}: {failure.reason}"
    if len(findings.failures) > MOST_FAILURES:
        yield f"... and {len(findings.failures) - MOST_FAILURES:,} more in the report"
