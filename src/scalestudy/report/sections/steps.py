"""Where does a step's time go?"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from scalestudy.analysis.points import Baseline
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.report.findings import Findings
from scalestudy.report.headline_points import largest_by_series
from scalestudy.report.hints import add_hint
from scalestudy.report.loss_words import splits
from scalestudy.report.numbers import is_known, milliseconds
from scalestudy.report.plots import COLOURS, Plot, shortened
from scalestudy.report.section import Section
from scalestudy.results.run import Timings

_MOST_BARS = 14


class Shares(NamedTuple):
    """The parts of a step, which add up to 1."""

    computing: float = 0
    input: float = 0
    sync: float = 0
    beyond_one_device: float = 0
    overlapped: float = 0


_LEGEND = (  # A label, a colour and a hatching for each of the shares.
    ("computing", COLOURS[0], ""),
    ("waiting for input", COLOURS[4], ".."),
    ("sync, with the wait for others", COLOURS[1], "//"),
    ("beyond one device's step", COLOURS[3], "xx"),
    ("computing and sync, overlapped", "0.75", ""),
)


def _largest(findings: Findings) -> list[ScalingPoint]:
    """Of each series that has no diagnosis, which would say more."""
    diagnosed = {split.point.line for split in splits(findings.diagnosis) if split.is_recorded and split.is_scaled_up}
    largest = largest_by_series(findings.timed)
    return [point for point in largest if point.timings.step_seconds > 0 and point.line not in diagnosed]


def _work_of_a_device(point: ScalingPoint) -> tuple[object, ...]:
    return point.setup.computation, point.setup.data, point.setup.samples_per_device, point.device_model


def _shares(step: Timings, alone: Timings | None) -> Shares:
    """`alone` is the step of one device at the same batch."""
    waited = step.input_seconds / step.step_seconds
    if is_known(step.sync_seconds):
        synced = step.sync_seconds / step.step_seconds
        return Shares(computing=1 - waited - synced, input=waited, sync=synced)
    if alone is None or not is_known(alone.input_seconds):
        return Shares(input=waited, overlapped=1 - waited)
    computed = min(1 - waited, (alone.step_seconds - alone.input_seconds) / step.step_seconds)
    return Shares(computing=computed, input=waited, beyond_one_device=1 - waited - computed)


def plots(findings: Findings) -> Iterator[Plot]:
    on_one_device = (point for point in findings.timed if point.setup.devices == 1 and point.timings.step_seconds > 0)
    alone = {_work_of_a_device(point): point.timings for point in on_one_device}
    bars = [
        (point, _shares(point.timings, alone.get(_work_of_a_device(point))))
        for point in _largest(findings)
        if is_known(point.timings.input_seconds)
    ]
    for start in range(0, len(bars), _MOST_BARS):
        yield Plot("A step at each series' largest point", partial(_figure, bars[start : start + _MOST_BARS]))


def _bar_label(point: ScalingPoint) -> str:
    setup, step = point.setup, milliseconds(point.timings.step_seconds)
    return f"{shortened(str(setup.series), 48)}; {Baseline.of(setup).size_in_words}, {step} ms"


def _figure(bars: list[tuple[ScalingPoint, Shares]]) -> Figure:
    figure = Figure(figsize=(9.6, 1.1 + 0.28 * len(bars)), layout="constrained")
    axes, places = figure.subplots(), range(len(bars))
    for part, (label, colour, hatch) in enumerate(_LEGEND):
        widths, starts = [shares[part] for _, shares in bars], [sum(shares[:part]) for _, shares in bars]
        if any(widths):
            axes.barh(places, widths, left=starts, label=label, color=colour, hatch=hatch, edgecolor="white")
            for place, start, width in zip(places, starts, widths, strict=True):
                if width:
                    add_hint(axes, start + width / 2, place, f"{label}: {width:.1%}")
    axes.set_yticks(places, [_bar_label(point) for point, _ in bars])
    axes.set(xlim=(0, 1), ylim=(len(bars) - 0.5, -0.5))
    axes.grid(visible=False)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _rows(findings: Findings) -> list[ScalingPoint]:
    """A mean alone says no more than the speed does."""
    timed = [point for point in findings.timed if is_known(point.timings.step_seconds)]
    parts = (seconds for point in timed for seconds in (point.timings.input_seconds, point.timings.median_step_seconds))
    return timed if any(map(is_known, parts)) else []


SECTION = Section("Where does a step's time go?", plots=plots, rows=_rows)
