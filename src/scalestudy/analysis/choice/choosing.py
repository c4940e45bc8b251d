"""Chooses each model's number of devices. The rule is always the budget's: the quickest that is clearly efficient."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from scalestudy.analysis.batches import BatchLimits
from scalestudy.analysis.budget import BudgetRow
from scalestudy.analysis.budget_batches import batch_doubts, limits_for
from scalestudy.analysis.choice.counts import Count, Counts, Line, count_of_option, has_reliable_speed
from scalestudy.analysis.choice.records import Choice, Drawback, Grounds, PassedOver
from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.forecast.options import Option
from scalestudy.analysis.forecast.scenarios import SAME_HARDWARE
from scalestudy.analysis.recommendation import is_clearly_less
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.analysis.soundness import (
    has_slow_baseline,
    is_clearly_efficient,
    is_too_efficient,
    is_wasteful,
    learns_worse,
    misses_target,
)
from scalestudy.core.defaults import MOST_LIKELY_EFFICIENCY
from scalestudy.core.grouping import by_key, grouped
from scalestudy.core.keys import SeriesKey
from scalestudy.results.doubts import Doubt, DoubtKind, each_once, has_kind
from scalestudy.results.setup import Basis, Setup
from scalestudy.results.workload import DataKind
from scalestudy.stats.estimate import Estimate
from scalestudy.stats.intervals import ratio


@dataclass(frozen=True, kw_only=True)
class Chooser:
    points: Sequence[ScalingPoint]
    counts: Counts
    convergence: Sequence[ConvergencePoint]
    options: Sequence[Option]
    limits: Sequence[BatchLimits]
    least_efficiency: float
    most_devices: int | None = None  # No larger count is chosen by its speed.

    def choices(self, picks: Sequence[BudgetRow]) -> list[Choice]:
        """The budget's `picks`, if there are any. Otherwise a time to target counts before a speed."""
        by_subject = by_key(self.points, lambda point: _subject(point.setup, point.device_model))
        if picks:
            return [self._by_goal(row, by_subject.get(_subject(row.setup, row.device_model), [])) for row in picks]
        on_same_hardware = (option for option in self.options if option.scenario == SAME_HARDWARE)
        options = by_key(on_same_hardware, lambda option: _subject(option.setup, option.device_model))
        made = (
            self._by_target(options.get(subject, []), by_subject.get(subject, []))
            or self._by_speed(by_subject.get(subject, []))
            for subject in by_subject | options
        )
        return [choice for choice in made if choice]

    def _by_goal(self, row: BudgetRow, points: Sequence[ScalingPoint]) -> Choice:
        along = self.counts.along(row.line, row.global_batch)
        chosen = next(count for count in along if (count.scenario, count.devices) == (row.scenario, row.devices))
        return replace(self._choice(Grounds.GOAL, chosen, row.line, points), budget_row=row)

    def _by_target(self, options: Sequence[Option], points: Sequence[ScalingPoint]) -> Choice | None:
        """In the race with the most measured times: the largest count that pays off, unless fewer are as soon."""
        races = [race for race in grouped(options, lambda option: option.setup.race) if self._is_contested(race)]
        if not races:
            return None
        race = max(races, key=lambda race: (sum(option.basis.is_real for option in race), len(race)))
        named = [option for option in race if option.is_largest_efficient or option.is_fastest]
        most = min(option.devices for option in named)
        paying = [option for option in race if option.devices < most and option.efficiency >= self.least_efficiency]
        fewer_first = [*paying, *(option for option in named if option.devices == most)]
        best = next((option for option in reversed(fewer_first) if self._learns_as_well(option)), race[0])
        measured = [option for option in race if option.basis is not Basis.PREDICTED]
        shown = next(
            (option for option in measured if option.devices >= max(best.devices, _above_baseline(best))), best
        )
        own = (
            point for point in points if (point.setup.series, point.setup.size) == (best.setup.series, best.setup.size)
        )
        point = next(filter(has_reliable_speed, own), None) if best.basis.is_real else None
        chosen = self.counts.of_point(point) if point else count_of_option(best)
        choice = self._choice(Grounds.TARGET, chosen, (shown.setup.series, shown.device_model), points)
        return replace(
            choice,
            passed_over=[_passed_over_in_race(larger, race) for larger in choice.passed_over],
            doubts=each_once(choice.doubts, *(option.doubts for option in (best, *measured))),
        )

    def _learns_as_well(self, option: Option) -> bool:
        return not (option.is_ruled_out or learns_worse(option.setup, self.convergence))

    def _is_contested(self, race: Sequence[Option]) -> bool:
        """Whether the baseline has a time, and a larger count has one too or has missed the target."""
        if not any(option.is_largest_efficient for option in race):
            return False
        ran = (point for point in self.convergence if point.setup.race == race[0].setup.race and point.time_repeats)
        counts = {point.setup.devices for point in ran if point.setup.basis.is_real and not point.unreliable}
        return len(counts | {option.devices for option in race}) > 1

    def _by_speed(self, points: Sequence[ScalingPoint]) -> Choice | None:
        usable = [point for point in points if has_reliable_speed(point)]
        on_real_data = [point for point in usable if point.setup.data.kind is not DataKind.SYNTHETIC]
        if len({point.setup.devices for point in on_real_data}) > 1:  # Synthetic data flatters a speed.
            usable = on_real_data
        usable = [
            point for point in usable if point.setup.devices <= (self.most_devices or point.setup.devices)
        ] or usable
        lines = [sound for line in grouped(usable, lambda point: point.line) if (sound := self._sound_points(line))]
        sound = [point for line in lines for point in line]
        lines.sort(key=lambda line: -max(map(_per_second, line)))
        best_of_lines = sorted(map(self._best_of_line, lines), key=lambda point: -_per_second(point))
        thrifty = [point for point in best_of_lines if not is_wasteful(point, sound, self.least_efficiency)]
        best_of_lines = thrifty or best_of_lines
        if not best_of_lines:
            return None
        best = next((point for point in best_of_lines if not _is_beaten(point, sound)), best_of_lines[0])
        scaled = [line[0].line for line in grouped(usable, lambda point: point.line) if len(_devices_of(line)) > 1]
        shown = best.line if best.line in scaled or not scaled else scaled[0]
        return self._choice(Grounds.SPEED, self.counts.of_point(best), shown, points)

    def _sound_points(self, line: Sequence[ScalingPoint]) -> list[ScalingPoint]:
        if has_slow_baseline(line):
            line = [point for point in line if not point.setup.is_baseline]
        return [
            point
            for point in line
            if self._is_believable(point) and not self._learns_worse(point.setup, point.baseline_devices)
        ]

    def _best_of_line(self, line: Sequence[ScalingPoint]) -> ScalingPoint:
        fewest = min(_devices_of(line))
        worth_it = (
            point
            for point in line
            if point.devices == fewest or is_clearly_efficient(self._efficiency(point), self.least_efficiency)
        )
        return max(worth_it, key=_per_second)

    @cached_property
    def _stand_ins(self) -> dict[Line, ScalingPoint]:
        """For each series whose baseline has no result or seems slowed, the point to judge the others against."""
        stand_ins = {}
        for key, line in by_key(filter(has_reliable_speed, self.points), lambda point: point.line).items():
            others = [point for point in line if point.devices > point.baseline_devices]
            if others and (has_slow_baseline(line) or not any(point.efficiency.is_known for point in line)):
                stand_ins[key] = min(others, key=lambda point: point.setup.size)
        return stand_ins

    def _efficiency(self, timed: ScalingPoint | Count) -> Estimate:
        stand_in = self._stand_ins.get(timed.line)
        if stand_in is None:
            return timed.efficiency
        return ratio(timed.speed.per_second, stand_in.speed.per_second).times(stand_in.devices / timed.devices)

    def _is_believable(self, timed: ScalingPoint | Count) -> bool:
        if has_kind(timed.doubts, DoubtKind.ABOVE_PEAK):
            return False
        if timed.line in self._stand_ins:
            return self._efficiency(timed).value <= MOST_LIKELY_EFFICIENCY
        return not is_too_efficient(timed)

    def _learns_worse(self, setup: Setup, baseline_devices: int) -> bool:
        return learns_worse(setup, self.convergence) or any(self._batch_doubts(setup, baseline_devices))

    def _batch_doubts(self, setup: Setup, baseline_devices: int) -> Iterator[Doubt]:
        if setup.global_batch and setup.devices > baseline_devices:
            yield from batch_doubts(setup, setup.devices, setup.global_batch, limits_for(setup, self.limits))

    @cached_property
    def _by_series(self) -> dict[SeriesKey, list[ScalingPoint]]:
        return by_key(self.points, lambda point: point.setup.series)

    def _choice(self, grounds: Grounds, chosen: Count, line: Line, points: Sequence[ScalingPoint]) -> Choice:
        counts = self.counts.along(line, chosen.global_batch)

        def is_larger(devices: int) -> bool:
            return chosen.devices < devices <= (self.most_devices or devices)

        # One that has no reliable speed might have been the one to choose, so its doubts count too.
        # A point without any result has no device model either.
        of_series = [point for point in self._by_series.get(line[0], []) if point.device_model in (line[1], "")]
        larger = [point for point in of_series if is_larger(point.devices)]
        of_baseline = (doubt for point in of_series for doubt in point.doubts if doubt.kind is DoubtKind.ABOVE_IDEAL)
        of_batches = (self._batch_doubts(point.setup, point.baseline_devices) for point in larger)
        passed_over = [count for count in counts if not count.is_predicted and is_larger(count.devices)]
        compared_at = passed_over[0].devices if passed_over and not chosen.is_scaled_up else chosen.devices
        others = (
            point for point in points if point.setup.devices == compared_at and point.line not in (line, chosen.line)
        )
        rivals = sorted(filter(has_reliable_speed, others), key=lambda point: -_per_second(point))
        return Choice(
            grounds=grounds,
            chosen=chosen,
            counts=counts,
            passed_over=[PassedOver(count, self._drawback(count)) for count in passed_over],
            rivals=list(map(self.counts.of_point, rivals)),
            doubts=each_once(chosen.doubts, *(point.doubts for point in larger), *of_batches, of_baseline),
        )

    def _drawback(self, count: Count) -> Drawback:
        efficiency = self._efficiency(count)
        if misses_target(count.setup, self.convergence):
            return Drawback.MISSES_TARGET
        if self._learns_worse(count.setup, count.baseline_devices):
            return Drawback.LEARNS_WORSE
        if not efficiency.is_known:
            return Drawback.NO_FIGURE
        if not self._is_believable(count):
            return Drawback.UNBELIEVABLE
        if is_clearly_efficient(efficiency, self.least_efficiency):
            return Drawback.UNBELIEVABLE if count.line in self._stand_ins else Drawback.NO_FASTER
        return Drawback.NOT_CLEARLY_EFFICIENT if efficiency.high >= self.least_efficiency else Drawback.INEFFICIENT


