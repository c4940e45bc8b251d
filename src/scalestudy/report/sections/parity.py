"""Are accuracy and loss the same after the same number of epochs?"""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.parity import MOST_REPEATS, Parity
from scalestudy.core.grouping import by_key, grouped
from scalestudy.core.keys import SeriesKey
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.headline_points import largest_by_series
from scalestudy.report.numbers import accuracy, is_known, number, points, with_interval
from scalestudy.report.plots import GUIDE, Plot, look, plain_ticks
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import Answer, capital, caveats, device_noun, where
from scalestudy.results.run import Run, Status
from scalestudy.results.setup import Basis
from scalestudy.store.trace import CurvePoint

Curves = Mapping[str, list[CurvePoint]]

_VERDICTS = {Parity.FAILS: "fails", Parity.INCONCLUSIVE: "is inconclusive", Parity.HOLDS: "holds"}  # The worst first.
_AXIS_NAMES = {
    "epoch": "Epoch",
    "step": "Step",
    "train_seconds": "Training time (s)",
    "val_accuracy": "Validation accuracy",
    "val_loss": "Validation loss",
}


def _listed(findings: Findings) -> list[ConvergencePoint]:
    return [point for point in findings.convergence if point.setup.listed]


def _baselines(findings: Findings) -> dict[SeriesKey, list[ConvergencePoint]]:
    """A series has one for each device model."""
    return by_key(
        (point for point in findings.convergence if point.setup.is_baseline), lambda point: point.setup.series
    )


def _baseline_of(point: ConvergencePoint, baselines: dict[SeriesKey, list[ConvergencePoint]]) -> ConvergencePoint:
    of_series = baselines[point.setup.series]
    return next((baseline for baseline in of_series if baseline.line == point.line), of_series[0])


def judged(findings: Findings) -> list[ConvergencePoint]:
    """The points with a verdict; only real ones if there are any, as a simulation is meant to go beyond parity."""
    compared = [point for point in _listed(findings) if point.parity in _VERDICTS]
    return [point for point in compared if point.setup.basis is Basis.MEASURED] or compared


def headline(findings: Findings) -> Headline:
    compared = judged(findings)
    if not compared:
        return not_measured("{measure: convergence, model: lenet, dataset: mnist-5k, devices: [1, 2], epochs: 5}")
    largest = max(compared, key=lambda point: (point.setup.size, -list(_VERDICTS).index(point.parity)))
    text = _parity(largest, _baseline_of(largest, _baselines(findings)))
    if len(compared) == 1:
        return Headline(capital(text))
    counts = Counter(point.parity for point in compared)
    verdicts = ", ".join(f"{words} at {counts[verdict]:,}" for verdict, words in _VERDICTS.items() if counts[verdict])
    return Headline(f"Of {len(compared):,} points, parity {verdicts}. At the largest, {text}")


def answers(findings: Findings) -> list[Answer]:
    baselines = _baselines(findings)
    return [_answer(point, _baseline_of(point, baselines)) for point in largest_by_series(_listed(findings))]


def _answer(point: ConvergencePoint, baseline: ConvergencePoint) -> Answer:
    notes = [point.note]
    if baseline.setup.tuning_note and not point.setup.is_baseline:
        notes.append(f"for the baseline, {baseline.setup.tuning_note}")
    return Answer(str(point.setup.series), _parity(point, baseline) + caveats(*notes))


def _parity(point: ConvergencePoint, baseline: ConvergencePoint) -> str:
    setup = point.setup
    if not point.repeats:
        return "not measured."
    if point.diverged == point.repeats:
        consequence = ", so parity fails" if point.parity is Parity.FAILS else ""
        return f"every run diverged {where(setup)}{consequence}."
    if not is_known(point.test_accuracy):
        return f"test accuracy {where(setup)} is not measured.{_losses(point, baseline)}"
    scored = f"test accuracy is {accuracy(point.test_accuracy)} {where(setup)}"
    if point.parity not in _VERDICTS:
        return f"{scored}, with nothing to compare it with."
    verdict = _VERDICTS[point.parity]
    if is_known(point.repeats_to_decide):
        roughly = "about" if point.repeats_to_decide < MOST_REPEATS else "over"
        verdict += f"; {roughly} {point.repeats_to_decide:,.0f} repeats would decide it"
    return (
        f"{scored}, against the baseline's {accuracy(baseline.test_accuracy)} ({point.baseline}): "
        f"{with_interval(point.accuracy_difference, points)} points, "
        f"so parity within a margin of {100 * setup.parity_margin:g} {verdict}.{_losses(point, baseline)}"
    )


