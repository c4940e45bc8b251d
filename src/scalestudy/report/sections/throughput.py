"""How many more samples a second?"""

import re
from collections.abc import Callable, Iterator
from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter, StrMethodFormatter

from scalestudy.analysis.advice import for_questions
from scalestudy.analysis.points import Baseline
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.core.engines import BUILT_IN_ENGINES
from scalestudy.core.grouping import by_key, grouped
from scalestudy.core.measures import Measure
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.headline_points import largest_speedups, strong_scaling
from scalestudy.report.numbers import factor, is_a_time, number, percent, speed, whole, with_interval
from scalestudy.report.plots import COLOURS, GUIDE, Plot, device_axis, draw_estimates, look, shortened
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import Answer, short_name, spanned, where
from scalestudy.results.doubts import each_once
from scalestudy.results.setup import Scaling, Setup
from scalestudy.results.workload import DataKind

Line = tuple[str, list[ScalingPoint]]  # With its label.

_KINDS = {
    Scaling.WEAK: "Under weak scaling, each device keeps its batch.",
    Scaling.STRONG: "Under strong scaling, the devices share one batch.",
    Scaling.FIXED: "Where the global batch is set outright, some of a gain may be the batch's.",
    Scaling.MIXED: "Where the batch changes, some of a gain may be the batch's.",
    Scaling.UNKNOWN: "The batches are not stated, so this may be weak or strong scaling.",
}
_GAPS = {
    Scaling.WEAK: "Weak scaling, in which each device keeps its batch",
    Scaling.STRONG: "Strong scaling, in which the devices share one batch",
}


def headline(findings: Findings) -> Headline:
    points = largest_speedups(findings)
    if not points:
        if any(point.unreliable for point in findings.timed):
            doubts = each_once(*(point.doubts for point in findings.timed))
            return not_measured(None, "the timings are unreliable")._replace(doubts=doubts)
        return not_measured(for_questions.for_speedup, "no series has results on two device counts")
    by_scaling = by_key(points, lambda point: point.setup.scaling)
    paragraphs = [_of_one_scaling(by_scaling[scaling], findings) for scaling in _KINDS if scaling in by_scaling]
    is_measured = {Scaling.WEAK: Scaling.WEAK in by_scaling, Scaling.STRONG: bool(strong_scaling(findings))}
    lacking = [scaling for scaling in is_measured if not is_measured[scaling]]
    shown = (point for of_scaling in by_scaling.values() for point in _telling(of_scaling))
    measured = Headline("\n".join(paragraphs), doubts=each_once(*(point.doubts for point in shown)))
    if not lacking or Scaling.UNKNOWN in by_scaling:
        return measured
    advise = partial(for_questions.for_scaling, name=points[0].setup.experiment, scaling=str(lacking[0]))
    return measured._replace(advise=advise, gap="Weak and strong scaling" if lacking[1:] else _GAPS[lacking[0]])


def _has_work_to_tell(setup: Setup) -> bool:
    """A built-in engine's step of one pass is what its config says."""
    is_plain = setup.engine in BUILT_IN_ENGINES and setup.accumulation == 1
    return bool(setup.accumulation and setup.batch_per_device) and not is_plain


def _work_of_a_step(point: ScalingPoint) -> str:
    """So that its owner can see whether a program was understood."""
    setup, samples = point.setup, counted(point.setup.batch_per_device or 0, "sample")
    if setup.sequence_length:
        samples += f" of {setup.sequence_length:,.6g} tokens"
    passes = "1 pass" if setup.accumulation == 1 else f"{setup.accumulation} passes"
    taker = f"a group of {setup.tensor_parallel} devices" if setup.has_tensor_parallelism else "a device"
    rate = f", and all do {number(point.timings.tokens_per_second)} tokens/s" if setup.sequence_length else ""
    return f"in a step on {counted(setup.devices, 'device')}, {taker} takes {passes} of {samples}{rate}."


def _telling(points: list[ScalingPoint]) -> list[ScalingPoint]:
    return [point for point in points if point.setup.measure is Measure.THROUGHPUT] or points


