"""Puts the first screen together, within its limit of words."""

from collections.abc import Sequence
from dataclasses import dataclass

from scalestudy.analysis.batches import BatchLimits
from scalestudy.analysis.choice.records import Choice
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.first_screen import without_choice
from scalestudy.report.first_screen.cause import LargestLoss, largest_loss
from scalestudy.report.first_screen.chart import chart
from scalestudy.report.first_screen.choice_table import table_of_choices
from scalestudy.report.first_screen.concerns import Concern, concerns
from scalestudy.report.first_screen.shown import in_the_chart, rows_of, shown_choices
from scalestudy.report.first_screen.table import Table
from scalestudy.report.first_screen.verdict import Verdict, verdict_on_choices
from scalestudy.report.numbers import is_known
from scalestudy.report.plots import Plot
from scalestudy.report.sections.batch import best_known

MOST_WORDS = 120
_WORDS_OF_HEADINGS = 14  # The most that the headings and the links take.
_WORDS_OF_A_LINK = 2  # To a fix's lines of config, or to its command.
_MOST_CONCERNS = 3


@dataclass(frozen=True, kw_only=True)
class FirstScreen:
    verdict: Verdict
    table: Table | None
    plots: Sequence[Plot]  # One, or none.
    loss: LargestLoss | None
    concerns: Sequence[Concern]  # Those that there is room for.
    other_concerns: Sequence[Concern]
    other_models: int

    @property
    def key(self) -> str:
        others = f"{counted(self.other_models, 'more set-up')} in the report" if self.other_models else ""
        return "; ".join(filter(None, [self.table.key if self.table else "", others]))


def first_screen(findings: Findings) -> FirstScreen:
    choices, other_models = shown_choices(findings)
    limits = _telling_limits(findings)
    if limits and not findings.picks and not any(choice.has_alternatives for choice in choices):
        choices, other_models = [], 0  # Its batches then say more than one speed does.
    said, its_table = _verdict_and_table(findings, choices, limits)
    loss = largest_loss(choices, findings)
    rows = [count for choice in choices for count in rows_of(choice, choices, findings)]
    everything = concerns(findings, choices, said, [*rows, *in_the_chart(choices)])
    words_left = (
        MOST_WORDS
        - _WORDS_OF_HEADINGS
        - len(f"{said} {loss.text if loss else ''} {its_table.key if its_table else ''}".split())
    )
    fitting = _fitting(everything, words_left)
    return FirstScreen(
        verdict=said,
        table=its_table,
        plots=chart(choices, findings.device_noun),
        loss=loss,
        concerns=everything[:fitting],
        other_concerns=everything[fitting:],
        other_models=other_models,
    )


def _telling_limits(findings: Findings) -> BatchLimits | None:
    """Those of the batch, if a larger one is known to hold or to fail, or if no speed was ever taken."""
    limits = best_known(findings)
    if limits is None or not any(is_known(point.main_score.value) for point in limits.points):
        return None  # Without a score, nothing is known of any batch.
    if not any(point.speed.is_known for point in findings.timed):
        return limits
    brackets = limits.unchanged, limits.any_recipe
    return (
        limits if any(bracket.fails or (bracket.holds or 0) > limits.baseline_batch for bracket in brackets) else None
    )


def _verdict_and_table(
    findings: Findings, choices: Sequence[Choice], limits: BatchLimits | None
) -> tuple[Verdict, Table | None]:
    if findings.only_judges_nodes:
        return without_choice.verdict_on_nodes(findings), without_choice.table_of_nodes(findings)
    if choices:
        return verdict_on_choices(choices, findings), table_of_choices(choices, findings)
    if limits:
        return without_choice.verdict_on_batches(limits, findings), without_choice.table_of_scores(limits.points)
    if any(path.bytes_per_second.is_known for path in findings.network) and not findings.timed:
        return without_choice.verdict_on_network(findings), without_choice.table_of_network(findings)
    return without_choice.verdict_on_nothing(findings), None


def _fitting(all_concerns: Sequence[Concern], words_left: int) -> int:
    """How many there is room for. The weightiest is always given."""
    for count, concern in enumerate(all_concerns[:_MOST_CONCERNS]):
        words_left -= concern.word_count + _WORDS_OF_A_LINK * (bool(concern.fix.config) + bool(concern.fix.command))
        if words_left < 0:
            return max(1, count)
    return min(len(all_concerns), _MOST_CONCERNS)