def _losses(point: ConvergencePoint, baseline: ConvergencePoint) -> str:
    if point.setup.is_baseline or not (is_known(point.val_loss) and is_known(baseline.val_loss)):
        return ""
    return f" Validation loss is {number(point.val_loss)} against the baseline's {number(baseline.val_loss)}."


def plots(findings: Findings) -> Iterator[Plot]:
    """For each series, a line for each cell, coloured by its point."""
    with_curve = (run for run in findings.runs if run.cell in findings.curves)
    for series, runs in by_key(with_curve, lambda run: run.setup.series).items():
        yield Plot(f"{series}, learning curves", partial(_learning_figure, runs, findings.curves))


def _panels(curve_points: list[CurvePoint], is_simulated: bool) -> list[tuple[str, str]]:
    """The figure across and the figure up, for each panel. A command may print only some figures."""
    printed = [name for name in _AXIS_NAMES if any(is_known(getattr(point, name)) for point in curve_points)]
    progress = next(name for name in ("epoch", "step", "train_seconds") if name in printed)
    scores = [name for name in ("val_accuracy", "val_loss") if name in printed] or ["val_loss"]
    effort = "step" if is_simulated else "train_seconds"
    return list(dict.fromkeys([(progress, scores[0]), (effort, scores[0]), (progress, scores[-1])]))


def _point_label(runs: list[Run]) -> str:
    setup = runs[0].setup
    label = f"{counted(setup.devices, device_noun(setup))}, batch {setup.global_batch:,}"
    if setup.recipe.lr is not None:
        label += f", lr {setup.recipe.lr:.3g}"
    if any(run.status is Status.DIVERGED for run in runs):
        label += ", diverged"
    return label


def _learning_figure(runs: list[Run], curves: Curves) -> Figure:
    figure = Figure(figsize=(9.6, 3.5), layout="constrained")
    target, is_simulated = runs[0].setup.target, runs[0].setup.basis is Basis.SIMULATED
    pairs = _panels([point for run in runs for point in curves[run.cell]], is_simulated)
    panels = list(zip(figure.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True))
    in_order = sorted(runs, key=lambda run: (run.setup.size, run.setup.listed))
    for place, repeats in enumerate(grouped(in_order, lambda run: (run.setup.size, run.setup.listed))):
        label = _point_label(repeats)
        for axes, pair in panels:
            for run in repeats:
                across, up = ([getattr(point, name) for point in curves[run.cell]] for name in pair)
                axes.plot(across, up, label=label, linewidth=1, markersize=3, alpha=0.8, **look(place))
                label = "_"  # Matplotlib leaves such labels out of the legend.
    progress = pairs[0][0]
    for axes, (effort, score) in panels:
        axes.set(xlabel=_AXIS_NAMES[effort], ylabel=_AXIS_NAMES[score])
        if effort == "step" and is_simulated:
            axes.set_xscale("log")
            plain_ticks(axes.xaxis)
        else:
            axes.set_xlim(left=0)
        if score == "val_accuracy":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        elif axes.get_ylim()[1] > 100:  # A run that blew up would flatten all the others.
            axes.set_ylim(0, 10)
        if target and score == target.metric:
            axes.axhline(target.value, label="target" if effort == progress else "_", **GUIDE)
    figure.legend(loc="outside lower left", ncols=2 if is_simulated else 3)
    return figure


SECTION = Section("Are accuracy and loss the same after the same epochs?", answers, plots, headline)
