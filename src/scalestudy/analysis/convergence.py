"""Accuracy after equal epochs, and time to a target."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scalestudy.analysis.critical_batch import noise_scale
from scalestudy.analysis.intervals import Summary, around_level, over_itself, ratio
from scalestudy.analysis.parity import Parity, ParityTest, parity
from scalestudy.analysis.points import Baseline, Point, PointRuns, Repeats, runs_by_point
from scalestudy.analysis.scaling import speed_of, speed_ratio
from scalestudy.core.grouping import mean_of_known
from scalestudy.core.keys import Tuning
from scalestudy.core.means import mean_to_target
from scalestudy.results.doubts import Doubt, DoubtKind, note_of
from scalestudy.results.estimate import NAN, NO_ESTIMATE, Estimate
from scalestudy.results.run import Learning, Run, Status, TargetStatus


class Factors(NamedTuple):
    """Where the throughput's speedup went. They multiply to the speedup to target."""

    throughput_speedup: float = NAN
    baseline_factor: float = NAN
    samples_factor: float = NAN
    other_factor: float = NAN  # What the timed steps leave out, such as the first ones.


@dataclass(frozen=True, kw_only=True)
class ConvergencePoint(Point):
    test_accuracy: float
    test_loss: float
    val_loss: float
    diverged: int
    noise_scale: float
    parity: Parity
    accuracy_difference: Estimate
    repeats_to_decide: float
    target_status: TargetStatus
    reached: int | None  # None without a target.
    met_at_once: bool
    steps_to_target: Estimate
    samples_to_target: Estimate
    seconds_to_target: Estimate
    time_baseline: Baseline | None  # None until tuning has chosen it.
    speedup_to_target: Estimate
    speedup_over_configured: Estimate  # Known only if the configured baseline was sooner than the one for time.
    factors: Factors

    @property
    def least_speedup(self) -> Estimate:
        """The speedup over whichever baseline was sooner at the target."""
        return self.speedup_over_configured if self.speedup_over_configured.is_known else self.speedup_to_target

    @property
    def has_untuned_time_baseline(self) -> bool:
        return self.time_baseline is not None and self.time_baseline.tuning is Tuning.NONE

    @property
    def note(self) -> str:
        """A published recipe is free text, which no other column of the page shows."""
        is_published = self.setup.tuning is Tuning.AS_PUBLISHED
        return note_of(self.doubts, [str(self.setup.axes["recipe"])] if is_published else [])


def convergence_points(runs: Sequence[Run]) -> list[ConvergencePoint]:
    return [_convergence_point(point) for point in runs_by_point(runs)]


def _convergence_point(point: PointRuns) -> ConvergencePoint:
    runs = point.own.measured
    done = [run for run in runs if run.status is Status.DONE]
    tested = _parity(point)
    speedup = _speedup_to_target(point)
    over_configured = _speedup_over_configured(point)
    doubts = _doubts(point, done, over_configured)
    return ConvergencePoint(
        **point.point_fields(_count(point.own), _count(point.baseline), doubts),
        test_accuracy=_accuracies(point.own).mean,
        test_loss=mean_of_known(run.scores.test_loss for run in done),
        val_loss=mean_of_known(run.learning.val_loss for run in done),
        diverged=len(runs) - len(done),
        noise_scale=noise_scale([probe for run in done for probe in run.learning.noise_probes]),
        parity=tested.verdict,
        accuracy_difference=tested.difference,
        repeats_to_decide=tested.repeats_to_decide,
        target_status=_target_status(point),
        reached=sum(run.learning.has_reached for run in runs) if point.setup.target else None,
        met_at_once=any(run.learning.met_at_once for run in runs),
        steps_to_target=_to_target(point.own, lambda learning: learning.steps_to_target),
        samples_to_target=_samples(point.own),
        seconds_to_target=_seconds(point.own),
        time_baseline=Baseline.of(point.time_baseline.setup) if point.time_baseline.planned else None,
        speedup_to_target=speedup,
        speedup_over_configured=NO_ESTIMATE if point.setup.is_baseline else over_configured,
        factors=_factors(point, speedup.value) if speedup.is_known else Factors(),
    )


def _count(repeats: Repeats) -> int:
    return sum(run.repeats for run in repeats.measured)


def _accuracies(repeats: Repeats) -> Summary:
    scored = [run for run in repeats.measured if not math.isnan(run.scores.test_accuracy)]
    return Summary.pooled(
        [Summary(run.scores.test_accuracy, run.scores.accuracy_deviation, run.repeats) for run in scored]
    )


