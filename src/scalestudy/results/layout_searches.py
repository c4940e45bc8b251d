"""The way in for `layout: auto`: what each search measured, and what won."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scalestudy.core.keys import LayoutChoice, SeriesKey
from scalestudy.plan.layout_trials import Trial
from scalestudy.plan.layouts import FamilySearch, PointSearch
from scalestudy.plan.state import Plan
from scalestudy.stats.estimate import Estimate
from scalestudy.study.matrix import repeats_of


class TriedLayout(NamedTuple):
    layout: LayoutChoice
    cell: str
    # What was predicted before it ran. Nothing was of a probe, or of a layout that was picked as the safest.
    predicted_tokens_per_second: Estimate
    predicted_memory_gib: Estimate
    gaps: Sequence[str]
    was_probe: bool
    repeats: Sequence[str] = ()  # The fresh cells of the winner, and of the runner-up.


@dataclass(frozen=True, kw_only=True)
class BestLayout:
    """The search at one device count and global batch."""

    family: SeriesKey
    devices: int
    global_batch: int
    possible_layouts: int
    memory_limit_bytes: int  # Of each CPU device. 0 for GPUs.
    probes: Sequence[TriedLayout]  # Those of its family.
    awaited: Sequence[str]  # The cells without a result that hold it up. Empty once it is complete.
    timed: Sequence[TriedLayout]  # From the winner down. Empty until it is complete.
    others: Sequence[TriedLayout]  # The rest of its trials.

    @property
    def winner(self) -> TriedLayout | None:
        return self.timed[0] if self.timed else None

    @property
    def trials(self) -> list[TriedLayout]:
        return [*self.timed, *self.others]

    @property
    def gaps(self) -> list[str]:
        """What its predictions could not know."""
        return list(dict.fromkeys(gap for tried in self.trials for gap in tried.gaps))


def read_best_layouts(plan: Plan) -> list[BestLayout]:
    return [_best_layout(plan, family, search) for family in plan.layouts.families for search in family.searches]


def _best_layout(plan: Plan, family: FamilySearch, search: PointSearch) -> BestLayout:
    point = search.points[0]
    timed = [_tried(trial) for trial in search.ranking]
    for place, tried in enumerate(timed[:2]):
        repeats = repeats_of(point.experiment, point.repeat(tried.layout))
        timed[place] = tried._replace(repeats=[entry.cell.name for entry in repeats])
    deciding = [trial.entry.cell for trial in search.trials] or family.awaited
    return BestLayout(
        family=point.entry.family,
        devices=point.devices,
        global_batch=point.global_batch,
        possible_layouts=len(point.choices),
        memory_limit_bytes=point.memory_limit_bytes,
        probes=[_tried(trial) for trial in family.probes],
        awaited=[cell.name for cell in deciding if not plan.stored[cell.name].result],
        timed=timed,
        others=[_tried(trial) for trial in search.trials if trial not in search.ranking],
    )


def _tried(trial: Trial) -> TriedLayout:
    pick = trial.pick
    speed, memory = (Estimate(*figures or ()) for figures in (pick.tokens_per_second, pick.memory_gib))
    return TriedLayout(pick.layout, trial.entry.cell.name, speed, memory, pick.gaps, pick.was_probe)
