"""The figures of a finished run, from its workers' logs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scalestudy.core.cell import Cell
from scalestudy.store.trace import Progress, StepLog


def forget_times(progress: Progress, log: StepLog) -> None:
    """A simulation's times are those of no real set-up, so none is stored that could be taken for one."""
    progress.curve = [point._replace(train_seconds=math.nan) for point in progress.curve]
    for name, values in vars(log).items():
        if name != "loss":
            values.fill(math.nan)


def result(cell: Cell, progress: Progress, logs: list[StepLog], workers: list[dict[str, Any]]) -> dict[str, Any]:
    found = {
        "status": "done",
        "steps": progress.steps,
        "train_seconds": None if cell.simulated_devices else progress.train_seconds,
        "validation_seconds": progress.validation_seconds,
    }
    if progress.diverged:  # No speed: arithmetic on NaN does not take the usual time.
        return found | {"status": "diverged", "reason": f"{progress.diverged} by step {progress.steps}"}
    if cell.simulated_devices:
        return found
    timed = {name: values[:, progress.timed] for name, values in StepLog.stacked(logs).items()}
    steps, sync_seconds = int(progress.timed.sum()), float(timed["sync_seconds"].mean())
    tail = np.percentile(timed["step_seconds"].max(axis=0), [50, 95, 100]).tolist()
    return found | {
        "samples_per_second": steps * cell.global_batch / progress.timed_seconds,
        "step_seconds": progress.timed_seconds / steps,
        "input_seconds": float(timed["input_seconds"].mean()),
        "sync_seconds": None if math.isnan(sync_seconds) else sync_seconds,
        "bytes_per_step": float(timed["sent_bytes"].mean(axis=1).sum()) / cell.devices,
        **dict(zip(("median_step_seconds", "p95_step_seconds", "longest_step_seconds"), tail, strict=True)),
        **_slowest(timed, workers),
    }


def _slowest(timed: dict[str, NDArray[np.float64]], workers: list[dict[str, Any]]) -> dict[str, Any]:
    """Workers wait for each other, so their steps take equally long. The slow one shows in the time of its own work."""
    own = (timed["step_seconds"] - timed["sync_seconds"]).mean(axis=1)
    if np.isnan(own).any():
        own = (timed["alone_seconds"] + timed["input_seconds"]).mean(axis=1)
    if len(own) < 2 or np.isnan(own).any():
        return {}
    rank = int(own.argmax())
    factor = float(own[rank] / np.median(np.delete(own, rank)))
    return {"slowest_rank": rank, "slowest_node": workers[rank]["node"], "slowest_factor": factor}
