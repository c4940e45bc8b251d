"""From the repeats of two points to their speeds, their times to a target, and the speedups between them."""

import itertools
import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, harmonic_mean, linear_regression, median, stdev
from typing import NamedTuple

from scalestudy.core.means import mean_to_target
from scalestudy.stats.estimate import NAN, NO_ESTIMATE, Estimate
from scalestudy.stats.intervals import StandardError, Summary, around_level, log_error_of, ratio, with_error

MISSED = math.inf  # What a run needed to reach a target that it never reached.
_LEAST_PAIRS = 3  # Two pairs leave one degree of freedom, which costs more than a drift does.
MEDIAN_ERROR = math.sqrt(math.pi / 2)  # The standard error of a median, over that of a mean.


class Repeat(NamedTuple):
    """One run's speed; or the seconds, samples or steps until a validation first met the target."""

    value: float
    seed: int | None = None
    started: float = NAN  # In seconds since 1970.
    before: float = NAN  # On the way to a target: the same figure at the last validation that fell short of it.


def mean_speed(repeats: Sequence[Repeat]) -> Estimate:
    """Each run does equal work, so the harmonic mean is all the samples over all the time."""
    speeds = [repeat.value for repeat in repeats]
    return around_level(harmonic_mean(speeds) if speeds else NAN, speeds)


def speedup(point: Sequence[Repeat], baseline: Sequence[Repeat]) -> Estimate:
    return ratio(mean_speed(point), mean_speed(baseline), paired_error(point, baseline))


def to_target(repeats: Sequence[Repeat]) -> Estimate:
    """What a typical run needs: the geometric mean; or the median, if some runs missed. Unknown unless most arrived.

    A run arrived somewhere between two validations, so the interval reaches back to the earlier one.
    """
    arrived = sorted((repeat for repeat in repeats if repeat.value != MISSED), key=lambda repeat: repeat.value)
    if 2 * len(arrived) <= len(repeats) or not all(repeat.value > 0 for repeat in arrived):
        return NO_ESTIMATE
    values = [repeat.value for repeat in arrived]
    if len(arrived) == len(repeats):
        level = around_level(mean_to_target(values), values)
        centre, log_error = level.value, log_error_of(level)
    else:
        centre = math.exp(median(math.log(repeat.value) for repeat in repeats))
        log_error = _error_of_median([math.log(value) for value in values], len(repeats))
    return with_error(centre, log_error, log_below=fmean(map(_log_bracket, arrived)))


def speedup_to_target(point: Sequence[Repeat], baseline: Sequence[Repeat]) -> Estimate:
    return ratio(to_target(baseline), to_target(point), paired_error(point, baseline))


def _log_bracket(repeat: Repeat) -> float:
    if math.isnan(repeat.before):
        return 0.0
    return math.log(repeat.value / repeat.before) if repeat.before > 0 else math.inf


def _error_of_median(earliest_logs: list[float], runs: int) -> StandardError:
    """Those that arrived are the earliest of all runs, so their own spread is too small.

    The spread of all is the slope of their times against the places that the earliest have in a normal sample.
    """
    places = [NormalDist().inv_cdf((rank - 0.375) / (runs + 0.25)) for rank in range(1, len(earliest_logs) + 1)]
    deviation = max(linear_regression(places, earliest_logs).slope, stdev(earliest_logs))
    return StandardError(MEDIAN_ERROR * deviation / math.sqrt(runs), len(earliest_logs) - 1)


def paired_error(first: Sequence[Repeat], second: Sequence[Repeat]) -> StandardError | None:
    """The error of the logarithm of two points' ratio, if their repeats ran in turn. A drift then slows both alike."""
    by_seed = {repeat.seed: repeat for repeat in second}
    if len(by_seed) < _LEAST_PAIRS or len(first) != len(second) or {repeat.seed for repeat in first} != by_seed.keys():
        return None
    pairs = [(repeat, by_seed[repeat.seed]) for repeat in first]
    if any(math.isnan(repeat.started) or not 0 < repeat.value < MISSED for repeat in (*first, *second)):
        return None
    rounds = sorted(sorted(repeat.started for repeat in pair) for pair in pairs)
    if any(earlier[-1] >= later[0] for earlier, later in itertools.pairwise(rounds)):
        return None
    return Summary.of([math.log(mine.value / other.value) for mine, other in pairs]).error
