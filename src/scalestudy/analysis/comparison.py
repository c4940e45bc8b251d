"""Two studies, point by point."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from scipy.special import stdtr

from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.intervals import ratio
from scalestudy.analysis.points import Point
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.analysis.syncs import Figure
from scalestudy.core.grouping import by_key
from scalestudy.results.doubts import DoubtKind, has_kind
from scalestudy.results.estimate import NAN, NO_ESTIMATE, Estimate
from scalestudy.results.run import TargetStatus
from scalestudy.results.setup import Basis, Recipe, Setup

FALSE_ALARMS = 0.05  # The chance that two equal studies show any slowdown at all.
_ROUNDING = 1e-12
_FAULTS = {DoubtKind.OUT_OF_MEMORY: "out of memory", DoubtKind.DIVERGED: "diverged", DoubtKind.FAILED: "failed"}
# Two studies may differ in these axes, and still have the same series.
_NOT_OF_THE_SERIES = {"experiment", "hardware", "device", *Recipe._fields}


class Contrast(StrEnum):
    """How a point of the second study stands beside that of the first."""

    SLOWER = "slower"
    FASTER = "faster"
    PERHAPS_SLOWER = "perhaps slower"
    WITHIN_NOISE = "within noise"
    NO_INTERVAL = "no interval"
    UNRELIABLE = "unreliable"
    ONLY_IN_A = "only in A"
    ONLY_IN_B = "only in B"
    LOST_IN_A = "in A"  # Each of these follows the fault, as in "diverged in A".
    LOST_IN_B = "in B"
    LOST_IN_BOTH = "in both"

    @property
    def is_regression(self) -> bool:
        return self in (Contrast.SLOWER, Contrast.LOST_IN_B)

    @property
    def is_judged(self) -> bool:
        return self in (Contrast.SLOWER, Contrast.FASTER, Contrast.PERHAPS_SLOWER, Contrast.WITHIN_NOISE)


class Side(NamedTuple):
    """One study's points."""

    scaling: Sequence[ScalingPoint]
    convergence: Sequence[ConvergencePoint]


class _Result(NamedTuple):
    """One figure of one point."""

    point: Point
    figure: Figure
    estimate: Estimate
    fault: str  # Why a point that ran has no figure.

    @property
    def measurement(self) -> Hashable:
        return self.estimate.value if self.estimate.is_known else self.fault, self.point.device_model


_Pair = tuple[_Result | None, _Result | None]  # From the first study and from the second.


@dataclass(frozen=True, kw_only=True)
class Compared:
    setup: Setup
    figure: Figure
    a: float
    b: float
    contrast: Contrast
    ratio: Estimate = NO_ESTIMATE  # B's speed over A's, so below 1 is slower.
    fault: str = ""

    @property
    def verdict(self) -> str:
        return f"{self.fault} {self.contrast}".strip()


def compare_studies(a: Side, b: Side, tolerance: float = 0) -> list[Compared]:
    """Among many points some would look slower by chance, so the verdicts follow Holm's correction."""
    allowed = -math.log1p(-tolerance)
    pairs = [*_pairs(_speeds(a), _speeds(b)), *_pairs(_times(a), _times(b))]
    compared = [_compared(first, second, allowed) for first, second in pairs]
    tested = [place for place, pair in enumerate(compared) if pair.contrast.is_judged]
    for contrast, sign in ((Contrast.SLOWER, -1), (Contrast.FASTER, 1)):
        chances = {place: _chance(compared[place].ratio, sign, allowed) for place in tested}
        for rank, place in enumerate(sorted(tested, key=chances.__getitem__)):
            if chances[place] > FALSE_ALARMS / (len(tested) - rank):
                break
            compared[place] = replace(compared[place], contrast=contrast)
    return compared


def _chance(speed_ratio: Estimate, sign: int, allowed: float) -> float:
    """The chance of a ratio so far beyond the tolerance, upwards or downwards as `sign` says, by noise alone."""
    beyond = sign * math.log(speed_ratio.value) - allowed
    if not speed_ratio.log_error:
        return 0.0 if beyond > _ROUNDING else 1.0
    return min(1.0, 2 * float(stdtr(speed_ratio.freedom, -beyond / speed_ratio.log_error)))


def _speeds(side: Side) -> Iterator[_Result]:
    for point in side.scaling:
        fault = next((words for kind, words in _FAULTS.items() if has_kind(point.doubts, kind)), "")
        yield _Result(point, Figure.SPEED, point.speed.per_second, fault)


def _times(side: Side) -> Iterator[_Result]:
    for point in side.convergence:
        fault = TargetStatus.NOT_REACHED if point.target_status is TargetStatus.NOT_REACHED else ""
        yield _Result(point, Figure.TIME, point.seconds_to_target, fault)


