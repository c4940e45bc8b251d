"""What would faster devices, more devices or another network do?"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from scalestudy.analysis.advice import for_questions
from scalestudy.analysis.forecast.caveats import divided_model
from scalestudy.analysis.forecast.predictions import Prediction
from scalestudy.analysis.forecast.scenarios import SAME_HARDWARE, Scenario
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.core.grouping import by_key, grouped
from scalestudy.core.measures import Measure
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.hints import add_hint
from scalestudy.report.numbers import factor, factor_ends, percent, speed
from scalestudy.report.plots import COLOURS, GUIDE, Plot, device_axis, draw_estimates, look, shortened
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import short_name, spanned
from scalestudy.results.doubts import DoubtKind, each_once, has_kind
from scalestudy.results.setup import Scaling

_PANELS = 3


def _made(findings: Findings) -> list[Prediction]:
    return [prediction for prediction in findings.predictions if prediction.speed.is_known]


def _for_headline(made: list[Prediction]) -> list[Prediction]:
    """The predictions for the most devices: under weak scaling and from throughput cells, if there are any such."""
    made = [prediction for prediction in made if prediction.setup.scaling is Scaling.WEAK] or made
    made = [prediction for prediction in made if prediction.setup.measure is Measure.THROUGHPUT] or made
    by_count = by_key(made, lambda prediction: prediction.devices)
    return by_count[max(by_count)]


def headline(findings: Findings) -> Headline:
    """The speedups at the most devices: on the same hardware, and under the first scenario."""
    made = _made(findings)
    refused = [prediction for prediction in findings.predictions if not prediction.speed.is_known]
    if not made:
        if refused:
            return not_measured(None, refused[0].doubts[0].text)._replace(doubts=refused[0].doubts)
        if findings.timed and all(point.setup.divides_model and not point.setup.layout_run for point in findings.timed):
            return not_measured(None, str(divided_model(findings.timed[0].setup)))
        return not_measured(for_questions.for_what_if)
    largest = _for_headline(made)
    count, scaling = counted(largest[0].devices, findings.device_noun), largest[0].setup.scaling
    paragraphs = [f"These are predictions for {count}, under {scaling} scaling."]
    shown = grouped(largest, lambda prediction: prediction.scenario)[:2]
    for of_scenario in shown:
        scenario, write = of_scenario[0].scenario, partial(_speedup, among=of_scenario)
        opening = (
            "On the same hardware:"
            if scenario == SAME_HARDWARE
            else f"With {scenario}, against a baseline that has it too:"
        )
        paragraphs.append(f"{opening} {spanned(of_scenario, lambda prediction: prediction.speedup.value, write)}")
    quoted = [prediction for of_scenario in shown for prediction in of_scenario]
    errors = [prediction.held_out.error for prediction in quoted if prediction.held_out.points]
    if errors and not any(has_kind(prediction.doubts, DoubtKind.UNTESTED_CHANGE) for prediction in quoted):
        paragraphs.append(
            f"Tested on measured points that it had not seen, the method was off by up to {percent(max(errors))}."
        )
    if withheld := _worth_telling(refused, made):
        paragraphs.append(f"Not predicted: {_refusal(withheld[0])}.")
    doubts = each_once(*(prediction.doubts for prediction in (*quoted, *withheld[:1])))
    return Headline("\n".join(paragraphs), is_predicted=True, doubts=doubts)


def _worth_telling(refused: list[Prediction], made: list[Prediction]) -> list[Prediction]:
    """The refusals that leave out a scenario, a larger count or a series without a good model; the largest first."""
    answered = {prediction.scenario for prediction in made}
    most = max(prediction.devices for prediction in made)
    telling = [
        prediction
        for prediction in refused
        if prediction.scenario not in answered
        or has_kind(prediction.doubts, DoubtKind.POOR_FIT)
        or has_kind(prediction.doubts, DoubtKind.DIVIDED_MODEL)
        or has_kind(prediction.caveats.own, DoubtKind.OUT_OF_MEMORY)
        or (has_kind(prediction.doubts, DoubtKind.NO_STEP_IN_SCALE) and _lacks_its_step(prediction, most))
    ]
    return sorted(telling, key=lambda prediction: -prediction.devices)


def _lacks_its_step(prediction: Prediction, most_predicted: int) -> bool:
    """A series on one device count, such as a sweep of batches, is no gap beside others that have a prediction."""
    return prediction.devices > most_predicted or has_kind(prediction.doubts, DoubtKind.UNRELIABLE)


def _refusal(prediction: Prediction) -> str:
    subject = prediction.setup.model
    if prediction.setup.divides_model:
        subject += " with fsdp, hsdp or tensor parallelism"
    return f"{subject} on {counted(prediction.devices, 'device')}, {prediction.scenario}"


def _speedup(prediction: Prediction, among: list[Prediction]) -> str:
    gain, rate = prediction.speedup, speed(prediction.setup.as_said(prediction.speed))
    text = f"for {short_name(prediction, among)}, expect ~{rate}, a speedup of ~{factor(gain.value)}"
    return f"{text} (it may be {' to '.join(factor_ends(gain))})" if gain.low < gain.high else text


def _rows(findings: Findings) -> Sequence[Prediction]:
    """Beside some figures, the table has each series' first prediction that was refused for each reason."""
    refused = (prediction for prediction in findings.predictions if not prediction.speed.is_known)
    told = {
        id(first) for first, *_ in grouped(refused, lambda prediction: (prediction.line, prediction.doubts[0].kind))
    }
    rows = [prediction for prediction in findings.predictions if prediction.speed.is_known or id(prediction) in told]
    return rows if _made(findings) else []


