"""Which models and device counts the first screen has room for."""

from collections.abc import Sequence
from typing import NamedTuple

from scalestudy.analysis.choice.choosing import Chooser
from scalestudy.analysis.choice.counts import Count, Counts
from scalestudy.analysis.choice.records import Choice, Grounds
from scalestudy.analysis.forecast.scenarios import SAME_HARDWARE
from scalestudy.report.findings import Findings

MOST_MODELS = 4
_MOST_ROWS = 9
_MOST_ROWS_OF_ONE_MODEL = 7  # Its rivals have two more.


class Shown(NamedTuple):
    choices: list[Choice]
    other_models: int  # Those that there is no room for.


def shown_choices(findings: Findings) -> Shown:
    """The models of which most is known; and always the one that scales worst, so that the best never stand alone."""
    chooser = Chooser(
        points=findings.timed,
        counts=Counts(findings.timed, findings.predictions, findings.convergence, findings.budget),
        convergence=findings.convergence,
        options=findings.recommendation,
        limits=findings.batch,
        least_efficiency=findings.least_efficiency,
        most_devices=findings.focus_devices,
    )
    choices = chooser.choices(findings.picks)
    compared = [choice for choice in choices if choice.has_alternatives]
    ranked = sorted(
        compared or choices, key=lambda choice: (choice.grounds is not Grounds.TARGET, -len(choice.measured))
    )
    shown = ranked[:MOST_MODELS]
    worst = min(compared, key=_least_efficiency, default=None)
    if worst and not any(choice is worst for choice in shown):
        shown[-1] = worst
    return Shown(shown, len(choices) - len(shown))


def _least_efficiency(choice: Choice) -> float:
    return min((count.efficiency.value for count in choice.measured if count.efficiency.is_known), default=1)


def on_another_device(choice: Choice) -> list[Count]:
    """The predictions for the first device that was asked about by name."""
    named = [count for count in choice.counts if count.scenario.device]
    return [count for count in named if count.scenario == named[0].scenario]


def on_same_hardware(choice: Choice) -> list[Count]:
    return [count for count in choice.counts if count.scenario == SAME_HARDWARE]


def in_the_chart(choices: Sequence[Choice]) -> list[Count]:
    return [
        count for choice in choices for count in (choice.chosen, *on_same_hardware(choice), *on_another_device(choice))
    ]


def rows_of(choice: Choice, among: Sequence[Choice], findings: Findings) -> list[Count]:
    """As many counts as the model's share of the table holds. Those that the verdict speaks of go in first."""
    own = on_same_hardware(choice)
    measured, predicted = choice.measured, [count for count in own if count.is_predicted]
    largest = [count for count in measured if count.devices == findings.focus_devices] or measured[-1:]
    next_larger = [larger.at for larger in choice.passed_over[:1]]
    by_importance = [choice.chosen, *largest, *on_another_device(choice)[-1:], *next_larger, *measured[:1]]
    if findings.study is None:  # There, a larger count may be just what `--devices` asks about.
        by_importance += predicted[-1:]
    if len(among) == 1:
        by_importance += [*predicted[-1:], *predicted, *reversed(measured)]
    distinct: dict[object, Count] = {}
    for count in by_importance:
        distinct.setdefault((count.line, count.scenario, count.devices), count)
    rows = list(distinct.values())[: min(_MOST_ROWS // len(among), _MOST_ROWS_OF_ONE_MODEL)]
    rows.sort(key=lambda count: (count.line != choice.chosen.line, count.scenario != SAME_HARDWARE, count.devices))
    if len(among) == 1:  # The fastest and the slowest of its other series.
        rows += [*choice.rivals[:1], *choice.rivals[1:][-1:]]
    return rows
