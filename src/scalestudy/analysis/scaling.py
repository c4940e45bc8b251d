"""Throughput, speedup and efficiency."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import harmonic_mean

from scalestudy.analysis.intervals import around_level, over_itself, ratio
from scalestudy.analysis.points import Point, PointRuns, Repeats, runs_by_point
from scalestudy.core.grouping import known, mean_of_known
from scalestudy.results.doubts import Doubt, DoubtKind, has_kind
from scalestudy.results.estimate import NAN, NO_ESTIMATE, Estimate, Speed
from scalestudy.results.run import Run, Timings
from scalestudy.results.setup import Setup
from scalestudy.results.workload import DataKind

INPUT_BOUND = 0.1  # The share of its speed that a point must lose to its input.
_ABOVE_IDEAL = 1.005
_MEANS = ("step_seconds", "input_seconds", "sync_seconds", "median_step_seconds", "p95_step_seconds", "bytes_per_step")


@dataclass(frozen=True, kw_only=True)
class ScalingPoint(Point):
    speed: Speed
    baseline_speed: Speed
    speedup: Estimate
    efficiency: Estimate
    of_synthetic: Estimate
    input_share: float
    timings: Timings  # Of a step.
    parameters: int | None

    @property
    def baseline_devices(self) -> int:
        return self.baseline.devices

    @property
    def input_bound(self) -> bool:
        return has_kind(self.doubts, DoubtKind.INPUT_BOUND)


def scaling_points(runs: Sequence[Run]) -> list[ScalingPoint]:
    listed = [point for point in runs_by_point(runs) if point.setup.listed]
    on_synthetic = {
        (point.setup.arithmetic, point.device_model): point.own
        for point in listed
        if point.setup.data.kind is DataKind.SYNTHETIC and point.setup.arithmetic is not None
    }
    return [_scaling_point(point, on_synthetic.get((point.setup.arithmetic, point.device_model))) for point in listed]


def speed_of(repeats: Repeats) -> Speed:
    """Each run does equal work, so the harmonic mean is all the samples over all the time."""
    speeds = _known_speeds(repeats)
    return Speed(around_level(harmonic_mean(speeds) if speeds else NAN, speeds), repeats.setup.unit)


def speed_ratio(speed: Speed, other: Speed) -> Estimate:
    """Speeds that count different things have none."""
    return ratio(speed.per_second, other.per_second) if speed.unit == other.unit else NO_ESTIMATE


def _known_speeds(repeats: Repeats) -> list[float]:
    return known(run.per_second for run in repeats.measured)


def _scaling_point(point: PointRuns, on_synthetic: Repeats | None) -> ScalingPoint:
    setup, runs = point.setup, point.own.measured
    speed, baseline_speed = speed_of(point.own), speed_of(point.baseline)
    speedup = over_itself(speed.per_second) if setup.is_baseline else speed_ratio(speed, baseline_speed)
    efficiency = speedup.times(point.baseline.setup.devices / setup.devices)
    input_share = _input_share(runs)
    of_synthetic, synthetic_setup = NO_ESTIMATE, None
    if on_synthetic and on_synthetic.measured and setup.data.kind is not DataKind.SYNTHETIC:
        of_synthetic, synthetic_setup = speed_ratio(speed, speed_of(on_synthetic)), on_synthetic.setup
    doubts = [
        *_above_ideal(setup, point.baseline.setup, efficiency),
        *_input_doubts(setup, input_share, of_synthetic, synthetic_setup),
    ]
    return ScalingPoint(
        **point.point_fields(len(_known_speeds(point.own)), len(_known_speeds(point.baseline)), doubts),
        speed=speed,
        baseline_speed=baseline_speed,
        speedup=speedup,
        efficiency=efficiency,
        of_synthetic=of_synthetic,
        input_share=input_share,
        timings=_step_timings([run.timings for run in runs]),
        parameters=max((run.footprint.parameters for run in runs if run.footprint.parameters), default=None),
    )


def _input_share(runs: list[Run]) -> float:
    waits = known(run.timings.input_seconds for run in runs)
    return sum(waits) / sum(known(run.timings.step_seconds for run in runs)) if waits else NAN


def _step_timings(of_runs: list[Timings]) -> Timings:
    """The means of the runs; and the slowest worker of the run in which one lagged most."""
    lagging = [timings for timings in of_runs if timings.slowest_factor > 0]
    worst = max(lagging, key=lambda timings: timings.slowest_factor, default=Timings())
    means = {name: mean_of_known(getattr(timings, name) for timings in of_runs) for name in _MEANS}
    return Timings(
        **means,  # type: ignore[arg-type]
        longest_step_seconds=max(known(timings.longest_step_seconds for timings in of_runs), default=NAN),
        slowest_rank=worst.slowest_rank,
        slowest_node=worst.slowest_node,
        slowest_factor=worst.slowest_factor,
    )


def _input_doubts(setup: Setup, share: float, of_synthetic: Estimate, synthetic: Setup | None) -> Iterator[Doubt]:
    """A loader that shares its cores with training hides in the step's time, and shows only beside synthetic data."""
    causes = []
    if share > INPUT_BOUND:
        causes.append(f"{share:.0%} of a step is spent waiting for it")
    unlike = [key for key in ("channels", "classes") if synthetic and getattr(synthetic, key) != getattr(setup, key)]
    # With more channels or classes than the synthetic data has, the model itself is slower.
    is_comparable = all(getattr(synthetic, key) > getattr(setup, key) for key in unlike)
    if of_synthetic.value < 1 - INPUT_BOUND and of_synthetic.high < 1 and is_comparable:
        causes.append(f"it runs at {of_synthetic.value:.0%} of its speed on synthetic data")
    if causes:
        yield Doubt(DoubtKind.INPUT_BOUND, f"bound by its input: {', and '.join(causes)}")
    for key in unlike:
        yield Doubt(DoubtKind.UNLIKE_SYNTHETIC, f"to match it, synthetic data needs `{key}: {getattr(setup, key)}`")


def _above_ideal(setup: Setup, baseline: Setup, efficiency: Estimate) -> Iterator[Doubt]:
    if not efficiency.value > _ABOVE_IDEAL:
        return
    causes = []
    if setup.splits_update:
        causes.append("the sync also splits the optimiser's work, which the baseline does whole")
    batch, baseline_batch = setup.batch_per_device or 0, baseline.batch_per_device or 0
    if batch < baseline_batch:
        causes.append("a smaller batch for each device may fit its caches better")
    elif batch > baseline_batch:
        causes.append("each device has a larger batch than the baseline's")
    if not efficiency.low > 1:
        causes.append("it may be noise")
    explanation = ", and ".join(causes) or "something slowed the baseline"
    yield Doubt(DoubtKind.ABOVE_IDEAL, f"the efficiency is above 100%: {explanation}")
