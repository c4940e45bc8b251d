"""Are accuracy and loss the same after the same number of epochs, or of tokens?"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from scalestudy.analysis.advice import for_questions
from scalestudy.analysis.batches import batch_in_words
from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.parity import MOST_REPEATS, Parity
from scalestudy.analysis.scores import ScoreComparison
from scalestudy.core.grouping import by_key, grouped
from scalestudy.core.keys import UNKNOWN, SeriesKey
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import accuracy, is_known, number
from scalestudy.report.plots import COLOURS, GUIDE, Plot, look, plain_ticks
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import SCORE_NAMES, capital, device_noun, in_a_list, score_noun, where
from scalestudy.results.doubts import Doubt, each_once
from scalestudy.results.run import Run, Status
from scalestudy.results.setup import Basis, Setup
from scalestudy.store.trace import CurvePoint

Curves = Mapping[str, list[CurvePoint]]

# The worst first. Each has its words for one point, and for a count of points.
_VERDICTS = {
    Parity.FAILS: ("That is worse, by more than the margin of {}", "worse"),
    Parity.INCONCLUSIVE: ("The runs cannot tell whether that is within the margin of {}", "undecided"),
    Parity.HOLDS: ("That is as good, within the margin of {}", "as good as the baseline"),
}
_AXIS_NAMES = {
    "epoch": "Epoch",
    "samples": "Tokens",  # Only a language model's curve is drawn against these, as `_values` counts them.
    "step": "Step",
    "train_seconds": "Training time (s)",
    "val_accuracy": "Validation accuracy",
    "val_loss": "Validation loss",
}


def _listed(findings: Findings) -> list[ConvergencePoint]:
    return [point for point in findings.convergence if point.setup.listed]


def judged(findings: Findings, score: Callable[[ConvergencePoint], ScoreComparison]) -> list[ConvergencePoint]:
    """The points with a verdict; only real ones if there are any, as a simulation is meant to go beyond parity."""
    compared = [point for point in _listed(findings) if score(point).test.verdict in _VERDICTS]
    return [point for point in compared if point.setup.basis.is_real] or compared


def headline(findings: Findings) -> Headline:
    compared = judged(findings, lambda point: point.main_score)
    if not compared:
        return not_measured(for_questions.for_parity)
    largest = max(compared, key=lambda point: (point.setup.size, -list(_VERDICTS).index(point.parity)))
    text = capital(_parity(largest))
    if len(compared) > 1:
        counts = Counter(point.parity for point in compared)
        verdicts = (f"{words} at {counts[verdict]:,}" for verdict, (_, words) in _VERDICTS.items() if counts[verdict])
        overall = f"Of {len(compared):,} points, the {score_noun(largest)} is {in_a_list(verdicts)}."
        if len(counts) == 1:
            overall = f"At all {len(compared):,} points, the {score_noun(largest)} is {_VERDICTS[largest.parity][1]}."
        text = f"{overall} {text}"
    return Headline(text, doubts=doubts_beside(findings, compared))


def doubts_beside(findings: Findings, compared: list[ConvergencePoint]) -> tuple[Doubt, ...]:
    """Those of their experiments' scores. A point that has no verdict might have been the one below parity."""
    experiments = {point.setup.experiment for point in compared}
    return each_once(*(point.score_doubts for point in _listed(findings) if point.setup.experiment in experiments))


def _parity(point: ConvergencePoint) -> str:
    """Of a point that has a verdict."""
    setup = point.setup
    if point.diverged == point.repeats:
        return f"every run diverged {where(setup)}."
    text = f"{where(setup)}, {_compared(point, point.main_score)}"
    if point.main_score is not point.loss and point.loss.test.verdict in _VERDICTS:
        text += f" {capital(_compared(point, point.loss))}"
    return text


def _compared(point: ConvergencePoint, score: ScoreComparison) -> str:
    write, margin = accuracy, f"{100 * point.setup.parity_margin:g} points"
    if score is point.loss:
        write, margin = number, f"{100 * point.setup.loss_margin:g}%"
    return (
        f"the {SCORE_NAMES[score.name]} is {write(score.value)}, against the baseline's {write(score.baseline_value)}. "
        f"{_VERDICTS[score.test.verdict][0].format(margin)}{_to_decide(score) if score is point.main_score else ''}."
    )


def _to_decide(score: ScoreComparison) -> str:
    repeats = score.test.repeats_to_decide
    if not is_known(repeats):
        return ""
    if repeats < MOST_REPEATS:
        return f"; about {repeats:,.0f} repeats would decide it"
    return "; more repeats would not decide it, but a larger test set or margin might"


