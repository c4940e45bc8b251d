"""How long will the full run take, and what will it cost?"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from scalestudy.analysis.budget import BudgetRow
from scalestudy.analysis.budget_choice import without_pick
from scalestudy.core.words import counted
from scalestudy.report.budget_words import UNTESTED_BATCH, device_noun, the_line, why_chosen, why_no_budget
from scalestudy.report.findings import Findings
from scalestudy.report.plots import COLOURS, GUIDE, Plot, device_axis, draw_estimates
from scalestudy.report.section import Headline, Section
from scalestudy.report.sentences import capital, short_name
from scalestudy.results.doubts import DoubtKind, each_once
from scalestudy.stats.estimate import Estimate

_MOST_MODELS = 3  # In the headline.
_SAID_IN_THE_LINE = ("sync", "scaling", "tensor_parallel", "recompute", "batch", "accumulation", "dataset")


def line_of(row: BudgetRow, findings: Findings) -> list[BudgetRow]:
    """The rows of its series and scenario that have figures."""
    return [
        other
        for other in findings.budget
        if (other.line, other.scenario) == (row.line, row.scenario) and other.bill.days.is_known
    ]


def subject_of(pick: BudgetRow, findings: Findings) -> str:
    """Its model, and whatever the layout does not say of how its series differs from that model's others."""
    rivals = {row.line: row for row in findings.budget if row.setup.model == pick.setup.model} | {pick.line: pick}
    unsaid = {
        (
            row.device_model,
            *(pair for pair in (*row.setup.series.axes, *row.setup.series.params) if pair[0] not in _SAID_IN_THE_LINE),
        )
        for row in rivals.values()
    }
    return short_name(pick, list(rivals.values())) if len(unsaid) > 1 else pick.setup.model


def left_out(findings: Findings) -> list[str]:
    """Sentences on the models that have a speed, and no budget."""
    rows = without_pick(findings.budget, findings.picks)
    sentences = [f"For {subject_of(row, findings)} there is no budget: {why_no_budget(row)}." for row in rows]
    if others := sentences[_MOST_MODELS:]:
        return [*sentences[:_MOST_MODELS], f"budget.csv has {counted(len(others), 'more set-up')} without one."]
    return sentences


def _where_priced(pick: BudgetRow, findings: Findings) -> str:
    """If the price is that of another device, the answer for that one."""
    priced = (row for row in findings.budget if row.line == pick.line and row.bill.cost.is_known)
    other = None if pick.bill.cost.is_known else next((row for row in priced if row.is_recommended), None)
    return f"With {other.scenario}, {the_line(other)}" if other else ""


def headline(findings: Findings) -> Headline:
    """The start of the answer to "What should I run?", for findings that have a goal."""
    assert findings.terms is not None
    if not findings.picks:
        rows = without_pick(findings.budget, findings.picks)
        why = why_no_budget(rows[0]) if rows else "there is no reliable speed"
        return Headline(f"The time of {findings.terms.full_run} is not known: {why}.")
    shown = findings.picks[:_MOST_MODELS]
    sentences = [f"For {subject_of(pick, findings)}, {the_line(pick)}" for pick in shown]
    if len(shown) == 1:
        sentences.append(why_chosen(shown[0], line_of(shown[0], findings), findings.least_efficiency))
        sentences.append(_where_priced(shown[0], findings))
    elif any(pick.has_untested_batch for pick in shown):
        sentences.append(UNTESTED_BATCH)
    if others := findings.picks[_MOST_MODELS:]:
        sentences.append(f"The budget's table has {counted(len(others), 'more set-up')}.")
    sentences += left_out(findings)
    # The choice also rests on the batches that it avoids.
    in_their_series = (doubt for pick in shown for row in line_of(pick, findings) for doubt in row.doubts)
    avoided = [doubt for doubt in in_their_series if doubt.kind is DoubtKind.BEYOND_CRITICAL_BATCH]
    doubts = each_once(*(pick.doubts for pick in shown), avoided)
    return Headline(
        " ".join(filter(None, sentences)), is_predicted=any(pick.is_predicted for pick in shown), doubts=doubts
    )


def plots(findings: Findings) -> Iterator[Plot]:
    """One for each pick, in their order. The proposal includes them by their numbers."""
    for pick in findings.picks:
        title = f"{pick.setup.series}: speedup against the ideal, and the time and the bill of {pick.full_run}"
        yield Plot(title, partial(_figure, line_of(pick, findings)))


def _figure(line: list[BudgetRow]) -> Figure:
    figure = Figure(figsize=(9.6, 3.3), layout="constrained")
    speedups, days, hours = figure.subplots(1, 3)
    counts, noun = sorted({row.devices for row in line}), device_noun(line[0])
    baseline_devices = line[0].baseline_devices or counts[0]
    speedups.plot(counts, [count / baseline_devices for count in counts], label="ideal", **GUIDE)
    days.plot(counts, [line[0].bill.days.value * counts[0] / count for count in counts], **GUIDE)
    _draw(speedups, line, [row.speedup for row in line], has_labels=True)
    _draw(days, line, [row.bill.days for row in line])
    _draw(hours, line, [row.bill.device_hours for row in line])
    speedups.set_yscale("log", base=2)
    speedups.yaxis.set_minor_locator(NullLocator())
    least_days, most_days = days.yaxis.get_data_interval()
    if most_days > 10 * least_days > 0:
        days.set_yscale("log")
        days.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        days.yaxis.set_minor_locator(NullLocator())
    hours.set_ylim(0, 1.1 * hours.get_ylim()[1])
    for axes in (speedups, days, hours):
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.9g}"))
    for axes, name in ((speedups, "Speedup"), (days, "Days"), (hours, capital(f"{noun}-hours"))):
        device_axis(axes, counts)
        axes.set_ylabel(name)
    figure.legend(loc="outside lower left", ncols=4)
    return figure


def _draw(axes: Any, line: Sequence[BudgetRow], estimates: Sequence[Estimate], has_labels: bool = False) -> None:
    styles: dict[str, dict[str, Any]] = {
        "measured": {"color": COLOURS[0]},
        "predicted": {"color": COLOURS[1], "markerfacecolor": "white", "linestyle": "--"},
    }
    for label, style in styles.items():
        shown = [place for place, row in enumerate(line) if row.is_predicted == (label == "predicted")]
        if shown:
            across, figures = [line[place].devices for place in shown], [estimates[place] for place in shown]
            names = [f"{label} on {count:,}" for count in across]
            draw_estimates(
                axes, across, figures, names, marker="o", capsize=2.5, label=label if has_labels else None, **style
            )
    for row, estimate in zip(line, estimates, strict=True):
        if row.is_recommended:
            ring = {"markersize": 13, "markerfacecolor": "none", "color": "black"}
            axes.plot(row.devices, estimate.value, "o", label="recommended" if has_labels else None, **ring)


SECTION = Section(
    "How long will the full run take, and what will it cost?", plots=plots, rows=lambda findings: findings.budget
)
