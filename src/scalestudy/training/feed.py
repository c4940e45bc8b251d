"""Gives a worker its slice of each global batch."""

import time
from collections.abc import Callable
from typing import Any

from scalestudy.cell import Cell
from scalestudy.data.batches import real_batch, sample_indices, synthetic_batch
from scalestudy.data.packed import Split
from scalestudy.training.interfaces import Replica

Feed = Callable[[int], tuple[Any, float]]  # A step's batch on the devices, and the seconds spent waiting for its data.


def open_feed(cell: Cell, rank: int, split: Split | None, replica: Replica) -> Feed:
    devices = cell.worker_devices[rank]
    mine = range(devices.start * cell.batch_per_device, devices.stop * cell.batch_per_device)
    if split is None:
        resident = replica.place(synthetic_batch(mine, cell))
        return lambda step: (resident, 0.0)

    def feed(step: int) -> tuple[Any, float]:
        start = time.perf_counter()
        seen = step * cell.global_batch
        indices = sample_indices(cell.seed, len(split), seen + mine.start, seen + mine.stop)
        batch = real_batch(split, indices, cell)
        seconds = time.perf_counter() - start  # Placing is left out: it waits for the last step's backward pass.
        return replica.place(batch), seconds

    return feed
