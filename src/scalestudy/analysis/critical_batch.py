"""The batch at which doubling it stops halving the steps, by two routes (McCandlish et al. 2018)."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from scalestudy.analysis.intervals import NAN, t_value

LEAST_BATCHES = 3
_REACH = 1000  # How far beyond the measured batches it is looked for.


class Fit(NamedTuple):
    """Of samples = least_samples x (1 + batch / critical). Where the data set no bound, it is 0 or infinite."""

    critical: float = NAN
    low: float = NAN
    high: float = NAN
    least_samples: float = NAN

    def samples(self, batch: float) -> float:
        return self.least_samples * (1 + batch / self.critical)


def fit(batches: Sequence[float], samples: Sequence[float]) -> Fit:
    """Least squares on logarithms, with one figure for each batch, and a profile interval.

    The runs of one batch share their tuning, and the formula misses them alike. Counting each as independent would
    give far too narrow an interval.
    """
    if len(batches) < LEAST_BATCHES:
        return Fit()
    grid = np.geomspace(min(batches) / _REACH, max(batches) * _REACH, 20_001)
    residuals = np.log(samples) - np.log1p(np.array(batches) / grid[:, np.newaxis])
    errors = residuals.var(axis=1)
    best, freedom = int(errors.argmin()), len(batches) - 2
    inside = np.flatnonzero(errors <= errors[best] * (1 + t_value(freedom) ** 2 / freedom))
    grid[0], grid[-1] = 0, math.inf
    least = float(np.exp(residuals[best].mean())) if best else NAN
    return Fit(float(grid[best]), float(grid[inside[0]]), float(grid[inside[-1]]), least)


def noise_scale(probes: Sequence[tuple[float, float]]) -> float:
    """From measurements of one sample's gradient variance and of the true gradient's squared length.

    Each is unbiased and their ratio is not, so they are averaged first. NaN if the gradient cannot be told from noise.
    """
    if len(probes) < 2:
        return NAN
    variances, squares = zip(*probes, strict=True)
    is_clear = fmean(squares) > 2 * stdev(squares) / math.sqrt(len(squares))
    return fmean(variances) / fmean(squares) if is_clear else NAN
