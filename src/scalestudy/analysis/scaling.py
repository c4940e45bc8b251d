"""Throughput, speedup and efficiency."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import harmonic_mean
from typing import NamedTuple

from scalestudy.analysis.points import Point, PointRuns, Repeats, precision_doubts, ratio_doubts, runs_by_point
from scalestudy.analysis.run_doubts import located
from scalestudy.analysis.usage import usage_of_point
from scalestudy.core.grouping import known, mean_of_known
from scalestudy.results.doubts import Doubt, DoubtKind, each_once
from scalestudy.results.run import Run, Timings, Usage
from scalestudy.results.setup import Setup
from scalestudy.results.speed import Speed
from scalestudy.results.workload import DataKind
from scalestudy.stats.estimate import NAN, NO_ESTIMATE, Estimate
from scalestudy.stats.intervals import over_itself
from scalestudy.stats.repeats import Repeat, mean_speed, speedup

INPUT_BOUND = 0.1  # The share of its speed that a point must lose to its input.
_ABOVE_IDEAL = 1.005
_FAR_ABOVE_IDEAL = 1.03  # Nodes differ by about so much, so less than this needs no other cause.
_MEANS = (
    *("step_seconds", "input_seconds", "sync_seconds", "median_step_seconds", "p95_step_seconds"),
    *("bytes_per_step", "timed_seconds"),
)


@dataclass(frozen=True, kw_only=True)
class ScalingPoint(Point):
    speed: Speed
    fastest_repeat: float  # In the unit of the speed.
    baseline_speed: Speed
    speedup: Estimate
    efficiency: Estimate
    of_synthetic: Estimate
    input_share: float
    input_bound: bool  # Whether the point itself is. Its doubts also tell of its baseline.
    timings: Timings  # Of a step.
    parameters: int | None
    usage: Usage = field(default_factory=Usage)
    figures: Mapping[str, float] = field(default_factory=dict)  # The means of its runs' other figures.

    @property
    def devices(self) -> int:
        return self.setup.devices

    @property
    def baseline_devices(self) -> int:
        return self.baseline.devices


class _Input(NamedTuple):
    """What the input costs one set-up."""

    share: float
    of_synthetic: Estimate
    doubts: tuple[Doubt, ...]
    remarks: tuple[str, ...]


def scaling_points(runs: Sequence[Run]) -> list[ScalingPoint]:
    listed = [point for point in runs_by_point(runs) if point.setup.listed]
    on_synthetic = {
        (point.setup.arithmetic, point.device_model): point.own
        for point in listed
        if point.setup.data.kind is DataKind.SYNTHETIC and point.setup.arithmetic is not None
    }

    @cache
    def input_of(repeats: Repeats) -> _Input:
        return _input(repeats, on_synthetic.get((repeats.setup.arithmetic, repeats.device_model)))

    return [_scaling_point(point, input_of(point.own), input_of(point.baseline)) for point in listed]


def speed_of(repeats: Repeats) -> Speed:
    return Speed(mean_speed(_speeds(repeats)), repeats.setup.unit)


def speed_ratio(repeats: Repeats, other: Repeats) -> Estimate:
    """Speeds that count different things have none."""
    return speedup(_speeds(repeats), _speeds(other)) if repeats.setup.unit == other.setup.unit else NO_ESTIMATE


def _speeds(repeats: Repeats) -> list[Repeat]:
    return [Repeat(run.per_second, run.seed, run.place.started) for run in repeats.measured if run.per_second > 0]


def _scaling_point(point: PointRuns, own_input: _Input, baseline_input: _Input) -> ScalingPoint:
    setup, runs, speed = point.setup, point.own.measured, speed_of(point.own)
    gain = over_itself(speed.per_second) if setup.is_baseline else speed_ratio(point.own, point.baseline)
    efficiency = gain.times(point.baseline.setup.devices / setup.devices)
    repeats = len(_speeds(point.own))
    doubts = [
        *ratio_doubts(point.own, point.baseline),
        *point.baseline_doubts(repeats, len(_speeds(point.baseline))),
        *own_input.doubts,
        *baseline_input.doubts,
    ]
    if setup.target is None:  # With a target, the goal is for the speedup to it.
        doubts += precision_doubts(point.own, gain)
    remarks = list(own_input.remarks)
    if efficiency.value > _ABOVE_IDEAL:
        if causes := list(_causes_above_ideal(setup, point.baseline.setup, efficiency)):
            remarks.append(f"the efficiency is above 100%: {', and '.join(causes)}")
        else:
            text = f"{located(setup)}, the efficiency is above 100%: something slowed the baseline"
            cells = tuple(run.cell for run in point.baseline.measured if run.cell)
            doubts.append(Doubt(DoubtKind.ABOVE_IDEAL, text, found_at=setup, cells=cells))
    return ScalingPoint(
        **point.point_fields(repeats),
        doubts=each_once(doubts),
        remarks=tuple(remarks),
        speed=speed,
        fastest_repeat=max((repeat.value for repeat in _speeds(point.own)), default=NAN),
        baseline_speed=speed_of(point.baseline),
        speedup=gain,
        efficiency=efficiency,
        of_synthetic=own_input.of_synthetic,
        input_share=own_input.share,
        input_bound=bool(own_input.doubts),
        timings=_step_timings([run.timings for run in runs]),
        parameters=max((run.footprint.parameters for run in runs if run.footprint.parameters), default=None),
        usage=usage_of_point([run.usage for run in runs]),
        figures=_mean_figures(runs),
    )


def _mean_figures(runs: list[Run]) -> dict[str, float]:
    names = dict.fromkeys(name for run in runs for name in run.figures)
    return {name: mean_of_known(run.figures.get(name, NAN) for run in runs) for name in names}


def _input_share(runs: list[Run]) -> float:
    """Of the runs whose wait was timed."""
    timed = [run.timings for run in runs if run.timings.input_seconds >= 0 and run.timings.step_seconds > 0]
    return sum(each.input_seconds for each in timed) / sum(each.step_seconds for each in timed) if timed else NAN


def _step_timings(of_runs: list[Timings]) -> Timings:
    """The means of the runs; and the slowest worker of the run in which one lagged most."""
    lagging = [timings for timings in of_runs if timings.slowest_factor > 0]
    worst = max(lagging, key=lambda timings: timings.slowest_factor, default=Timings())
    means = {name: mean_of_known(getattr(timings, name) for timings in of_runs) for name in _MEANS}
    return Timings(
        **means,  # type: ignore[arg-type]
        tokens_per_second=harmonic_mean(known(timings.tokens_per_second for timings in of_runs) or [NAN]),
        longest_step_seconds=max(known(timings.longest_step_seconds for timings in of_runs), default=NAN),
        slowest_rank=worst.slowest_rank,
        slowest_node=worst.slowest_node,
        slowest_factor=worst.slowest_factor,
    )


def _input(repeats: Repeats, on_synthetic: Repeats | None) -> _Input:
    """A loader that shares its cores with training hides in the step's time, and shows only beside synthetic data."""
    setup, share = repeats.setup, _input_share(repeats.measured)
    of_synthetic, causes, unlike = NO_ESTIMATE, [], []
    if share > INPUT_BOUND:
        causes.append(f"{share:.0%} of a step is spent waiting for it")
    if on_synthetic and on_synthetic.measured and setup.data.kind is not DataKind.SYNTHETIC:
        of_synthetic, synthetic = speed_ratio(repeats, on_synthetic), on_synthetic.setup
        unlike = [key for key in ("channels", "classes") if getattr(synthetic, key) != getattr(setup, key)]
        # With more channels or classes than the synthetic data has, the model itself is slower.
        is_comparable = all(getattr(synthetic, key) > getattr(setup, key) for key in unlike)
        if of_synthetic.value < 1 - INPUT_BOUND and of_synthetic.high < 1 and is_comparable:
            causes.append(f"it runs at {of_synthetic.value:.0%} of its speed on synthetic data")
    text = f"{located(setup)} it is bound by its input: {', and '.join(causes)}"
    doubts = (Doubt(DoubtKind.INPUT_BOUND, text, found_at=setup),) if causes else ()
    remarks = tuple(f"to match it, synthetic data needs `{key}: {getattr(setup, key)}`" for key in unlike)
    return _Input(share, of_synthetic, doubts, remarks)


def _causes_above_ideal(setup: Setup, baseline: Setup, efficiency: Estimate) -> Iterator[str]:
    """The harmless reasons that there may be for an efficiency above 100%."""
    if setup.splits_update:
        yield "the sync also splits the optimiser's work, which the baseline does whole"
    batch, baseline_batch = setup.batch_per_device or 0, baseline.batch_per_device or 0
    if batch < baseline_batch:
        yield "a smaller batch for each device may fit its caches better"
    elif batch > baseline_batch:
        yield "each device has a larger batch than the baseline's"
    if not efficiency.low > _FAR_ABOVE_IDEAL:
        yield "it may be noise"
