"""A model's number of devices, with what it was chosen by and what it was chosen over."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from scalestudy.analysis.budget import BudgetRow
from scalestudy.analysis.choice.counts import Count
from scalestudy.analysis.recommendation import is_clearly_less
from scalestudy.results.doubts import Doubt
from scalestudy.stats.estimate import Estimate


class Grounds(Enum):
    GOAL = auto()
    TARGET = auto()
    SPEED = auto()


class Drawback(Enum):
    """Why a larger count was passed over."""

    MISSES_TARGET = auto()
    NO_FIGURE = auto()
    INEFFICIENT = auto()
    NOT_CLEARLY_EFFICIENT = auto()  # More repeats may show that it is.
    NO_SOONER = auto()  # It is efficient in training, but start-up and validation take the gain.
    LEARNS_WORSE = auto()
    NO_FASTER = auto()
    UNBELIEVABLE = auto()


class PassedOver(NamedTuple):
    at: Count
    drawback: Drawback


@dataclass(frozen=True, kw_only=True)
class Choice:
    grounds: Grounds
    chosen: Count
    counts: Sequence[Count]  # Those of one series, in every scenario. `chosen` may be of another.
    passed_over: Sequence[PassedOver]  # The measured ones of those above the chosen count, as far as was asked.
    rivals: Sequence[Count]  # The model's other series at the chosen or the next larger count, the fastest first.
    doubts: tuple[Doubt, ...]  # Those of the chosen count, and of the larger ones.
    budget_row: BudgetRow | None = None

    @property
    def measured(self) -> list[Count]:
        return [count for count in self.counts if not count.is_predicted]

    @property
    def has_alternatives(self) -> bool:
        return len({count.devices for count in (self.chosen, *self.measured)}) > 1

    @property
    def tied_rivals(self) -> list[Count]:
        """Those that the chosen count is not clearly faster than. The best of many such is flattered by its luck."""
        speed = self.chosen.speed.per_second
        alike = (rival for rival in self.rivals if rival.devices == self.chosen.devices and speed.is_known)
        return [rival for rival in alike if not is_clearly_less(rival.speed.per_second, speed)]

    def gain(self, count: Count) -> Estimate:
        """The speedup that the choice goes by."""
        return count.to_target if self.grounds is Grounds.TARGET else count.speedup
