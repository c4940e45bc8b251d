"""The two things that a worker does with an engine: train a cell, and score its weights."""

import math
import platform
import resource
import time
from pathlib import Path
from typing import Any

import numpy as np

from scalestudy.cell import SYNTHETIC, Cell
from scalestudy.data.packed import Split
from scalestudy.errors import StudyError
from scalestudy.files import replacing
from scalestudy.store.attempts import Attempt
from scalestudy.store.live import Heartbeat
from scalestudy.store.trace import StepLog, write_trace
from scalestudy.training.feed import open_feed
from scalestudy.training.host import describe_host
from scalestudy.training.interfaces import Engine, Replica
from scalestudy.training.loop import Loop, Progress
from scalestudy.training.schedule import Schedule
from scalestudy.training.scoring import figures, score


def train(cell: Cell, engine: Engine, numbers: list[int], data: Path | None, attempt: Attempt, started: float) -> None:
    """Write the attempt's trace and, for a convergence cell, its weights. `started` is on the monotonic clock."""
    world = engine.world
    split = None if cell.dataset_digest == SYNTHETIC else _open_split(cell, data, "train")
    schedule = Schedule(cell, len(split) if split else 0)
    validation = _open_split(cell, data, "val") if schedule.validations else None
    replica = engine.open_replica(cell.device, numbers)
    sync = engine.open_sync(schedule)
    feed = open_feed(cell, world.rank, split, replica)
    heartbeat = Heartbeat(attempt.live, f"rank-{world.rank}", schedule.steps)
    replica.drain()
    world.gather(None)
    startup_seconds = time.monotonic() - started

    progress, log = Loop(schedule, world, replica, sync, feed, validation, heartbeat).run()

    logs = world.gather(log)
    workers = world.gather(_describe_worker(engine, replica))
    if world.rank == 0:
        if schedule.validations and not progress.diverged:
            with replacing(attempt.weights) as scratch:
                arrays: dict[str, Any] = replica.weights() | replica.statistics()
                np.savez(scratch, **arrays)
        result = _result(schedule, progress, logs) | {"startup_seconds": startup_seconds, "workers": workers}
        rates = [schedule.lr(step) for step in range(progress.steps)]
        write_trace(attempt.trace, logs, rates, schedule.untimed_steps, progress.curve, result)


def evaluate(cell: Cell, engine: Engine, data: Path | None, attempt: Attempt) -> None:
    start = time.monotonic()
    split = _open_split(cell, data, "test")
    replica = engine.open_replica(cell.device, [0])
    with np.load(attempt.weights) as file:
        arrays = dict(file)
    if missing := (replica.weights() | replica.statistics()).keys() - arrays.keys():
        raise StudyError(f"{attempt.weights} lacks {min(missing)} of {cell.model}; rerun the cell")
    replica.load(arrays)
    scores = figures(score(replica, split, range(len(split)), cell, lambda: None))
    values = {f"test_{name}": value if math.isfinite(value) else None for name, value in scores.items()}
    attempt.record("evaluation", values | {"evaluation_seconds": time.monotonic() - start})


def _open_split(cell: Cell, data: Path | None, name: str) -> Split:
    if data is None:
        raise StudyError("the cell trains on real data; give the folder of its packed dataset with --data")
    return Split(data, name, cell.dataset_digest)


def _describe_worker(engine: Engine, replica: Replica) -> dict[str, Any]:
    description = describe_host() | replica.describe()
    description["versions"] |= engine.versions | {"python": platform.python_version(), "numpy": np.__version__}
    return description | {"peak_host_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}


def _result(schedule: Schedule, progress: Progress, logs: list[StepLog]) -> dict[str, Any]:
    result = {
        "steps": progress.steps,
        "train_seconds": progress.train_seconds,
        "validation_seconds": progress.validation_seconds,
    }
    if progress.diverged:  # No speed: arithmetic on NaN does not take the usual time.
        return result | {"status": "diverged", "reason": f"the loss was not finite by step {progress.steps}"}
    timed = slice(schedule.untimed_steps, None)
    sync_seconds = float(np.mean([log.sync_seconds[timed] for log in logs]))
    return result | {
        "status": "done",
        "samples_per_second": progress.timed_steps * schedule.cell.global_batch / progress.timed_seconds,
        "step_seconds": progress.timed_seconds / progress.timed_steps,
        "input_seconds": float(np.mean([log.input_seconds[timed] for log in logs])),
        "sync_seconds": None if math.isnan(sync_seconds) else sync_seconds,
    }
