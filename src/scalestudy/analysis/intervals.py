"""95% intervals from independent cells. Each is NaN where a side has fewer than two."""

import math
from collections.abc import Sequence
from statistics import fmean, variance

from scipy.special import stdtrit

NAN = math.nan
_UPPER = 0.975


def mean_margin(values: Sequence[float]) -> float:
    """Half the width of Student's interval for a mean."""
    if len(values) < 2:
        return NAN
    return float(stdtrit(len(values) - 1, _UPPER)) * math.sqrt(variance(values) / len(values))


def difference_margin(first: Sequence[float], second: Sequence[float]) -> float:
    """Half the width of Welch's interval for the difference of two means."""
    if min(len(first), len(second)) < 2:
        return NAN
    shares = [variance(values) / len(values) for values in (first, second)]
    if sum(shares) == 0:
        return 0.0
    freedom = sum(shares) ** 2 / (shares[0] ** 2 / (len(first) - 1) + shares[1] ** 2 / (len(second) - 1))
    return float(stdtrit(freedom, _UPPER)) * math.sqrt(sum(shares))


def difference(first: Sequence[float], second: Sequence[float]) -> tuple[float, float, float]:
    """The mean of the first less that of the second, with its low and high."""
    centre = fmean(first) - fmean(second) if first and second else NAN
    margin = difference_margin(first, second)
    return centre, centre - margin, centre + margin


def around_level(level: float, values: Sequence[float]) -> tuple[float, float, float]:
    """A positive figure with its low and high, from the spread of the logarithms of its cells."""
    return _widened(level, mean_margin(_logs(values)))


def around_ratio(ratio: float, top: Sequence[float], bottom: Sequence[float]) -> tuple[float, float, float]:
    """The same for a ratio of two points. With three repeats, a percentile bootstrap would cover only 81%."""
    return _widened(ratio, difference_margin(_logs(top), _logs(bottom)))


def exactly_one(values: Sequence[float]) -> tuple[float, float, float]:
    """A baseline over itself."""
    return _widened(1.0 if values else NAN, 0.0 if len(values) > 1 else NAN)


def with_bounds(name: str, figures: Sequence[float]) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), figures, strict=True))


def _logs(values: Sequence[float]) -> list[float]:
    return [math.log(value) for value in values]


def _widened(centre: float, log_margin: float) -> tuple[float, float, float]:
    return centre, centre * math.exp(-log_margin), centre * math.exp(log_margin)