def _parity(point: PointRuns) -> ParityTest:
    if point.setup.is_baseline:
        return ParityTest(Parity.BASELINE)
    runs, own, baseline = point.own.measured, _accuracies(point.own), _accuracies(point.baseline)
    if baseline.repeats and runs and all(run.status is Status.DIVERGED for run in runs):
        return ParityTest(Parity.FAILS)
    if not (own.repeats and baseline.repeats):
        return ParityTest(Parity.NOT_MEASURED)
    tested = parity(own, baseline, point.setup.parity_margin)
    if any(run.status is Status.DIVERGED for run in runs + point.baseline.measured):
        # Parity cannot hold beside a run that diverged, and more repeats would not undo that run.
        return ParityTest(Parity.INCONCLUSIVE if tested.verdict is Parity.HOLDS else tested.verdict, tested.difference)
    return tested


def _target_status(point: PointRuns) -> TargetStatus:
    if point.setup.target is None or not point.own.measured:
        return TargetStatus.NOT_MEASURED
    if all(run.learning.has_reached for run in point.own.measured):
        return TargetStatus.REACHED
    return TargetStatus.NOT_REACHED


def _to_target(repeats: Repeats, figure: Callable[[Learning], float]) -> Estimate:
    """The mean of a figure at the target. It is unknown unless every run reached the target."""
    values = [figure(run.learning) for run in repeats.measured]
    return around_level(mean_to_target(values), values)


def _seconds(repeats: Repeats) -> Estimate:
    return _to_target(repeats, lambda learning: learning.seconds_to_target)


def _samples(repeats: Repeats) -> Estimate:
    return _to_target(repeats, lambda learning: learning.samples_to_target)


def _speedup_to_target(point: PointRuns) -> Estimate:
    if {run.cell for run in point.own.measured} == {run.cell for run in point.time_baseline.measured}:
        return over_itself(_seconds(point.own))
    return ratio(_seconds(point.time_baseline), _seconds(point.own))


def _speedup_over_configured(point: PointRuns) -> Estimate:
    """The speedup over the configured baseline, if that was sooner than the trials' winner, which then flatters."""
    configured = _seconds(point.baseline)
    if configured.value < _seconds(point.time_baseline).value:
        return ratio(configured, _seconds(point.own))
    return NO_ESTIMATE


def _factors(point: PointRuns, speedup: float) -> Factors:
    baseline_speed = speed_of(point.baseline)
    throughput = speed_ratio(speed_of(point.own), baseline_speed).value
    baseline = speed_ratio(baseline_speed, speed_of(point.time_baseline)).value
    samples = _samples(point.time_baseline).value / _samples(point.own).value
    return Factors(throughput, baseline, samples, speedup / (throughput * baseline * samples))


def _doubts(point: PointRuns, done: list[Run], over_configured: Estimate) -> Iterator[Doubt]:
    setup = point.setup
    for run in point.time_baseline.measured:
        yield from run.doubts
    yield from _score_doubts(done)
    for run in done:
        if setup.target and run.timings.clock:
            yield Doubt(DoubtKind.PROGRAM_CLOCK, run.timings.clock)
    if any(run.learning.met_at_once for run in point.own.measured + point.time_baseline.measured):
        yield Doubt(
            DoubtKind.MET_AT_ONCE,
            "some cells had met the target by their first validation, so their time to it is an upper bound",
        )
    if point.own.measured and not point.time_baseline.planned and setup.tuning is not Tuning.AS_PUBLISHED:
        yield Doubt(DoubtKind.UNFINISHED, "the tuning of the baseline's batch has not finished")
    if over_configured.is_known:
        text = "on fresh seeds the configured baseline was sooner at the target than the winner of the trials"
        if not setup.is_baseline:
            text += f", and over it the speedup is {over_configured.value:.2f}x"
        yield Doubt(DoubtKind.CONFIGURED_WAS_SOONER, text)
    if setup.tuning_note:
        yield Doubt(DoubtKind.TUNING, setup.tuning_note)


def _score_doubts(done: list[Run]) -> Iterator[Doubt]:
    is_command = any(run.timings.clock for run in done)
    if unscored := sum(math.isnan(run.scores.test_accuracy) for run in done):
        why = "printed no test accuracy" if is_command else "not evaluated"
        yield Doubt(DoubtKind.NO_TEST_SCORE, f"{unscored} of {len(done)} {why}")
    # As text, so that two scores that are both missing are equal.
    scores = {str((run.scores.test_accuracy, run.learning.val_accuracy, run.learning.val_loss)) for run in done}
    if is_command and len(done) > 1 and len(scores) == 1:
        yield Doubt(
            DoubtKind.EQUAL_REPEATS,
            "its repeats gave the same scores, so the interval says nothing; check that the program uses {seed}",
        )
