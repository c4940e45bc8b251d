"""The plot of a batch study: a score, steps and samples against the global batch. A language model's count tokens."""

import math
from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from scalestudy.analysis.batches import BatchLimits
from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.critical_batch import Fit
from scalestudy.core.grouping import by_key
from scalestudy.report.numbers import rounded, whole
from scalestudy.report.plots import GUIDE, draw_estimates, look, plain_ticks
from scalestudy.results.run import TargetStatus
from scalestudy.results.setup import Setup
from scalestudy.stats.estimate import Estimate


def batch_figure(limits: BatchLimits, points: list[ConvergencePoint]) -> Figure:
    figure = Figure(figsize=(9.6, 3.9), layout="constrained")
    setup, scale = limits.setup, _scale(limits.setup)
    score_panel, *target_panels = figure.subplots(1, 3 if setup.target else 1, squeeze=False)[0]
    in_order = sorted(points, key=lambda point: point.setup.global_batch or 0)
    family_words = str(setup.family).split(", ")
    for place, (series, line) in enumerate(by_key(in_order, lambda point: point.setup.series).items()):
        label = ", ".join(word for word in str(series).split(", ") if word not in family_words)
        _draw_score(score_panel, line, label, place)
        if target_panels:
            _draw_effort(target_panels[0], line, [point.steps_to_target for point in line], "Steps", place)
            needed = [point.samples_to_target.times(scale) for point in line]
            _draw_effort(target_panels[1], line, needed, "Tokens" if setup.is_language_model else "Samples", place)
    margin = 100 * setup.loss_margin if all(map(_is_by_loss, points)) else -100 * setup.parity_margin
    score_panel.axhline(margin, label="parity margin", **GUIDE)
    score_panel.plot([], [], "x", color="0.3", label="diverged, or target not reached")
    batches = sorted(set(_batches(points)))
    if 0 < limits.critical_batch.value < math.inf:
        fit = Fit(limits.critical_batch.value * scale, least_samples=limits.least_samples * scale)
        _draw_fit(target_panels[0], target_panels[1], fit, batches)
    across = "Global batch (tokens)" if setup.is_language_model else "Global batch"
    for axes in (score_panel, *target_panels):
        axes.set(xscale="log", xlabel=across, xlim=(batches[0] / 1.5, batches[-1] * 1.5))
        axes.set_xticks(batches, [whole(batch) for batch in batches], rotation=45 if len(batches) > 5 else 0)
        axes.xaxis.set_minor_locator(NullLocator())
    for axes in target_panels:
        plain_ticks(axes.yaxis)
        axes.set_ylim(top=axes.get_ylim()[1] * 1.5)  # Room for the marks.
    figure.legend(loc="outside lower left", ncols=3)
    return figure


def _scale(setup: Setup) -> int:
    """How many of what the plot counts make one sample."""
    return int(setup.tokens_per_sample) if setup.is_language_model else 1


def _is_by_loss(point: ConvergencePoint) -> bool:
    return point.setup.is_language_model or point.main_score is point.loss


def _gap(point: ConvergencePoint) -> Estimate:
    """From the baseline's score: in points of accuracy, or in percent of its loss."""
    if point.setup.is_baseline:
        return Estimate(0.0)
    if _is_by_loss(point):
        return point.loss.test.difference.times(100 / point.loss.baseline_value)
    return point.accuracy.test.difference.times(100)


def _batches(points: Iterable[ConvergencePoint]) -> list[int]:
    return [(point.setup.global_batch or 0) * _scale(point.setup) for point in points]


def _names(line: list[ConvergencePoint]) -> list[str]:
    return [f"{point.setup.series}, at a batch of {batch:,}" for point, batch in zip(line, _batches(line), strict=True)]


def _draw_score(axes: Axes, line: list[ConvergencePoint], label: str, place: int) -> None:
    gaps = [_gap(point) for point in line]
    batches = _batches(line)
    joined = len(set(batches)) == len(batches)  # A published table may try several recipes at one batch.
    draw_estimates(axes, batches, gaps, _names(line), label=label, capsize=2.5, ls="-" if joined else "", **look(place))
    _mark(axes, [point for point in line if point.diverged], 0.03 + 0.06 * place, place)
    axes.set_yscale("symlog", linthresh=max(1, 100 * line[0].setup.parity_margin))
    axes.yaxis.set_major_formatter("{x:g}")
    if _is_by_loss(line[0]):
        axes.set_ylabel("Test loss above the baseline's (%)")
    else:
        axes.set_ylabel("Test accuracy less the baseline's (points)")


def _draw_effort(axes: Axes, line: list[ConvergencePoint], efforts: list[Estimate], name: str, place: int) -> None:
    draw_estimates(axes, _batches(line), efforts, _names(line), ls="", capsize=2.5, **look(place))
    missed = [point for point in line if point.target_status is TargetStatus.NOT_REACHED]
    _mark(axes, missed, 0.97 - 0.06 * place, place)
    axes.set(yscale="log", ylabel=f"{name} to target")


def _mark(axes: Axes, points: list[ConvergencePoint], height: float, place: int) -> None:
    """Points that have no figure are drawn at the edge, so that none goes missing."""
    for batch in _batches(points):
        axes.plot(batch, height, "x", color=look(place)["color"], transform=axes.get_xaxis_transform())


def _draw_fit(steps: Axes, samples: Axes, fit: Fit, batches: list[int]) -> None:
    across = np.geomspace(batches[0], batches[-1], 50)
    fitted = np.array([fit.samples(batch) for batch in across])
    steps.plot(across, fitted / across, color="0.3", linewidth=1, label=f"fit, critical batch {rounded(fit.critical)}")
    samples.plot(across, fitted, color="0.3", linewidth=1)