def _passed_over_in_race(larger: PassedOver, race: Sequence[Option]) -> PassedOver:
    """What was said of its speed gives way to what its time to target shows."""
    count = larger.at
    option = next((option for option in race if option.devices == count.devices), None)
    if count.has_missed_target and option is None:
        return PassedOver(count, Drawback.MISSES_TARGET)
    if option is None or not count.to_target.is_known:
        return PassedOver(count, Drawback.NO_FIGURE)
    if any(other.is_largest_efficient and other.devices >= count.devices for other in race):
        return larger if larger.drawback is Drawback.LEARNS_WORSE else PassedOver(count, Drawback.NO_SOONER)
    return PassedOver(count, Drawback.NOT_CLEARLY_EFFICIENT if option.may_be_efficient else Drawback.INEFFICIENT)


def _subject(setup: Setup, device_model: str) -> Hashable:
    """The series of one subject do the same work, so the fastest of them is the best."""
    work = setup.model, setup.computation.image_size, setup.sequence_length
    return work, setup.unit, device_model


def _above_baseline(option: Option) -> int:
    return (option.baseline_devices or option.devices) + 1


def _per_second(point: ScalingPoint) -> float:
    return point.speed.per_second.value


def _devices_of(points: Sequence[ScalingPoint]) -> set[int]:
    return {point.setup.devices for point in points}


def _is_beaten(point: ScalingPoint, others: Sequence[ScalingPoint]) -> bool:
    """A slow series is efficient against its own baseline, while another is faster on as many devices."""
    return any(
        other.setup.devices <= point.setup.devices and is_clearly_less(point.speed.per_second, other.speed.per_second)
        for other in others
    )
