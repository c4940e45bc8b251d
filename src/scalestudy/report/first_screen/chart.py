"""The first screen's chart: speedup against devices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator, StrMethodFormatter

from scalestudy.analysis.choice.counts import Count
from scalestudy.analysis.choice.records import Choice
from scalestudy.core.words import counted
from scalestudy.report.first_screen.shown import in_the_chart, on_another_device, on_same_hardware
from scalestudy.report.first_screen.verdict import model_name
from scalestudy.report.hints import add_hint
from scalestudy.report.numbers import exactly
from scalestudy.report.plots import GUIDE, Plot, device_axis, draw_estimates, look, shortened
from scalestudy.report.sentences import capital
from scalestudy.stats.estimate import Estimate

_LOGARITHMIC_FROM = 64  # The largest count over the smallest.
_LINEAR_STEP, _LOGARITHMIC_STEP = 0.008, 0.007  # The second is for each doubling that the axis spans.
_FAR_BEYOND = 4  # On a linear axis, predictions that go so far would crowd out what was measured.
_TO_TARGET: dict[str, Any] = {"marker": "*", "markersize": 12, "linestyle": "none"}
_ELSEWHERE: dict[str, Any] = {"markerfacecolor": "white", "linestyle": "none", "markersize": 7}
_RING: dict[str, Any] = {
    "marker": "o",
    "markerfacecolor": "none",
    "color": "black",
    "linestyle": "none",
}


def chart(choices: Sequence[Choice], noun: str) -> list[Plot]:
    """It has none without a speedup."""
    if not any(
        count.is_scaled_up and (count.speedup.is_known or count.to_target.is_known) for count in in_the_chart(choices)
    ):
        return []
    return [Plot(f"Speedup against {noun}s", partial(_figure, choices, noun))]


def _figure(choices: Sequence[Choice], noun: str) -> Figure:
    figure = Figure(figsize=(5.6, 3.8), layout="constrained")
    axes = figure.subplots()
    everything = in_the_chart(choices)
    counts = sorted({count.devices for count in everything})
    most_measured = max((count.devices for count in everything if not count.is_predicted), default=counts[-1])
    is_logarithmic = counts[-1] / counts[0] >= _LOGARITHMIC_FROM or counts[-1] / most_measured >= _FAR_BEYOND
    for baseline in {count.baseline_devices for count in everything}:
        axes.plot([baseline, counts[-1]], [1, counts[-1] / baseline], **GUIDE)
    for place, choice in enumerate(choices):
        # The models are set a little apart, so that their intervals do not hide each other.
        step = _LOGARITHMIC_STEP * math.log2(counts[-1] / counts[0]) if is_logarithmic else _LINEAR_STEP
        _Drawer(axes, model_name(choice, choices), noun, look(place), step, place - (len(choices) - 1) / 2).draw(choice)
    if is_logarithmic:
        axes.set_yscale("log", base=2)
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.7g}x"))
    device_axis(axes, counts, is_logarithmic, most_labels=13)
    axes.set(xlabel=f"{capital(noun)}s", ylabel="Speedup")
    axes.legend(handles=_legend(choices), loc="best", fontsize=8.5, labelspacing=0.45)
    return figure


@dataclass(frozen=True)
class _Drawer:
    """Draws one model, in one colour and with one marker."""

    axes: Any
    model: str
    noun: str
    style: dict[str, Any]
    step: float  # The share of a count by which two models stand apart.
    steps_aside: float

    def draw(self, choice: Choice) -> None:
        own = [count for count in on_same_hardware(choice) if count.speedup.is_known]
        measured = [count for count in own if not count.is_predicted]
        self._points(measured, [count.speedup for count in measured], "speedup", markersize=5.5)
        if any(count.is_predicted for count in own):
            self._band(own)
        elsewhere = [count for count in on_another_device(choice) if count.speedup.is_known]
        self._points(elsewhere, [count.speedup for count in elsewhere], "speedup", **_ELSEWHERE)
        raced = _raced(choice)
        self._points(raced, [count.to_target for count in raced], "speedup to target", 1 + 4 * self.step, **_TO_TARGET)
        chosen = choice.chosen
        height = next((gain.value for gain in (chosen.speedup, chosen.to_target) if gain.is_known), None)
        if height is not None and choice.has_alternatives and (chosen.line in {count.line for count in own} or raced):
            self.axes.plot(self._across(chosen), height, markersize=15, **_RING)

    def _across(self, count: Count) -> float:
        return count.devices * (1 + self.step * self.steps_aside) if count.is_scaled_up else count.devices

    def _hint(self, count: Count, figure: str) -> str:
        basis = f"predicted {figure}, {count.scenario}" if count.is_predicted else figure
        return f"{self.model} on {counted(count.devices, self.noun)}, {basis}"

    def _points(
        self, counts: Sequence[Count], gains: Sequence[Estimate], figure: str, aside: float = 1, **style: Any
    ) -> None:
        if counts:
            across, hints = (
                [self._across(count) * aside for count in counts],
                [self._hint(count, figure) for count in counts],
            )
            draw_estimates(self.axes, across, gains, hints, capsize=2.5, elinewidth=1, **self.style | style)

    def _band(self, counts: Sequence[Count]) -> None:
        """It starts from the measured point before the first prediction, and narrows at each later one."""
        predicted = [place for place, count in enumerate(counts) if count.is_predicted]
        stretch = counts[max(0, predicted[0] - 1) : predicted[-1] + 2]
        across, colour = list(map(self._across, stretch)), self.style["color"]
        lows = [count.speedup.low if count.is_predicted else count.speedup.value for count in stretch]
        highs = [count.speedup.high if count.is_predicted else count.speedup.value for count in stretch]
        self.axes.fill_between(across, lows, highs, color=colour, alpha=0.13, linewidth=0)
        self.axes.plot(across, [count.speedup.value for count in stretch], color=colour, linestyle="--", linewidth=1.2)
        for place, count in zip(across, stretch, strict=True):
            if count.is_predicted:
                add_hint(
                    self.axes, place, count.speedup.value, f"{self._hint(count, 'speedup')}: {exactly(count.speedup)}"
                )


def _raced(choice: Choice) -> list[Count]:
    counts = [count for count in choice.measured if count.to_target.is_known]
    chosen = choice.chosen
    return [*counts, chosen] if chosen.is_predicted and chosen.to_target.is_known else counts


def _legend(choices: Sequence[Choice]) -> list[Any]:
    handles: list[Any] = [Line2D([], [], label="ideal", **GUIDE)]
    for place, choice in enumerate(choices):
        handles.append(Line2D([], [], label=shortened(model_name(choice, choices)), markersize=5.5, **look(place)))
    grey = "0.35" if choices[1:] else look(0)["color"]
    if any(count.is_predicted for choice in choices for count in on_same_hardware(choice)):
        handles.append(Patch(label="predicted, with its 90% range", facecolor=grey, alpha=0.25))
    if elsewhere := [count for choice in choices for count in on_another_device(choice)]:
        label = shortened(f"predicted on {elsewhere[0].scenario}", 40)
        handles.append(Line2D([], [], label=label, color=grey, marker="o", **_ELSEWHERE))
    if any(map(_raced, choices)):
        handles.append(Line2D([], [], label="speedup to target", color=grey, **_TO_TARGET))
    if any(choice.has_alternatives for choice in choices):
        handles.append(Line2D([], [], label="run this", markersize=11, **_RING))
    return handles
