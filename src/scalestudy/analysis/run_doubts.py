"""What the runs of one set-up, taken together, say against its figures."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from statistics import geometric_mean, stdev

from scalestudy.core.grouping import known
from scalestudy.core.keys import Role
from scalestudy.core.words import counted
from scalestudy.results.doubts import OF_SICK_NODES, Doubt, DoubtKind, has_kind
from scalestudy.results.run import Run, Status
from scalestudy.results.setup import Scaling, Setup

WIDE_SPREAD = 0.12  # The deviation of the logarithms of the speeds. A quiet machine has under 0.05.
_HARMLESS_OVERLAP = 0.95  # Runs that overlapped with others are not doubted at this share of the speed of one alone.
_OVERLAPS = (DoubtKind.SHARED_NODE, DoubtKind.SHARED_FABRIC)
_DOUBT_OF_STATUS = {
    Status.DIVERGED: DoubtKind.DIVERGED,
    Status.OUT_OF_MEMORY: DoubtKind.OUT_OF_MEMORY,
    Status.FAILED: DoubtKind.FAILED,
}


def located(setup: Setup) -> str:
    """Words that say which point a doubt is of. It may be shown beside another, such as one that has it as baseline."""
    words = f"on {counted(setup.devices, 'device')}"
    if setup.global_batch and (setup.scaling is Scaling.FIXED or not (setup.listed or setup.is_time_twin)):
        words += f" at a batch of {setup.global_batch:,}"
    return words


def lost_runs(planned: Sequence[Run]) -> Iterator[Doubt]:
    """The runs that are left may be the lucky ones."""
    setup = planned[0].setup
    for status, count in Counter(run.status for run in planned if run.status is not Status.DONE).items():
        text = f"{located(setup)}, {count} of {len(planned)} {status.words}"
        yield Doubt(_DOUBT_OF_STATUS.get(status, DoubtKind.UNFINISHED), text, found_at=setup)
    if planned[0].role == Role.WAITING:
        yield Doubt(DoubtKind.UNFINISHED, f"{located(setup)}, its trials have not finished", found_at=setup)


def timing_doubts(runs: Sequence[Run], other_hosts: Set[str] = frozenset()) -> Iterator[Doubt]:
    """`other_hosts` are those that the runs might as well have had."""
    if runs:
        yield from _of_single_runs(runs)
        yield from _of_spread(runs)
        yield from _of_placement(runs, other_hosts)


def revision_doubts(runs: Sequence[Run]) -> Iterator[Doubt]:
    """A doubt if the times of these runs are to be compared, and some ran on slower code than others."""
    newest = max((revision for run in runs for revision in run.place.speed_revisions), default=0)
    if older := [run for run in runs if min(run.place.speed_revisions, default=newest) < newest]:
        setup = older[0].setup
        text = f"{located(setup)}, cells ran on an earlier scalestudy, whose steps were slower"
        cells = tuple(dict.fromkeys(run.cell for run in older))
        yield Doubt(DoubtKind.MIXED_REVISIONS, text, found_at=setup, cells=cells)


def _speed(run: Run) -> float:
    """A network cell's speed is that of its bytes."""
    return run.timings.bytes_per_second if math.isnan(run.per_second) else run.per_second


def _of_single_runs(runs: Sequence[Run]) -> Iterator[Doubt]:
    """One doubt for each kind that any run has, in the words of the first."""
    setup = runs[0].setup
    first_of_kind = {doubt.kind: doubt for run in reversed(runs) for doubt in run.doubts}
    for kind, first in first_of_kind.items():
        doubted = [run for run in runs if has_kind(run.doubts, kind)]
        if kind in _OVERLAPS and _ran_as_fast_as_alone(doubted, runs):
            continue
        which = "" if len(doubted) == len(runs) else f" in {len(doubted)} of {len(runs)} runs"
        shortest = min(known(run.timings.timed_seconds for run in doubted), default=math.nan)
        wanted = first.wanted
        if kind is DoubtKind.SHORT_WINDOW:
            wanted = (("timed_seconds", shortest),)
        elif kind in OF_SICK_NODES:  # Each run may have had others.
            wanted = tuple(
                pair for run in doubted for doubt in run.doubts if doubt.kind is kind for pair in doubt.wanted
            )
        yield Doubt(
            kind,
            f"{located(setup)}{which}, {first.text}",
            settled_by=first.settled_by,
            found_at=setup,
            wanted=wanted,
            cells=tuple(run.cell for run in doubted),
        )


def _ran_as_fast_as_alone(overlapped: Sequence[Run], runs: Sequence[Run]) -> bool:
    alone = known(_speed(run) for run in runs if not (run.place.shared_node or run.place.shared_fabric))
    together = known(map(_speed, overlapped))
    return bool(alone and together) and geometric_mean(together) > _HARMLESS_OVERLAP * geometric_mean(alone)


def _of_spread(runs: Sequence[Run]) -> Iterator[Doubt]:
    speeds, setup = known(map(_speed, runs)), runs[0].setup
    if len(speeds) > 1 and stdev(map(math.log, speeds)) > WIDE_SPREAD:
        text = f"{located(setup)}, the fastest run was {max(speeds) / min(speeds):.2g} times as fast as the slowest"
        # All are to run again. To replace only the slow ones would be to pick the result.
        yield Doubt(DoubtKind.WIDE_SPREAD, text, found_at=setup, cells=tuple(run.cell for run in runs if run.cell))


def _of_placement(runs: Sequence[Run], other_hosts: Set[str]) -> Iterator[Doubt]:
    placements, setup = {frozenset(run.place.host_names) for run in runs}, runs[0].setup
    hosts = sorted(runs[0].place.host_names)
    if len(runs) > 1 and len(placements) == 1 and hosts and other_hosts - set(hosts):
        where = hosts[0] if len(hosts) == 1 else f"the same {len(hosts)} nodes"
        text = f"{located(setup)}, every run was on {where}, so the interval leaves out how nodes differ"
        yield Doubt(DoubtKind.ONE_PLACEMENT, text, found_at=setup, wanted=(("exclude", hosts[0]),))