def _work(result: _Result) -> Hashable:
    """What a point does, as both studies' tables describe it.

    It is coarser than a workload's key: studies are compared to see what another version of an engine, of a program
    or of the hardware does. The model is as the config names it, so files of one name in two folders are two models.
    """
    setup = result.point.setup
    algorithm = str(setup.algorithm) if setup.devices > 1 else ""
    kind = (setup.measure, setup.unit.name) if result.figure is Figure.SPEED else setup.target
    return setup.model, str(setup.computation), algorithm, setup.data, setup.size, kind


def _by_work(results: Iterator[_Result]) -> dict[Hashable, list[_Result]]:
    measured = (result for result in results if result.point.setup.basis is Basis.MEASURED)
    return by_key((result for result in measured if result.estimate.is_known or result.fault), _work)


def _pairs(a: Iterator[_Result], b: Iterator[_Result]) -> Iterator[_Pair]:
    """Points that do the same work are set side by side, whatever their experiments and their hardware are called."""
    in_a, in_b = _by_work(a), _by_work(b)
    for work in in_a | in_b:
        shown: set[object] = set()  # A baseline that several series share is one measurement.
        for pair in _matched(in_a.get(work, []), in_b.get(work, [])):
            present = {side: result for side, result in zip("AB", pair, strict=True) if result}
            measurements = {(side, result.measurement) for side, result in present.items()}
            has_fault = any(not result.estimate.is_known for result in present.values())
            if has_fault or not measurements <= shown:
                yield pair
            shown |= measurements


def _matched(firsts: list[_Result], seconds: list[_Result]) -> Iterator[_Pair]:
    """Pairs results of the same work. Each way of matching is looser than the one before, and takes what is left."""
    for identity in _ways_to_match([result.point for result in firsts + seconds]):
        in_a, in_b = _by_identity(firsts, identity), _by_identity(seconds, identity)
        matched = [key for key in in_a if _is_one_measurement(in_a[key]) and _is_one_measurement(in_b.get(key, []))]
        for key in matched:
            yield in_a[key][0], in_b[key][0]
        firsts = [result for result in firsts if identity(result.point) not in matched]
        seconds = [result for result in seconds if identity(result.point) not in matched]
    yield from ((result, None) for result in firsts)
    yield from ((None, result) for result in seconds)


def _ways_to_match(points: list[Point]) -> list[Callable[[Point], Hashable]]:
    # A table has a column only for an axis that varies in its own study.
    axes_of_both = set.intersection(*(set(point.setup.axes) for point in points)) - _NOT_OF_THE_SERIES

    def series_on_device_model(point: Point) -> Hashable:
        return point.line

    def series(point: Point) -> Hashable:
        return point.setup.series

    def settings(point: Point) -> Hashable:
        return frozenset((name, point.setup.axes[name]) for name in axes_of_both)

    def settings_and_recipe(point: Point) -> Hashable:
        return settings(point), point.setup.recipe

    def work_alone(point: Point) -> Hashable:
        return None

    # The recipe is tried and then left out, since it may be an axis, or tuning may have chosen another in each study.
    return [series_on_device_model, series, settings_and_recipe, settings, work_alone]


def _by_identity(results: list[_Result], identity: Callable[[Point], Hashable]) -> dict[Hashable, list[_Result]]:
    return by_key(results, lambda result: identity(result.point))


def _is_one_measurement(results: list[_Result]) -> bool:
    """Series that share their cells have the same figure, so it does not matter which of them is taken."""
    return len({result.measurement for result in results}) == 1


def _compared(a: _Result | None, b: _Result | None, allowed: float) -> Compared:
    """`allowed` is the slowdown to let pass, as a logarithm."""
    either = a or b
    assert either is not None
    pair = Compared(
        setup=either.point.setup,
        figure=either.figure,
        a=a.estimate.value if a else NAN,
        b=b.estimate.value if b else NAN,
        contrast=Contrast.ONLY_IN_A if a else Contrast.ONLY_IN_B,
    )
    if a is None or b is None:
        return pair
    if not b.estimate.is_known:
        return replace(
            pair, contrast=Contrast.LOST_IN_B if a.estimate.is_known else Contrast.LOST_IN_BOTH, fault=b.fault
        )
    if not a.estimate.is_known:
        return replace(pair, contrast=Contrast.LOST_IN_A, fault=a.fault)
    speed_ratio = ratio(b.estimate, a.estimate) if either.figure is Figure.SPEED else ratio(a.estimate, b.estimate)
    if a.point.unreliable or b.point.unreliable:
        contrast = Contrast.UNRELIABLE
    elif not speed_ratio.has_interval:
        contrast = Contrast.NO_INTERVAL
    elif math.log(speed_ratio.high) < -allowed - _ROUNDING:
        contrast = Contrast.PERHAPS_SLOWER
    else:
        contrast = Contrast.WITHIN_NOISE
    return replace(pair, contrast=contrast, ratio=speed_ratio)