def _of_one_scaling(points: list[ScalingPoint], findings: Findings) -> str:
    points = _telling(points)
    write = partial(_speedup, among=points, noun=findings.device_noun)
    sentences = [_KINDS[points[0].setup.scaling], spanned(points, lambda point: point.efficiency.value, write)]
    if synthetic := [point for point in points if point.setup.data.kind is DataKind.SYNTHETIC]:
        which = "That is" if len(synthetic) == len(points) else "Some of that is"
        sentences.append(f"{which} on synthetic data, which costs nothing to load.")
    return " ".join(sentences)


def _speedup(point: ScalingPoint, among: list[ScalingPoint], noun: str) -> str:
    setup = point.setup
    verb = "take" if is_a_time(setup.unit) else "process"
    baseline = f"one {noun}" if point.baseline_devices == 1 else counted(point.baseline_devices, noun)
    text = (
        f"for {short_name(point, among)}, {counted(setup.devices, noun)} {verb} {speed(setup.as_said(point.speed))}, "
        f"{factor(point.speedup.value)} times as fast as {baseline}"
    )
    if setup.scaling in (Scaling.FIXED, Scaling.MIXED):
        text += f" (batches of {Baseline.of(setup).size_in_words} against {point.baseline.size_in_words})"
    return f"{text}, which cannot be told from no gain" if point.speedup.low <= 1 <= point.speedup.high else text


def answers(findings: Findings) -> list[Answer]:
    points = largest_speedups(findings)
    of_steps = []
    if len(points) == 1 and _has_work_to_tell(points[0].setup):
        of_steps.append(Answer(str(points[0].setup.series), _work_of_a_step(points[0])))
    return [*of_steps, *_by_engine([point for point in findings.timed if point.repeats])]


def _by_engine(points: list[ScalingPoint]) -> Iterator[Answer]:
    """The engines side by side, at the largest point that several have."""
    for of_series in grouped(points, lambda point: point.setup.series.without("engine")):
        in_order = sorted(of_series, key=lambda point: point.setup.size)
        at_one_size = grouped(in_order, lambda point: (point.setup.size, point.device_model))
        if shared := [rivals for rivals in at_one_size if len({point.setup.engine for point in rivals}) > 1]:
            name = re.sub(r", engine=\w+", "", str(of_series[0].setup.series))
            yield Answer(f"{name}, by engine", _engines_compared(shared[-1]))


def _engines_compared(rivals: list[ScalingPoint]) -> str:
    phrases = []
    for point in rivals:
        setup = point.setup
        phrase = (
            f"{setup.engine} does {with_interval(point.speed.per_second, number, setup.is_baseline)} {setup.unit}/s"
        )
        phrases.append(
            phrase if setup.is_baseline else f"{phrase} at an efficiency of {percent(point.efficiency.value)}"
        )
    text = f"{where(rivals[0].setup)}, {', and '.join(phrases)}. A slower engine scales more flatteringly."
    if len({point.parameters for point in rivals}) > 1:
        counts = (f"{whole(point.parameters)} on {point.setup.engine}" for point in rivals)
        text += f" The definitions differ: the model's parameters are {' and '.join(counts)}."
    if any(point.unreliable for point in rivals):
        text += " Some of these timings are unreliable."
    return text


def plots(findings: Findings) -> list[Plot]:
    """For each model of each experiment, the speed beside the speedup and the efficiency."""
    return list(_plots(findings, lambda setup: f"{setup.experiment}: {setup.model}"))


def shared_plots(findings: Findings) -> list[Plot]:
    """For each model, whatever the experiment."""
    shared = list(_plots(findings, lambda setup: setup.model))
    return shared if len(shared) < len(plots(findings)) else []


def _plots(findings: Findings, name_of: Callable[[Setup], str]) -> Iterator[Plot]:
    """The series of a plot have one unit, and one ideal."""
    with_speedup = (point for point in findings.timed if point.speedup.is_known)
    for points in grouped(with_speedup, lambda point: (name_of(point.setup), point.setup.unit, point.baseline_devices)):
        lines = list(_lines(points))
        for start in range(0, len(lines), len(COLOURS)):
            title = f"{name_of(points[0].setup)}, measured speed, speedup and efficiency"
            yield Plot(title, partial(_scaling_figure, lines[start : start + len(COLOURS)]))