def plots(findings: Findings) -> list[Plot]:
    """For each series, a line for each cell, coloured by its point."""
    return [_plot(series, runs, findings) for series, runs in by_key(_with_curve(findings), _series_of).items()]


def shared_plots(findings: Findings) -> list[Plot]:
    """Series that differ only in their sync share one, if there are colours enough."""
    shared = []
    for runs in grouped(_with_curve(findings), lambda run: (run.setup.contest, run.setup.basis, run.setup.target)):
        by_name = by_key(runs, _series_of)
        if len(by_name) > 1 and str(runs[0].setup.contest) and len(set(map(_point_of, runs))) <= len(COLOURS):
            by_name = {runs[0].setup.contest: runs}
        shared += [_plot(name, together, findings) for name, together in by_name.items()]
    return shared if len(shared) < len(plots(findings)) else []


def _series_of(run: Run) -> SeriesKey:
    return run.setup.series


def _with_curve(findings: Findings) -> list[Run]:
    return [run for run in findings.runs if any(map(_has_progress, findings.curves.get(run.cell, [])))]


def _plot(name: SeriesKey, runs: list[Run], findings: Findings) -> Plot:
    return Plot(f"{name}, learning curves", partial(_learning_figure, runs, findings.curves))


def _has_progress(point: CurvePoint) -> bool:
    """An imported log may have scores alone."""
    return any(map(is_known, (point.epoch, point.step, point.train_seconds)))


def _panels(curve_points: list[CurvePoint], setup: Setup) -> list[tuple[str, str]]:
    """The figure across and the figure up, for each panel. A command may print only some figures."""
    printed = [name for name in _AXIS_NAMES if any(is_known(getattr(point, name)) for point in curve_points)]
    progress: str = next(name for name in ("epoch", "step", "train_seconds") if name in printed)
    if setup.is_language_model:
        progress = "samples"
    scores = [name for name in ("val_accuracy", "val_loss") if name in printed] or ["val_loss"]
    effort = "step" if setup.basis is Basis.SIMULATED else "train_seconds"
    if effort not in printed:
        effort = progress
    return list(dict.fromkeys([(progress, scores[0]), (effort, scores[0]), (progress, scores[-1])]))


def _point_label(runs: list[Run]) -> str:
    setup = runs[0].setup
    label = counted(setup.devices, device_noun(setup))
    if setup.devices > 1 and setup.algorithm.sync != UNKNOWN:
        label += f", {setup.algorithm}"
    if setup.global_batch:
        label += f", batch {batch_in_words(setup.global_batch, setup)}"
    if setup.recipe.lr is not None:
        label += f", lr {setup.recipe.lr:.3g}"
    if setup.is_time_twin:
        label += f", {setup.length_in_words}"
    if any(run.status is Status.DIVERGED for run in runs):
        label += ", diverged"
    return label


def _point_of(run: Run) -> tuple[object, ...]:
    setup = run.setup
    return setup.size, setup.listed, setup.is_time_twin, str(setup.algorithm) if setup.devices > 1 else ""


def _values(curve: list[CurvePoint], name: str, setup: Setup) -> list[float]:
    scale = setup.tokens_per_sample if name == "samples" else 1
    return [getattr(point, name) * scale for point in curve]


def _learning_figure(runs: list[Run], curves: Curves) -> Figure:
    figure = Figure(figsize=(9.6, 3.5), layout="constrained")
    target, is_simulated = runs[0].setup.target, runs[0].setup.basis is Basis.SIMULATED
    pairs = _panels([point for run in runs for point in curves[run.cell]], runs[0].setup)
    panels = list(zip(figure.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True))
    in_order = sorted({run.cell: run for run in runs}.values(), key=_point_of)  # Series share their baseline's cells.
    for place, repeats in enumerate(grouped(in_order, _point_of)):
        label = _point_label(repeats)
        for axes, pair in panels:
            for run in repeats:
                across, up = (_values(curves[run.cell], name, run.setup) for name in pair)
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
        if effort == "samples":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if score == "val_accuracy":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        elif axes.get_ylim()[1] > 100:  # A run that blew up would flatten all the others.
            axes.set_ylim(0, 10)
        if target and score == target.metric:
            axes.axhline(target.value, label="target" if effort == progress else "_", **GUIDE)
    figure.legend(loc="outside lower left", ncols=2)
    return figure


def _rows(findings: Findings) -> Sequence[ConvergencePoint]:
    return findings.convergence if any(point.repeats for point in findings.convergence) else []


SECTION = Section(
    "Are accuracy and loss the same after the same epochs?",
    plots=plots,
    headline=headline,
    rows=_rows,
    shared_plots=shared_plots,
    topic="Whether it learns as well on more devices",
    own_title=lambda findings: "Is the loss the same after the same tokens?" if findings.counts_tokens else "",
)
