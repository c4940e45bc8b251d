"""The two things that a worker does with an engine and a task: train a cell, and score its weights."""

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
from scalestudy.store.attempts import Attempt
from scalestudy.store.live import Heartbeat
from scalestudy.store.rank_trace import RankRecorder
from scalestudy.store.trace import Progress, StepLog
from scalestudy.tasks.interfaces import Split, Task
from scalestudy.training.checkpoints import Checkpointer, find_checkpoint
from scalestudy.training.data_rank import DataRank
from scalestudy.training.feed import resident_feed, split_feed
from scalestudy.training.host_description import describe_host
from scalestudy.training.interfaces import Engine, Replica, Sync
from scalestudy.training.loop import Loop
from scalestudy.training.noise import NoiseProbe
from scalestudy.training.schedule import Schedule
from scalestudy.training.transport import describe_traffic
from scalestudy.training.validator import Validator, tally_of


@dataclass(frozen=True)
class Assignment:
    """What a worker is told beside its cell."""

    attempt: Attempt
    data_folder: Path | None
    stage: str | None  # A folder on this node to copy the data to.
    device_numbers: list[int]  # Which of its node's devices it drives.
    checkpoint_seconds: float
    started: float  # When the process started, on the monotonic clock.
    sync_file: Path | None


@dataclass(frozen=True)
class _StartingPoint:
    """Where a checkpoint left off, or else step 0."""

    sync: Sync
    progress: Progress
    log: StepLog
    earlier_parts: list[dict[str, Any]]  # As in `Checkpoint.parts`.


def train(
    cell: Cell, task: Task, engine: Engine, assignment: Assignment, heartbeat: Heartbeat, recorder: RankRecorder
) -> bool:
    """Record this rank's trace, and save a convergence cell's weights. Return False if it stopped at a checkpoint."""
    world, attempt = engine.world, assignment.attempt
    data_rank = DataRank.of(cell, world.rank)
    train_split, val_split = _open_training_splits(cell, task, assignment, heartbeat)
    schedule = Schedule(cell, len(train_split) if train_split else 0)
    heartbeat.expect(schedule.steps)
    replica = engine.open_replica(cell.device, assignment.device_numbers)
    start = _starting_point(engine, replica, schedule, assignment)
    sync, progress = start.sync, start.progress
    if train_split:
        feed = split_feed(schedule, data_rank, train_split, replica, heartbeat.beat)
    else:
        feed = resident_feed(task.synthetic_batch(cell, data_rank.positions), replica)
    replica.drain()
    world.gather(None)
    startup_seconds = time.monotonic() - assignment.started

    def describe() -> dict[str, Any]:
        return _describe_worker(engine, replica, assignment.device_numbers)

    part = {"attempt": attempt.folder.name, "first_step": progress.steps, "startup_seconds": startup_seconds}
    recorder.record("worker", description=describe())
    recorder.record("training", **part, train_size=schedule.train_size)
    if world.rank == 0 and start.earlier_parts:  # They describe every worker, so one rank's trace is enough.
        recorder.record("resumed", parts=start.earlier_parts)
    recorder.follow(start.log, progress)

    def gather_parts() -> list[dict[str, Any]]:
        return [*start.earlier_parts, part | {"workers": world.gather(describe())}]

    validator = checkpointer = None
    if train_split and val_split:
        probe = NoiseProbe(cell, world, data_rank, replica, train_split, heartbeat.beat)
        validator = Validator(task, val_split, schedule, world, data_rank, replica, probe, heartbeat.beat)
        checkpointer = Checkpointer(
            cell.name, attempt, assignment.checkpoint_seconds, world, replica, sync, gather_parts
        )
    loop = Loop(schedule, world, replica, sync, feed, heartbeat, recorder, validator, checkpointer)
    if not loop.run(progress, start.log):
        return False

    recorder.record("worker", description=describe())  # Before the weights are copied, which would raise its peak.
    if cell.keeps_weights and not progress.diverged:
        with sync.merged():
            if world.rank == 0:
                _save_weights(replica, attempt.weights)
    recorder.record_end_of_training(progress)
    return True


def _open_training_splits(
    cell: Cell, task: Task, assignment: Assignment, heartbeat: Heartbeat
) -> tuple[Split | None, Split | None]:
    """The training split unless the data is synthetic, and the validation split of a convergence cell."""
    if cell.dataset_digest == SYNTHETIC:
        return None, None
    folder = _required(assignment.data_folder)
    copies = task.stage(folder, assignment.stage, heartbeat.beat) if assignment.stage else {}
    train_split = task.open_split(cell, folder, "train", copies)
    val_split = task.open_split(cell, folder, "val", copies) if cell.measures_convergence else None
    return train_split, val_split


def _starting_point(engine: Engine, replica: Replica, schedule: Schedule, assignment: Assignment) -> _StartingPoint:
    """Open the sync, and load the replica's weights if there is a checkpoint."""
    rank = engine.world.rank
    checkpoint = find_checkpoint(schedule.cell, assignment.attempt, engine.world)
    if checkpoint is None:
        sync = engine.open_sync(schedule, 0, {}, assignment.sync_file)
        return _StartingPoint(sync, Progress(), StepLog.empty(schedule.steps), [])
    weights, state = checkpoint.of_worker(assignment.attempt.checkpoint, rank)
    replica.load(weights | checkpoint.statistics[rank])
    sync = engine.open_sync(schedule, checkpoint.progress.steps, state, assignment.sync_file)
    return _StartingPoint(sync, checkpoint.progress, checkpoint.logs[rank].widened(schedule.steps), checkpoint.parts)


def _save_weights(replica: Replica, path: Path) -> None:
    arrays: dict[str, Any] = replica.weights() | replica.statistics()
    with replacing(path) as scratch:
        np.savez(scratch, **arrays)


def _describe_worker(engine: Engine, replica: Replica, device_numbers: list[int]) -> dict[str, Any]:
    description: dict[str, Any] = describe_host() | describe_traffic() | replica.describe()
    description["devices"] = device_numbers
    description["versions"] |= engine.versions | {"python": platform.python_version(), "numpy": np.__version__}
    description["peak_host_bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return description


def evaluate(cell: Cell, task: Task, engine: Engine, data_folder: Path | None, attempt: Attempt) -> None:
    """Score the attempt's weights on the test split, and record that as its evaluation."""
    start = time.monotonic()
    split = task.open_split(cell, _required(data_folder), "test", {})
    replica = engine.open_replica(cell.device, [0])
    with np.load(attempt.weights) as file:
        arrays = dict(file)
    missing = (replica.weights() | replica.statistics()).keys() - arrays.keys()
    if missing:
        raise StudyError(f"{attempt.weights} lacks {min(missing)} of {cell.model}; rerun the cell")
    replica.load(arrays)
    scores = task.scores(tally_of(replica, split, range(len(split)), cell.batch_per_device, beat=lambda: None))
    evaluation: dict[str, float | None] = {f"test_{task.sample_noun}": len(split)}
    for metric in task.metrics:
        score = scores[metric.name]
        evaluation[f"test_{metric.name}"] = score if math.isfinite(score) else None
    evaluation["evaluation_seconds"] = time.monotonic() - start
    attempt.record("evaluation", evaluation)


def _required(data_folder: Path | None) -> Path:
    if data_folder is None:
        raise StudyError("the cell trains on real data; give the folder of its packed dataset with --data")
    return data_folder
