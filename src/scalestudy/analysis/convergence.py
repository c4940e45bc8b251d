"""Accuracy and loss after equal epochs or tokens, and time to a target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from scalestudy.analysis import time_to_target
from scalestudy.analysis.critical_batch import noise_scale
from scalestudy.analysis.parity import Parity
from scalestudy.analysis.points import Baseline, Point, PointRuns, Repeats, ratio_doubts, runs_by_point
from scalestudy.analysis.scaling import speed_ratio
from scalestudy.analysis.scores import ScoreComparison, compare_scores, score_doubts, score_remarks
from scalestudy.analysis.spread import ScoreSpread
from scalestudy.analysis.time_to_target import needed, time_speedup
from scalestudy.core.grouping import mean_of_known
from scalestudy.core.keys import Tuning
from scalestudy.results.doubts import Doubt, DoubtKind, each_once, note_of
from scalestudy.results.run import Run, Status, TargetStatus
from scalestudy.results.setup import Recipe
from scalestudy.stats.estimate import NAN, NO_ESTIMATE, Estimate
from scalestudy.tasks.metric import ACCURACY, LOSS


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
    val_accuracy: float
    val_loss: float
    spread: ScoreSpread
    diverged: int
    noise_scale: float
    accuracy: ScoreComparison
    loss: ScoreComparison
    score_doubts: tuple[Doubt, ...] = ()

    # Under `tune.epochs`, all that follows is of other runs: those of the recipe that is soonest at the target.
    time_recipe: Recipe
    time_epochs: float | None
    time_tokens: float | None = None
    time_repeats: int
    target_status: TargetStatus
    reached: int | None  # None without a target.
    met_at_once: bool
    steps_to_target: Estimate
    samples_to_target: Estimate
    seconds_to_target: Estimate
    startup_seconds: float = NAN
    validation_seconds: float = NAN  # Until the target.
    had_whole_nodes: bool = False
    time_doubts: tuple[Doubt, ...] = ()  # Those of its own steps, samples and seconds to the target.

    time_baseline: Baseline | None  # None until tuning has chosen it.
    speedup_to_target: Estimate
    speedup_over_configured: Estimate  # Known only if the configured baseline was sooner than the one for time.
    factors: Factors
    speedup_doubts: tuple[Doubt, ...] = ()

    @property
    def main_score(self) -> ScoreComparison:
        """The accuracy; or the loss, where there is no accuracy to compare."""
        lacks_accuracy = self.accuracy.test.verdict is Parity.NOT_MEASURED or math.isnan(self.accuracy.baseline_value)
        return (
            self.loss
            if lacks_accuracy and not math.isnan(self.loss.value + self.loss.baseline_value)
            else self.accuracy
        )

    @property
    def parity(self) -> Parity:
        return self.main_score.test.verdict

    @property
    def tokens_to_target(self) -> Estimate:
        return self.samples_to_target.times(self.setup.tokens_per_sample)

    @property
    def noise_scale_tokens(self) -> float:
        return self.noise_scale * self.setup.tokens_per_sample

    @property
    def share_reached(self) -> float:
        return self.reached / self.time_repeats if self.reached is not None and self.time_repeats else NAN

    @property
    def least_speedup(self) -> Estimate:
        """The speedup over whichever baseline was sooner at the target."""
        return self.speedup_over_configured if self.speedup_over_configured.is_known else self.speedup_to_target

    @property
    def has_untuned_time_baseline(self) -> bool:
        return self.time_baseline is not None and not self.time_baseline.tuning.includes_rate

    @property
    def note(self) -> str:
        """A published recipe is free text, which no other column of the page shows."""
        recipe = [str(self.setup.axes["recipe"])] if self.setup.tuning is Tuning.AS_PUBLISHED else []
        return note_of(self.doubts, [*recipe, *self.remarks])


def convergence_points(runs: Sequence[Run]) -> list[ConvergencePoint]:
    return [_convergence_point(point) for point in runs_by_point(runs)]


def _convergence_point(point: PointRuns) -> ConvergencePoint:
    setup, runs, timed = point.setup, point.own.measured, point.own_to_target
    done = [run for run in runs if run.status is Status.DONE]
    arrived = [run for run in timed.measured if run.learning.has_reached]
    speedup, over_configured = time_speedup(timed, point.time_baseline), _speedup_over_configured(point)
    remarks = [*score_remarks(point.own), *(run.timings.clock for run in done[:1] if setup.target)]
    of_scores = each_once(score_doubts(point), point.baseline_doubts(_count(point.own), _count(point.baseline)))
    of_time = each_once(time_to_target.time_doubts(timed) if setup.target else ())
    of_speedup = each_once(time_to_target.speedup_doubts(point) if setup.target else ())
    if over_configured.is_known:
        text = "on fresh seeds the configured baseline was sooner at the target than the winner of the trials"
        if not setup.is_baseline:
            text += f", and over it the speedup is {over_configured.value:.2f}x"
        # Of two baselines that are about as good, noise makes the configured one the sooner half of the time.
        if time_speedup(point.baseline_to_target, point.time_baseline).low > 1:
            of_speedup += (Doubt(DoubtKind.CONFIGURED_WAS_SOONER, text, found_at=setup),)
        else:
            remarks.append(text)
    return ConvergencePoint(
        **point.point_fields(_count(point.own)),
        doubts=each_once(ratio_doubts(point.own, point.baseline), of_scores, of_speedup),
        remarks=tuple(remarks),
        test_accuracy=_test_score(done, "test_accuracy"),
        test_loss=_test_score(done, "test_loss"),
        val_accuracy=mean_of_known(run.learning.val_accuracy for run in done),
        val_loss=mean_of_known(run.learning.val_loss for run in done),
        spread=ScoreSpread.of(done),
        diverged=len(runs) - len(done),
        noise_scale=noise_scale([probe for run in done for probe in run.learning.noise_probes]),
        accuracy=compare_scores(point, ACCURACY),
        loss=compare_scores(point, LOSS),
        score_doubts=of_scores,
        time_recipe=timed.setup.recipe,
        time_epochs=timed.setup.epochs,
        time_tokens=timed.setup.tokens,
        time_repeats=_count(timed),
        target_status=time_to_target.target_status(timed),
        reached=len(arrived) if setup.target else None,
        met_at_once=any(run.learning.met_at_once for run in arrived),
        steps_to_target=needed(timed, "steps"),
        samples_to_target=needed(timed, "samples"),
        seconds_to_target=needed(timed, "seconds"),
        startup_seconds=mean_of_known(run.timings.startup_seconds for run in timed.measured),
        validation_seconds=mean_of_known(
            run.timings.validation_seconds * run.learning.share_of_validations for run in arrived
        ),
        had_whole_nodes=any(run.place.exclusive for run in timed.measured),
        time_doubts=of_time,
        time_baseline=Baseline.of(point.time_baseline.setup) if point.time_baseline.planned else None,
        speedup_to_target=speedup,
        speedup_over_configured=NO_ESTIMATE if setup.is_baseline else over_configured,
        factors=_factors(point, speedup.value) if speedup.is_known else Factors(),
        speedup_doubts=of_speedup,
    )


def _count(repeats: Repeats) -> int:
    return sum(run.repeats for run in repeats.measured)


def _test_score(done: list[Run], name: str) -> float:
    """A published row may stand for several runs."""
    scored = [run for run in done if not math.isnan(getattr(run.scores, name))]
    return fmean([getattr(run.scores, name) for run in scored], [run.repeats for run in scored]) if scored else NAN


def _speedup_over_configured(point: PointRuns) -> Estimate:
    """The speedup over the configured baseline, if that was sooner than the trials' winner, which then flatters."""
    if needed(point.baseline_to_target, "seconds").value < needed(point.time_baseline, "seconds").value:
        return time_speedup(point.own_to_target, point.baseline_to_target)
    return NO_ESTIMATE


def _factors(point: PointRuns, speedup: float) -> Factors:
    throughput = speed_ratio(point.own, point.baseline).value
    baseline = speed_ratio(point.baseline, point.time_baseline).value
    samples = needed(point.time_baseline, "samples").value / needed(point.own_to_target, "samples").value
    return Factors(throughput, baseline, samples, speedup / (throughput * baseline * samples))