def plots(findings: Findings) -> Iterator[Plot]:
    measured = by_key(findings.timed, lambda point: point.line)
    plottable = (prediction for prediction in _made(findings) if prediction.setup.scaling is not Scaling.FIXED)
    lines = by_key(plottable, lambda prediction: prediction.line)
    panels = [(measured[line], predicted) for line, predicted in lines.items()]
    scenarios = list(dict.fromkeys(prediction.scenario for _, predicted in panels for prediction in predicted))
    for start in range(0, len(panels), _PANELS):
        yield Plot("Efficiency, measured and predicted", partial(_figure, panels[start : start + _PANELS], scenarios))


def _figure(panels: list[tuple[list[ScalingPoint], list[Prediction]]], scenarios: list[Scenario]) -> Figure:
    """Each of the `scenarios` has the same colour in every plot."""
    figure = Figure(figsize=(9.6, 3.3), layout="constrained")
    handles: dict[str, Any] = {}
    for panel, (measured, predicted) in enumerate(panels, start=1):
        axes = figure.add_subplot(1, _PANELS, panel)
        reliable = sorted((point.setup.devices, point.efficiency.value) for point in measured if not point.unreliable)
        (handles["measured"],) = axes.plot(*zip(*reliable, strict=True), "o-", color="black", markersize=4)
        for devices, efficiency in reliable:
            add_hint(axes, devices, efficiency, f"measured efficiency on {devices:,}: {efficiency:.1%}")
        for place, scenario in enumerate(scenarios[: len(COLOURS) - 1]):
            if line := [prediction for prediction in predicted if prediction.scenario == scenario]:
                handles[f"predicted, {scenario}"] = _draw_predicted(axes, line, place)
        axes.axhline(1, **GUIDE)
        axes.set(ylim=(0, max(1.08, axes.get_ylim()[1])))
        axes.set_title(shortened(str(measured[0].setup.series), 44), fontsize=9)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        counts = {point.setup.devices for point in measured} | {prediction.devices for prediction in predicted}
        device_axis(axes, sorted(counts))
    figure.legend(handles.values(), handles.keys(), loc="outside lower left", ncols=3)
    return figure


def _draw_predicted(axes: Any, line: list[Prediction], place: int) -> Any:
    across = [prediction.devices * (1 + 0.03 * place) for prediction in line]  # A little apart from the others.
    efficiencies = [prediction.speedup.times(prediction.efficiency / prediction.speedup.value) for prediction in line]
    names = [f"predicted efficiency on {prediction.devices:,}, {prediction.scenario}" for prediction in line]
    return draw_estimates(
        axes, across, efficiencies, names, linestyle="--", markerfacecolor="white", linewidth=1, **look(place)
    )


SECTION = Section(
    "What would faster devices, more devices or another network do?",
    plots=plots,
    headline=headline,
    rows=_rows,
    topic="More or faster devices",
)
