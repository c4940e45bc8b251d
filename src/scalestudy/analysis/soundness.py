"""What a device count must pass to be recommended. The budget and the verdict share these tests."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Protocol

from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.parity import Parity
from scalestudy.core.defaults import MOST_LIKELY_EFFICIENCY
from scalestudy.core.keys import Tuning
from scalestudy.results.run import TargetStatus
from scalestudy.results.setup import Setup
from scalestudy.results.speed import Speed
from scalestudy.stats.estimate import Estimate

_FAR_BELOW_PARITY = 4  # In margins. One run has no interval, but noise does not explain such a drop.


class Timed(Protocol):
    """A series on one number of devices."""

    @property
    def line(self) -> Hashable: ...

    @property
    def devices(self) -> int: ...

    @property
    def baseline_devices(self) -> int | None: ...

    @property
    def speed(self) -> Speed: ...

    @property
    def efficiency(self) -> Estimate: ...


def is_above_baseline(timed: Timed) -> bool:
    return timed.devices > (timed.baseline_devices or timed.devices)


def is_clearly_efficient(efficiency: Estimate, least_efficiency: float) -> bool:
    """By the low end of its interval or range, if it has one."""
    return (efficiency.low if efficiency.has_interval else efficiency.value) >= least_efficiency


def is_too_efficient(timed: Timed) -> bool:
    """On fewer devices than the baseline, a high efficiency only says that the baseline scales badly."""
    return is_above_baseline(timed) and timed.efficiency.value > MOST_LIKELY_EFFICIENCY


def has_slow_baseline(line: Iterable[Timed]) -> bool:
    """If both of the next two counts are too efficient, the baseline is the suspect, and flatters all the others."""
    next_two = sorted(filter(is_above_baseline, line), key=lambda timed: timed.devices)[:2]
    return len(next_two) == 2 and all(map(is_too_efficient, next_two))


def is_wasteful(timed: Timed, rivals: Sequence[Timed], least_efficiency: float) -> bool:
    """A series that starts on many devices is efficient against itself. So it is set against the model's fewest.

    That is not done if it ran on so few itself, since its higher baseline was then asked for.
    """
    fewest = min((rival.devices for rival in rivals), default=timed.devices)
    at_fewest = [rival for rival in rivals if rival.devices == fewest]
    if fewest >= min(timed.devices, timed.baseline_devices or timed.devices):
        return False
    if any(rival.line == timed.line for rival in at_fewest):
        return False
    best = max(rival.speed.per_second.value for rival in at_fewest)
    return timed.speed.per_second.value / timed.devices < least_efficiency * best / fewest


def misses_target(setup: Setup, convergence: Sequence[ConvergencePoint]) -> bool:
    """Whether it does not reach a target that its baseline reaches."""
    of_family = [point for point in convergence if point.setup.family == setup.family]
    baselines = (point for point in of_family if point.setup.is_baseline)
    has_missed = any(point.target_status is TargetStatus.NOT_REACHED for point in _of(setup, of_family))
    return has_missed and any(point.target_status is TargetStatus.REACHED for point in baselines)


def learns_worse(setup: Setup, convergence: Sequence[ConvergencePoint]) -> bool:
    """Whether every recipe that was tried for it ends with a worse score than the baseline."""
    points = _of(setup, convergence)
    return bool(points) and all(map(_is_worse, points))


def _of(setup: Setup, convergence: Iterable[ConvergencePoint]) -> list[ConvergencePoint]:
    """A table's scores have series of their own, and belong to the speeds of their model and batch."""

    def is_it(other: Setup) -> bool:
        if other.tuning is Tuning.AS_PUBLISHED and setup.global_batch:
            return (other.model.lower(), other.global_batch) == (setup.model.lower(), setup.global_batch)
        return (other.series, other.size) == (setup.series, setup.size)

    return [point for point in convergence if point.setup.listed and is_it(point.setup)]


def _is_worse(point: ConvergencePoint) -> bool:
    score, setup = point.main_score, point.setup
    if point.parity is not Parity.INCONCLUSIVE or score.test.difference.has_interval:
        return point.parity is Parity.FAILS
    if score is point.loss:
        return score.value - score.baseline_value > _FAR_BELOW_PARITY * setup.loss_margin * abs(score.baseline_value)
    return score.baseline_value - score.value > _FAR_BELOW_PARITY * setup.parity_margin
