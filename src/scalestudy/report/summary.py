"""The report's first screen, which is also how a run ends in the terminal."""

from collections import Counter
from typing import NamedTuple

from scalestudy.analysis.convergence import NOT_MEASURED, NOT_REACHED
from scalestudy.analysis.points import Row
from scalestudy.core.words import counted
from scalestudy.report.checklist import FAILED, NOT_MADE, PASSED, UNDECIDED, checks
from scalestudy.report.findings import Findings
from scalestudy.report.section import Headline
from scalestudy.report.sections import SECTIONS, target
from scalestudy.report.sentences import supported

MOST_FAILURES = 10


class Pair(NamedTuple):
    """A point's throughput, and its time to target."""

    speed: Row
    race: Row | None = None
    race_baseline: Row | None = None

    @property
    def lack(self) -> str:
        """Why there is no speedup to target, if there is none."""
        if self.race is None:
            return NOT_MEASURED
        if self.race["target_status"] == NOT_REACHED:
            return NOT_REACHED
        return "" if self.race["speedup_to_target"] > 0 else "the baseline has none"


def headlines(findings: Findings) -> dict[str, Headline]:
    """By section. A published table cannot be given more lines of config."""
    found = {name: section.headline(findings) for name, section in SECTIONS.items() if section.headline}
    return {name: one._replace(config="") if findings.claim else one for name, one in found.items()}


def side_by_side(findings: Findings) -> list[Pair]:
    """Those with a time to target first; then the least efficient."""
    races = {(row["series"], row["devices"], row["device_model"]): (row, base) for row, base in target.raced(findings)}
    pairs = [
        Pair(row, *races.get((row["series"], row["devices"], row["device_model"]), ())) for row in supported(findings)
    ]
    return sorted(pairs, key=lambda pair: (pair.race is None, -pair.speed["devices"], pair.speed["efficiency"]))


def contents(findings: Findings) -> str:
    if findings.claim:
        sizes = {"speed": len(findings.scaling), "score": len(findings.convergence)}
        figures = " and ".join(counted(count, noun) for noun, count in sizes.items() if count)
        return f"{figures} from {', '.join(findings.claim.files)}"
    statuses = {row["cell"]: row["status"].replace("_", " ") for row in findings.rows("cells")}
    parts = (f"{count:,} {status}" for status, count in Counter(statuses.values()).most_common())
    return f"{counted(len(statuses), 'cell')}: {', '.join(parts)}"


def terminal_summary(findings: Findings) -> str:
    lines = []
    for number, (name, headline) in enumerate(headlines(findings).items(), start=1):
        lines += [f"{number}. {SECTIONS[name].title}", f"   {headline.text}"]
        lines += [f"   To find out: {headline.config}"] * bool(headline.config)
    for name in ("syncs", "network") if not findings.timed else ("syncs",):
        lines += [
            f"{SECTIONS[name].title} {series}\n   {text}" for series, text in SECTIONS[name].answers(findings)[:3]
        ]
    made = checks(findings)
    for verdict in (PASSED, FAILED, UNDECIDED, NOT_MADE):
        if same := [check.lack or check.name.lower() for check in made if check.verdict == verdict]:
            title = (
                "What the claim leaves out, as it has"
                if findings.claim and verdict == NOT_MADE
                else f"Checks {verdict}"
            )
            lines.append(f"{title}: {'; '.join(same)}.")
    lines += [f"FAILED {failure.cell}: {failure.reason}" for failure in findings.failures[:MOST_FAILURES]]
    lines += [f"... and {more:,} more in the report" for more in [len(findings.failures) - MOST_FAILURES] if more > 0]
    return "\n".join([*lines, contents(findings)])