def _lines(points: list[ScalingPoint]) -> Iterator[Line]:
    has_several_models = len({point.device_model for point in points}) > 1
    has_several_experiments = len({point.setup.experiment for point in points}) > 1
    for line in grouped(sorted(points, key=lambda point: point.setup.size), lambda point: point.line):
        first, setup = line[0], line[0].setup
        name = str(setup.series).removeprefix(f"{setup.experiment}: ").removeprefix(f"{setup.model}, ")
        label = f"{setup.experiment}: {name}, {setup.data}" if has_several_experiments else f"{name}, {setup.data}"
        if has_several_models and first.device_model not in name:
            label += f", on {first.device_model}"
        ending = f"; baseline {speed(setup.as_said(first.baseline_speed))} ({first.baseline})"
        if any(point.unreliable for point in line):
            ending += "; UNRELIABLE"
        if setup.scaling is Scaling.FIXED:
            for batch, at_batch in by_key(line, lambda point: point.setup.global_batch).items():
                yield f"{label}, global batch {batch}{ending}", at_batch
        else:
            yield label + ending, line


def _scaling_figure(lines: list[Line]) -> Figure:
    figure = Figure(figsize=(9.6, 3.3 + 0.2 * len(lines)), layout="constrained")
    speeds, speedups, efficiencies = figure.subplots(1, 3)
    first = lines[0][1][0]
    counts = sorted({point.setup.devices for _, line in lines for point in line})
    logarithmic = counts[-1] / counts[0] >= 16
    speedups.plot(counts, [count / first.baseline_devices for count in counts], label="ideal", **GUIDE)
    efficiencies.axhline(1, **GUIDE)
    for place, (label, line) in enumerate(lines):
        # The lines are set a little apart, so that their intervals do not hide each other.
        shift = (place - (len(lines) - 1) / 2) * 0.012
        if logarithmic:
            across = [point.setup.devices * (1 + 4 * shift) for point in line]
        else:
            across = [point.setup.devices + shift * max(1, counts[-1] - counts[0]) for point in line]
        dashes = "--" if line[0].setup.scaling is Scaling.STRONG else "-"
        style = look(place) | {"markersize": 4.5, "linestyle": dashes, "capsize": 2.5}
        names = [f"{label.partition('; baseline')[0]}, on {point.setup.devices:,}" for point in line]
        draw_estimates(speeds, across, [point.setup.as_said(point.speed).per_second for point in line], names, **style)
        draw_estimates(speedups, across, [point.speedup for point in line], names, label=shortened(label), **style)
        draw_estimates(efficiencies, across, [point.efficiency for point in line], names, **style)
    for axes, base in ((speeds, 10), (speedups, 2)):
        if logarithmic:
            axes.set_yscale("log", base=base)
            axes.yaxis.set_minor_locator(NullLocator())
        else:
            axes.set_ylim(0, max(axes.get_ylim()[1], 1.05 * axes.dataLim.y1))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.7g}"))
    efficiencies.set_ylim(0, max(1.08, efficiencies.get_ylim()[1]))
    efficiencies.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    headings = f"{first.setup.as_said(first.speed).unit.name.capitalize()} a second", "Speedup", "Efficiency"
    for axes, name in zip((speeds, speedups, efficiencies), headings, strict=True):
        device_axis(axes, counts, logarithmic)
        axes.set_ylabel(name)
    figure.legend(loc="outside lower left")
    return figure


def _title(findings: Findings) -> str:
    units = {str(point.setup.as_said(point.speed).unit) for point in findings.timed}
    if any(is_a_time(point.setup.unit) for point in findings.timed):
        return ""
    return f"How many more {units.pop()} a second?" if len(units) == 1 else ""


def _rows(findings: Findings) -> list[ScalingPoint]:
    return findings.timed if any(point.repeats for point in findings.timed) else []


SECTION = Section("How much faster is it?", answers, plots, headline, _rows, shared_plots, "A speedup", _title)
