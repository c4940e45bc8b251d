"""The two things that a worker does with an engine: train a cell, and score its weights."""

import math
import platform
import resource
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scalestudy.core.cell import SYNTHETIC, Cell
from scalestudy.core.errors import StudyError
from scalestudy.core.files import replacing
from scalestudy.store.attempts import Attempt, in_brief
from scalestudy.store.checkpoint import Checkpoint
from scalestudy.store.live import Heartbeat
from scalestudy.store.trace import Progress, StepLog, write_trace
from scalestudy.tasks.images.packed import Split
from scalestudy.tasks.images.scoring import figures, score
from scalestudy.tasks.images.staging import stage
from scalestudy.training import summary
from scalestudy.training.checkpoints import Checkpoints
from scalestudy.training.feed import open_feed
from scalestudy.training.host import describe_host
from scalestudy.training.interfaces import Engine, Replica, Sync
from scalestudy.training.loop import Loop
from scalestudy.training.noise import NoiseProbe
from scalestudy.training.schedule import Schedule
from scalestudy.training.transport import describe_traffic, transport


@dataclass(frozen=True)
class Task:
    """What a worker is told beside its cell."""

    attempt: Attempt
    data: Path | None
    stage: str | None
    numbers: list[int]  # Which of its node's devices it drives.
    checkpoint_seconds: float
    started: float  # On the monotonic clock.
    sync_file: Path | None


def train(cell: Cell, engine: Engine, task: Task) -> bool:
    """Write the attempt's trace, and a convergence cell's weights. Return False if it stopped at a checkpoint."""
    world, attempt = engine.world, task.attempt
    heartbeat = Heartbeat()
    heartbeat.start_posting(attempt.live, world.rank)
    copies = stage(task.data, task.stage, heartbeat.beat) if task.data and task.stage else None
    split = None if cell.dataset_digest == SYNTHETIC else _open_split(cell, task.data, "train", copies)
    schedule = Schedule(cell, len(split) if split else 0)
    heartbeat.expect(schedule.steps)
    validation = _open_split(cell, task.data, "val", copies) if schedule.validations else None
    replica = engine.open_replica(cell.device, task.numbers)
    sync, progress, log, earlier = _restore(engine, replica, schedule, task)
    first_step = progress.steps
    feed = open_feed(schedule, world.rank, split, replica, heartbeat.beat)
    replica.drain()
    world.gather(None)
    startup_seconds = time.monotonic() - task.started

    def parts() -> list[dict[str, Any]]:
        workers = world.gather(_describe_worker(engine, replica, task.numbers))
        sent_bytes = max(world.gather(float(log.sent_bytes[first_step : progress.steps].sum())))
        part = {"attempt": attempt.folder.name, "first_step": first_step, "startup_seconds": startup_seconds}
        return [*earlier, part | {"workers": workers, "transport": transport(workers, sent_bytes, cell.has_servers)}]

    checkpoints = (
        Checkpoints(cell.name, attempt, task.checkpoint_seconds, world, replica, sync, parts) if validation else None
    )
    probe = NoiseProbe(cell, world, replica, split, heartbeat.beat) if split else None
    if not Loop(schedule, world, replica, sync, feed, validation, heartbeat, checkpoints, probe).run(progress, log):
        return False

    if cell.simulated_devices:
        summary.forget_times(progress, log)
    logs = world.gather(log.first(progress.steps))
    *earlier, last = parts()
    if schedule.validations and not progress.diverged:
        with sync.merged():
            if world.rank == 0:
                with replacing(attempt.weights) as scratch:
                    arrays: dict[str, Any] = replica.weights() | replica.statistics()
                    np.savez(scratch, **arrays)
    if world.rank == 0:
        result = summary.result(cell, progress, logs, last["workers"]) | last | {"resumed_from": earlier}
        write_trace(attempt.trace, progress, logs, [schedule.lr(step) for step in range(progress.steps)], result)
        print(in_brief(result))
    return True


def _restore(
    engine: Engine, replica: Replica, schedule: Schedule, task: Task
) -> tuple[Sync, Progress, StepLog, list[dict[str, Any]]]:
    """Open the sync where the cell's checkpoint left off, or at the start if there is none."""
    rank, attempt = engine.world.rank, task.attempt
    if not engine.world.gather(attempt.checkpoint.exists())[0]:  # One answer for all, whatever each node has cached.
        return engine.open_sync(schedule, 0, {}, task.sync_file), Progress(), StepLog.empty(schedule.steps), []
    saved = Checkpoint.read(attempt.checkpoint)
    if saved.cell != schedule.cell.name:
        raise StudyError(f"{attempt.checkpoint} belongs to {saved.cell}; delete it, or use another folder")
    if len(set(engine.world.gather(saved.progress.steps))) > 1:
        raise StudyError(f"the nodes see different versions of {attempt.checkpoint}; run the cell again")
    weights, state = saved.of_worker(attempt.checkpoint, rank)
    replica.load(weights | saved.statistics[rank])
    sync = engine.open_sync(schedule, saved.progress.steps, state, task.sync_file)
    return sync, saved.progress, saved.logs[rank].widened(schedule.steps), saved.parts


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


def _open_split(cell: Cell, data: Path | None, name: str, copies: dict[str, Path] | None = None) -> Split:
    if data is None:
        raise StudyError("the cell trains on real data; give the folder of its packed dataset with --data")
    return Split(data, name, cell.dataset_digest, copies)


def _describe_worker(engine: Engine, replica: Replica, numbers: list[int]) -> dict[str, Any]:
    description: dict[str, Any] = describe_host() | describe_traffic() | replica.describe() | {"devices": numbers}
    description["versions"] |= engine.versions | {"python": platform.python_version(), "numpy": np.__version__}
    return description | {"peak_host_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}
