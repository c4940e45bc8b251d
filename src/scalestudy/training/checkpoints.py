"""When a convergence cell saves its state, when it stops early, and how it goes on."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.store import live
from scalestudy.store.attempts import Attempt
from scalestudy.store.checkpoint import Checkpoint, write_share
from scalestudy.store.trace import Progress, StepLog
from scalestudy.training.interfaces import Replica, Sync, World

# Workers can agree to save only at a pause, which drains the devices. At this spacing that costs nothing measurable.
PAUSE_SECONDS = 10.0


def find_checkpoint(cell: Cell, attempt: Attempt, world: World) -> Checkpoint | None:
    """The checkpoint from which all workers go on. The first worker says if there is one, as nodes cache files."""
    path = attempt.checkpoint
    if not world.gather(path.exists())[0]:
        return None
    checkpoint = Checkpoint.read(path)
    if checkpoint.cell != cell.name:
        raise StudyError(f"{path} belongs to {checkpoint.cell}; delete it, or use another folder")
    if len(set(world.gather(checkpoint.progress.steps))) > 1:
        raise StudyError(f"the nodes see different versions of {path}; run the cell again")
    return checkpoint


@dataclass
class Checkpointer:
    cell_name: str
    attempt: Attempt
    every_seconds: float
    world: World
    replica: Replica
    sync: Sync
    gather_parts: Callable[[], list[dict[str, Any]]]  # Gives `Checkpoint.parts`. All workers call it together.
    _saved_at: float = field(default_factory=time.monotonic)

    @property
    def pause_seconds(self) -> float:
        """How long the loop may train between two calls of `at_pause`."""
        return min(PAUSE_SECONDS, self.every_seconds)

    def at_pause(self, progress: Progress, log: StepLog) -> bool:
        """Save if it is time, and return whether the launcher has asked for a stop. The first worker decides."""
        is_due = time.monotonic() - self._saved_at >= self.every_seconds
        must_stop = self.world.rank == 0 and bool(live.read(self.attempt.live, live.LAUNCHER, "stop"))
        is_due, must_stop = self.world.gather((is_due, must_stop))[0]
        if is_due or must_stop:
            self._save(progress, log)
            self._saved_at = time.monotonic()
        return must_stop

    def _save(self, progress: Progress, log: StepLog) -> None:
        """The first worker saves what all have alike. Each saves what differs between them as its own share."""
        sync, path = self.sync, self.attempt.checkpoint
        has_shares = not (sync.same_weights and sync.same_state)
        if has_shares:
            weights = {} if sync.same_weights else self.replica.weights()
            state = {} if sync.same_state else sync.state()
            write_share(path, progress.steps, self.world.rank, weights, state)
        statistics = self.world.gather(self.replica.statistics())
        logs = self.world.gather(log.first(progress.steps))
        parts = self.gather_parts()
        if self.world.rank == 0:
            weights = self.replica.weights() if sync.same_weights else {}
            state = sync.state() if sync.same_state else {}
            Checkpoint(self.cell_name, progress, weights, state, statistics, logs, parts, has_shares).write(path)
