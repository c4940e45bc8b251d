"""A figure with its interval, and a speed with its unit."""

import math
from dataclasses import dataclass
from typing import NamedTuple

NAN = math.nan


@dataclass(frozen=True, slots=True)
class Estimate:
    """A figure with its interval, or a prediction with its range. Whatever is not known is NaN."""

    value: float = NAN
    low: float = NAN
    high: float = NAN
    # A measured, positive figure keeps the standard error of its logarithm, and that error's degrees of freedom.
    log_error: float = NAN
    freedom: float = NAN

    @property
    def is_known(self) -> bool:
        return not math.isnan(self.value)

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)

    def times(self, factor: float) -> "Estimate":
        """The same estimate in another scale. The factor is positive, and exact."""
        return Estimate(self.value * factor, self.low * factor, self.high * factor, self.log_error, self.freedom)


NO_ESTIMATE = Estimate()


class Unit(NamedTuple):
    """What a speed counts."""

    name: str
    per_sample: int | None  # How many of them make one sample. A program that prints tokens need not say.

    def __str__(self) -> str:
        return self.name

    def count_in(self, samples: float) -> float:
        """How many units those samples hold. NaN if that is not known."""
        return samples * self.per_sample if self.per_sample else NAN


SAMPLES = Unit("samples", 1)


def unit_named(name: str, tokens_per_sample: int | None = None) -> Unit:
    return SAMPLES if name == SAMPLES.name else Unit(name, tokens_per_sample or None)


@dataclass(frozen=True, slots=True)
class Speed:
    """The speed of all the devices together. A time follows from it only through its unit."""

    per_second: Estimate
    unit: Unit

    @property
    def is_known(self) -> bool:
        return self.per_second.is_known

    def seconds_for(self, samples: float) -> float:
        return self.unit.count_in(samples) / self.per_second.value
