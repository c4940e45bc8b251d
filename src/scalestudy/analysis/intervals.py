"""95% intervals from independent runs. Each is NaN where a side has fewer than two."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.special import stdtrit

from scalestudy.results.estimate import NAN, NO_ESTIMATE, Estimate

_UPPER = 0.975


class Summary(NamedTuple):
    """Independent runs, as measured here or as a paper gives them."""

    mean: float
    deviation: float
    repeats: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Summary":
        return cls(fmean(values) if values else NAN, stdev(values) if len(values) > 1 else NAN, len(values))

    @classmethod
    def pooled(cls, summaries: Sequence["Summary"]) -> "Summary":
        """The summary of all the runs behind several summaries, each of which may be of one run."""
        if all(summary.repeats == 1 for summary in summaries):
            return cls.of([summary.mean for summary in summaries])
        repeats = sum(summary.repeats for summary in summaries)
        mean = fmean([summary.mean for summary in summaries], [summary.repeats for summary in summaries])
        between = sum(summary.repeats * (summary.mean - mean) ** 2 for summary in summaries)
        within = sum((summary.repeats - 1) * summary.deviation**2 for summary in summaries if summary.repeats > 1)
        return cls(mean, math.sqrt((between + within) / (repeats - 1)), repeats)

    @property
    def error(self) -> "StandardError":
        """The standard error of the mean."""
        if self.repeats < 2:
            return StandardError(NAN, NAN)
        return StandardError(self.deviation / math.sqrt(self.repeats), self.repeats - 1)


class StandardError(NamedTuple):
    size: float
    freedom: float

    @property
    def margin(self) -> float:
        """Half the width of Student's interval."""
        return t_value(self.freedom) * self.size

    def combined(self, other: "StandardError") -> "StandardError":
        """The error of the difference of two independent figures, with Welch's degrees of freedom."""
        variance = self.size**2 + other.size**2
        spread = self.size**4 / self.freedom + other.size**4 / other.freedom
        return StandardError(math.sqrt(variance), variance**2 / spread if spread else 1)


def t_value(freedom: float) -> float:
    return float(stdtrit(freedom, _UPPER))


def difference(first: Summary, second: Summary) -> Estimate:
    """The mean of the first less that of the second, with Welch's interval."""
    centre, margin = first.mean - second.mean, first.error.combined(second.error).margin
    return Estimate(centre, centre - margin, centre + margin)


def around_level(level: float, values: Sequence[float]) -> Estimate:
    """A positive figure, with an interval from the spread of the logarithms of its runs."""
    if math.isnan(level):
        return NO_ESTIMATE
    return _widened(level, Summary.of([math.log(value) for value in values]).error)


def ratio(top: Estimate, bottom: Estimate) -> Estimate:
    """The ratio of two independent figures. With three repeats, a percentile bootstrap would cover only 81%."""
    return _widened(top.value / bottom.value, _log_error(top).combined(_log_error(bottom)))


def over_itself(figure: Estimate) -> Estimate:
    """The speedup of a baseline, which is exact."""
    if not figure.is_known:
        return NO_ESTIMATE
    return Estimate(1.0, 1.0, 1.0, 0.0, figure.freedom) if figure.has_interval else Estimate(1.0)


def _log_error(figure: Estimate) -> StandardError:
    return StandardError(figure.log_error, figure.freedom)


def _widened(centre: float, log_error: StandardError) -> Estimate:
    margin = log_error.margin
    return Estimate(centre, centre * math.exp(-margin), centre * math.exp(margin), *log_error)
