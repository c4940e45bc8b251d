"""All that is known of a series on one number of devices, whether it was measured or predicted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from scalestudy.analysis.budget import BudgetRow
from scalestudy.analysis.budget_sums import Bill
from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.forecast.options import Option
from scalestudy.analysis.forecast.predictions import Prediction
from scalestudy.analysis.forecast.scenarios import SAME_HARDWARE, Scenario
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.core.grouping import by_key
from scalestudy.core.keys import SeriesKey
from scalestudy.results.doubts import Doubt, each_once
from scalestudy.results.run import TargetStatus
from scalestudy.results.setup import Basis, Scaling, Setup
from scalestudy.results.speed import Speed
from scalestudy.stats.estimate import NO_ESTIMATE, Estimate

Line = tuple[SeriesKey, str]  # A series on one device model.


@dataclass(frozen=True, kw_only=True)
class Count:
    setup: Setup  # For a prediction, that of a measured point of its series.
    device_model: str
    devices: int
    global_batch: int | None
    baseline_devices: int
    speed: Speed
    speedup: Estimate
    doubts: tuple[Doubt, ...]
    is_predicted: bool = False
    scenario: Scenario = SAME_HARDWARE
    to_target: Estimate = NO_ESTIMATE  # The speedup, over whichever baseline was sooner.
    has_missed_target: bool = False
    bill: Bill = field(default_factory=Bill)

    @property
    def line(self) -> Line:
        return self.setup.series, self.device_model

    @property
    def is_scaled_up(self) -> bool:
        return self.devices > self.baseline_devices

    @property
    def efficiency(self) -> Estimate:
        return self.speedup.times(self.baseline_devices / self.devices)


class Counts:
    """Joins the speeds with their times to target and their bills."""

    def __init__(
        self,
        points: Sequence[ScalingPoint],
        predictions: Sequence[Prediction],
        convergence: Sequence[ConvergencePoint],
        budget: Sequence[BudgetRow],
    ) -> None:
        self._points = by_key(filter(has_reliable_speed, points), lambda point: point.line)
        self._predictions = by_key((made for made in predictions if made.speed.is_known), lambda made: made.line)
        self._raced = {(point.line, point.setup.size): point for point in convergence if point.setup.listed}
        self._budget = {(row.line, row.scenario, row.devices, row.global_batch): row for row in budget}

    def of_point(self, point: ScalingPoint) -> Count:
        count = Count(
            setup=point.setup,
            device_model=point.device_model,
            devices=point.setup.devices,
            global_batch=point.setup.global_batch,
            baseline_devices=point.baseline_devices,
            speed=point.speed,
            speedup=point.speedup,
            doubts=point.doubts,
        )
        raced = self._raced.get((point.line, point.setup.size))
        if raced and raced.setup.target and not raced.unreliable:
            count = replace(
                count,
                to_target=raced.least_speedup if count.is_scaled_up else NO_ESTIMATE,
                has_missed_target=raced.target_status is TargetStatus.NOT_REACHED,
                doubts=each_once(count.doubts, raced.speedup_doubts),
            )
        return self._billed(count)

    def of_prediction(self, prediction: Prediction) -> Count:
        count = Count(
            setup=prediction.setup,
            device_model=prediction.device_model,
            devices=prediction.devices,
            global_batch=round(prediction.global_batch) if prediction.global_batch > 0 else None,
            baseline_devices=prediction.baseline_devices or prediction.devices,
            speed=prediction.speed,
            speedup=prediction.speedup,
            doubts=prediction.doubts,
            is_predicted=True,
            scenario=prediction.scenario,
        )
        return self._billed(count)

    def _billed(self, count: Count) -> Count:
        row = self._budget.get((count.line, count.scenario, count.devices, count.global_batch))
        return replace(count, bill=row.bill, doubts=each_once(count.doubts, row.doubts)) if row else count

    def along(self, line: Line, global_batch: float | None) -> list[Count]:
        """One for each scenario and number of devices. Of several batches, it is that one, or else the fastest."""
        counts = [
            *map(self.of_point, self._points.get(line, [])),
            *map(self.of_prediction, self._predictions.get(line, [])),
        ]

        def preference(count: Count) -> tuple[bool, bool, float]:
            keeps_batch = count.setup.scaling is Scaling.FIXED and count.global_batch == global_batch
            return not count.is_predicted, keeps_batch, count.speed.per_second.value

        alike = by_key(counts, lambda count: (count.scenario, count.devices))
        return sorted((max(rivals, key=preference) for rivals in alike.values()), key=lambda count: count.devices)


def has_reliable_speed(point: ScalingPoint) -> bool:
    return point.speed.is_known and not point.unreliable


def count_of_option(option: Option) -> Count:
    """For a time to target that has no speed beside it, as a predicted one has none."""
    baseline_devices, seconds = option.baseline_devices or option.devices, option.seconds_to_target
    gain = option.efficiency * option.devices / baseline_devices
    to_target = Estimate(gain)
    if option.basis is Basis.PREDICTED and seconds.low > 0:
        to_target = Estimate(gain, gain * seconds.value / seconds.high, gain * seconds.value / seconds.low)
    return Count(
        setup=option.setup,
        device_model=option.device_model,
        devices=option.devices,
        global_batch=option.setup.global_batch,
        baseline_devices=baseline_devices,
        speed=Speed(NO_ESTIMATE, option.setup.unit),
        speedup=NO_ESTIMATE,
        doubts=option.doubts,
        is_predicted=option.basis is Basis.PREDICTED,
        to_target=to_target,
    )
