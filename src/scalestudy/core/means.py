"""The mean that tuning and the analysis both take of what runs needed to reach a target."""

import math
from collections.abc import Sequence
from statistics import geometric_mean


def mean_to_target(values: Sequence[float]) -> float:
    """Geometric, and rounded so that equal runs tie. NaN unless all arrived: a mean of some would flatter them."""
    return float(f"{geometric_mean(values):.12g}") if values and all(value > 0 for value in values) else math.nan
