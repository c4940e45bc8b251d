"""The mean that tuning and the analysis both take of what runs needed to reach a target."""

import math
from collections.abc import Sequence
from statistics import geometric_mean


def mean_to_target(values: Sequence[float]) -> float:
    """The geometric mean, rounded so that equal runs tie.

    It is NaN unless every run reached the target, since a mean of only those that did would flatter them.
    """
    return float(f"{geometric_mean(values):.12g}") if values and all(value > 0 for value in values) else math.nan
