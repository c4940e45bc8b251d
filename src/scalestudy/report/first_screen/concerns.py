"""What could make the verdict wrong, the weightiest first, each with its fix."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scalestudy.analysis.advice.changes import Advice
from scalestudy.analysis.budget_choice import without_pick
from scalestudy.analysis.choice.records import Choice
from scalestudy.analysis.nodes.standing import faulty_nodes
from scalestudy.analysis.open_doubts import Doubted, by_kind_alone
from scalestudy.analysis.parity import Parity
from scalestudy.core.host_lists import host_list
from scalestudy.core.words import counted
from scalestudy.report.budget_words import why_no_budget
from scalestudy.report.checklist import Verdict, checks, fabric_faults
from scalestudy.report.doubt_words import fix_for, plainly
from scalestudy.report.findings import Findings
from scalestudy.report.sentences import capital
from scalestudy.results.doubts import OF_SICK_NODES, DoubtKind

_TOLD_APART = (DoubtKind.FAILED, DoubtKind.UNFINISHED)  # The count of such cells is a concern of its own.

_SAME_FIX = Advice("The same fix helps.")


class Concern(NamedTuple):
    text: str
    fix: Advice
    anchor: str  # The part of the page that says more.
    kind: DoubtKind | None = None
    detail: str = ""  # The page shows it on hover.

    @property
    def word_count(self) -> int:
        return len(f"{self.text} {self.fix.words}".split())


def concerns(findings: Findings, choices: Sequence[Choice], verdict: Doubted, rows: Sequence[Doubted]) -> list[Concern]:
    """Of the doubts, only those count that touch the verdict, the table or the chart, or that name a sick node."""
    sick = [doubt for doubt in findings.doubts if doubt.kind in OF_SICK_NODES]
    deciding = {doubt.kind for doubt in verdict.doubts} | OF_SICK_NODES
    doubts = [
        Concern(plainly(doubt.kind), fix_for(doubt, findings), "doubts", doubt.kind, doubt.in_brief)
        for doubt in by_kind_alone(findings.doubts_of([verdict, *rows, *sick]))
        if doubt.kind not in _TOLD_APART or findings.study is None
    ]
    in_order = [
        *_of_missing_results(findings),
        *_of_failed_checks(findings),
        *_of_hardware(findings),
        *(concern for concern in doubts if concern.kind in deciding),
        *_of_learning(findings, choices),
        *(concern for concern in doubts if concern.kind not in deciding),
    ]
    return [
        concern._replace(fix=_SAME_FIX)
        if concern.fix.words and concern.fix in (earlier.fix for earlier in in_order[:place])
        else concern
        for place, concern in enumerate(in_order)
    ]


def _of_missing_results(findings: Findings) -> Iterator[Concern]:
    if findings.failures:
        text = f"{counted(len(findings.failures), 'cell')} failed."
        yield Concern(text, Advice("Remove the cause, and run the study again."), "failures")
    if findings.imported and findings.imported.unread:
        text = f"{counted(len(findings.imported.unread), 'run')} could not be read."
        yield Concern(text, Advice("See why, and import again."), "left-out")
    if findings.is_unfinished:
        yield Concern("Some cells have not run yet.", Advice("Run the study to its end."), "all-cells")
    if findings.terms and not findings.picks and (rows := without_pick(findings.budget, findings.picks)):
        text = f"The time of {findings.terms.full_run} is not known: {why_no_budget(rows[0])}."
        yield Concern(text, Advice(), "about-recommendation")


def _of_failed_checks(findings: Findings) -> Iterator[Concern]:
    """Only a check with a fix of its own is given. Any other repeats a doubt or the verdict."""
    for check in checks(findings):
        if check.verdict is Verdict.FAILED and check.fix:
            yield Concern(f"It has {check.lack}.", Advice(check.fix), "checks")


def _of_hardware(findings: Findings) -> Iterator[Concern]:
    for fault, cell_count in fabric_faults(findings).items():
        text = f"{counted(cell_count, 'cell')} sent gradients over TCP, although the nodes have {fault.fabric}."
        yield Concern(text, Advice(f"{capital(fault.fix)}."), "checks")
    if findings.study and findings.device_models[1:]:
        text = "Cells ran on different device models, which are never compared."
        yield Concern(text, Advice("Give each its own `hardware.label`."), "all-cells")
    if not findings.only_judges_nodes and (faulty := faulty_nodes(findings.nodes)):
        fix = Advice(f"Keep jobs off them with `--exclude={host_list(faulty)}`.")
        yield Concern("Some nodes are faulty.", fix, "about-nodes")


def _of_learning(findings: Findings, choices: Sequence[Choice]) -> Iterator[Concern]:
    """A speedup that comes with a larger batch is worth little until the model is shown to learn as well."""
    untested = [choice.chosen for choice in choices if _has_untested_batch(choice, findings)]
    if not untested:
        return
    text = "Nothing shows that the larger batch learns as well."
    study = findings.study
    if study is None:
        yield Concern(text, Advice("Compare accuracy or loss after the same data."), "not-measured")
    elif any(point.setup.model == untested[0].setup.model for point in findings.convergence):
        yield Concern(text, Advice("Compare the scores at that batch, with more repeats if need be."), "about-parity")
    else:
        yield Concern(text, Advice("Train that model in a `measure: convergence` experiment."), "not-measured")


def _has_untested_batch(choice: Choice, findings: Findings) -> bool:
    if choice.budget_row:
        return choice.budget_row.has_untested_batch
    chosen = choice.chosen
    smallest = min((count.global_batch or 0 for count in choice.measured), default=0)
    is_larger = chosen.is_scaled_up and (chosen.global_batch is None or chosen.global_batch > smallest)
    return is_larger and not findings.parity_at(chosen.setup) & {Parity.HOLDS, Parity.FAILS}
