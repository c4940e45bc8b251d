"""Which cells share a job. They run one after another in it, each with its own attempt and time limit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from scalestudy.core.cell import Cell
from scalestudy.schedulers.interface import PlannedJob
from scalestudy.schedulers.requests import Request

EXPECTED_SHARE = 0.25  # A time limit is generous, so a cell is expected to take this share of it.
STARTUP_MINUTES = 1


@dataclass(frozen=True)
class Bundle:
    """What one job of the cluster is to do. All but short training cells are alone in theirs."""

    jobs: tuple[PlannedJob, ...]
    request: Request

    @property
    def rule(self) -> str:
        return self.jobs[0].rule

    @property
    def subjects(self) -> tuple[str, ...]:
        return tuple(job.subject for job in self.jobs)


def point_of(cell: Cell) -> Cell:
    """What the repeats of a point have in common."""
    return replace(cell, seed=0)


def expected_minutes(job: PlannedJob) -> float:
    limit = job.request.minutes
    return min(limit, max(EXPECTED_SHARE * limit, STARTUP_MINUTES + job.cell.seconds / 60))


def bundled(jobs: Iterable[PlannedJob], most_minutes: int) -> list[Bundle]:
    """Keeps the jobs' order. A cell joins a bundle if its whole limit is expected to be left when its turn comes."""
    groups: list[list[PlannedJob]] = []
    open_groups: dict[object, list[PlannedJob]] = {}
    for job in jobs:
        if job.rule != "train" or job.awaits_tuning or job.request.minutes > most_minutes:
            groups.append([job])
            continue
        # Repeats have jobs of their own so that they may get other nodes. Those that name their nodes would not.
        repeat = None if job.request.hosts else job.repeat
        kind = job.cell.devices, repeat, replace(job.request, minutes=0, memory_mb=0, requeues=0)
        if kind not in open_groups or not _has_room(open_groups[kind], job, most_minutes):
            open_groups[kind] = []
            groups.append(open_groups[kind])
        open_groups[kind].append(job)
    return [Bundle(tuple(group), _request_of(group, most_minutes)) for group in groups]


def _has_room(group: list[PlannedJob], job: PlannedJob, most_minutes: int) -> bool:
    # Experiments that start from different seeds can give two repeats of a point the same number.
    with_other_seeds = [other.cell for other in group if other.cell.seed != job.cell.seed]
    if not job.request.hosts and any(point_of(cell) == point_of(job.cell) for cell in with_other_seeds):
        return False
    return sum(map(expected_minutes, group)) + job.request.minutes <= most_minutes


def _request_of(group: list[PlannedJob], most_minutes: int) -> Request:
    """It is never longer than its cells' own jobs would be together, so their ceiling of cost holds."""
    if len(group) == 1:
        return group[0].request
    minutes = min(most_minutes, sum(job.request.minutes for job in group))
    return replace(group[0].request, minutes=minutes, memory_mb=max(job.request.memory_mb for job in group))
