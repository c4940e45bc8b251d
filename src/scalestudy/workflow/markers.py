"""Where the files that Snakemake goes by disagree with what is stored, after a kill, a copy or a failed rerun."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from scalestudy.launch.environments import Environment
from scalestudy.launch.job import is_packed
from scalestudy.plan.state import Plan
from scalestudy.tasks.interfaces import PACKED_DESCRIPTION


@dataclass(frozen=True)
class Corrections:
    stale: tuple[Path, ...]  # Markers that vouch for work that is yet to be done.
    to_restore: tuple[Path, ...]  # Markers of finished cells that are missing, or older than their input.

    def write(self) -> None:
        for marker in self.stale:
            marker.unlink(missing_ok=True)
        for marker in self.to_restore:
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()


def of_cells(plan: Plan, names: Iterable[str]) -> Corrections:
    stale, to_restore = [], []
    to_evaluate = set(plan.to_evaluate)
    for name in names:
        stored = plan.stored[name]
        if stored.needs_training and stored.done_marker.exists():
            stale.append(stored.done_marker)
        lacks_done_marker = not stored.needs_training and not stored.done_marker.exists()
        if lacks_done_marker:
            to_restore.append(stored.done_marker)
        if name in to_evaluate:
            if stored.evaluated_marker.exists():
                stale.append(stored.evaluated_marker)
        elif name in plan.scored and (lacks_done_marker or not _follows(stored.evaluated_marker, stored.done_marker)):
            to_restore.append(stored.evaluated_marker)
    return Corrections(tuple(stale), tuple(to_restore))


def of_study(plan: Plan) -> Corrections:
    """The corrections for the study's cells, choices, packed data and environments."""
    store, cells = plan.store, of_cells(plan, plan.cells)
    stale = list(cells.stale)
    stale += store.tuning_markers.glob("*")  # They hold for one run, since a trial may be run again.
    for dataset in plan.sources.values():
        description = store.packed_folder(dataset.name) / PACKED_DESCRIPTION
        if description.exists() and not is_packed(dataset, store):
            stale.append(description)
    # The missing marker of an environment that is ready is not restored. Its job finds nothing to build.
    for environment in {Environment.of(entry.cell) for entry in plan.cells.values()}:
        if environment and store.environment_marker(environment.name).exists() and not environment.ready:
            stale.append(store.environment_marker(environment.name))
    return Corrections(tuple(stale), cells.to_restore)


def _follows(marker: Path, its_input: Path) -> bool:
    return marker.exists() and marker.stat().st_mtime >= its_input.stat().st_mtime
