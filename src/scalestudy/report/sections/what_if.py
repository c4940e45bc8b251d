"""What would faster devices, more devices or another network do?"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from scalestudy.analysis.forecast.predictions import Prediction
from scalestudy.analysis.forecast.scenarios import SAME_HARDWARE
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.core.grouping import by_key, grouped
from scalestudy.core.measures import Measure
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import number, percent, speed, times, with_range
from scalestudy.report.plots import COLOURS, GUIDE, Plot, device_axis, draw_estimates, look, shortened
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import Answer, capital, caveats, short_name, spanned
from scalestudy.results.doubts import what_settles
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
    if not made:
        if findings.predictions:
            return not_measured("", findings.predictions[0].note)
        return not_measured("what_if: {devices: [8, 16], compute_speedup: 4, network_speedup: 10}")
    largest = _for_headline(made)
    sentences = [f"Predicted for {counted(largest[0].devices, 'device')}, {largest[0].setup.scaling} scaling."]
    shown = grouped(largest, lambda prediction: prediction.scenario)[:2]
    for of_scenario in shown:
        write = partial(_speedup, among=of_scenario)
        speedups = spanned(of_scenario, lambda prediction: prediction.speedup.value, write)
        sentences.append(capital(f"{of_scenario[0].scenario}: {speedups}."))
    doubts = (doubt for of_scenario in shown for prediction in of_scenario for doubt in prediction.doubts)
    if cells := what_settles(doubts):
        sentences.append(f"The data leave this open; {cells[0]} would narrow it.")
    answered = {prediction.scenario for prediction in made}
    if refused := [prediction for prediction in findings.predictions if prediction.scenario not in answered]:
        sentences.append(capital(f"{refused[0].scenario} is not predicted: {refused[0].note}."))
    if errors := [prediction.held_out.error for prediction in largest if prediction.held_out.points]:
        sentences.append(f"On points left out, the model was off by up to {percent(max(errors))}.")
    return Headline(" ".join(sentences), is_predicted=True)


def _speedup(prediction: Prediction, among: list[Prediction]) -> str:
    baseline = speed(prediction.baseline_speed)
    if prediction.scenario != SAME_HARDWARE:  # The baseline is then predicted too.
        baseline = f"~{baseline}"
    return f"{with_range(prediction.speedup, times)} of {baseline} for {short_name(prediction, among)}"


def answers(findings: Findings) -> list[Answer]:
    lines = grouped(findings.predictions, lambda prediction: (prediction.line, prediction.scenario))
    largest = [max(line, key=lambda prediction: (prediction.speed.is_known, prediction.devices)) for line in lines]
    return [Answer(f"{prediction.setup.series}; {prediction.scenario}", _answer(prediction)) for prediction in largest]


def _answer(prediction: Prediction) -> str:
    if not prediction.speed.is_known:
        return f"not predicted: {prediction.note}."
    predicted = f"{with_range(prediction.speed.per_second, number)} {prediction.speed.unit}/s"
    text = (
        f"predicted on {counted(prediction.devices, 'device')}: {predicted} on {prediction.setup.data}, or "
        f"{_speedup(prediction, [prediction])}. If efficiency stayed put, it would be "
        f"{number(prediction.naive_speed.per_second.value)}."
    )
    held_out = prediction.held_out
    if held_out.points:
        text += (
            f" On {counted(held_out.points, 'point')} left out, the model was off by {held_out.error:.1%}, and that "
            f"guess by {held_out.naive_error:.1%}."
        )
    else:
        text += " There is no point to test the model on."
    text += caveats(prediction.note)
    return f"{text} To settle it, run {prediction.settled_by}." if prediction.settled_by else text


def plots(findings: Findings) -> Iterator[Plot]:
    measured = by_key(findings.timed, lambda point: point.line)
    plottable = (prediction for prediction in _made(findings) if prediction.setup.scaling is not Scaling.FIXED)
    lines = by_key(plottable, lambda prediction: prediction.line)
    panels = [(measured[line], predicted) for line, predicted in lines.items()]
    for start in range(0, len(panels), _PANELS):
        yield Plot("Efficiency, measured and predicted", partial(_figure, panels[start : start + _PANELS]))


def _figure(panels: list[tuple[list[ScalingPoint], list[Prediction]]]) -> Figure:
    figure = Figure(figsize=(9.6, 3.3), layout="constrained")
    scenarios = list(dict.fromkeys(prediction.scenario for _, predicted in panels for prediction in predicted))
    handles: dict[str, Any] = {}
    for column, (measured, predicted) in enumerate(panels, start=1):
        axes = figure.add_subplot(1, _PANELS, column)
        reliable = sorted((point.setup.devices, point.efficiency.value) for point in measured if not point.unreliable)
        (handles["measured"],) = axes.plot(*zip(*reliable, strict=True), "o-", color="black", markersize=4)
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
    return draw_estimates(
        axes, across, efficiencies, linestyle="--", markerfacecolor="white", linewidth=1, **look(place)
    )


SECTION = Section("What would faster devices, more devices or another network do?", answers, plots, headline)
