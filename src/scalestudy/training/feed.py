"""Gives a worker its slice of each global batch."""

from collections.abc import Callable
from typing import Any

from scalestudy.cell import Cell
from scalestudy.data.batches import real_batch, sample_indices, synthetic_batch
from scalestudy.data.packed import Split
from scalestudy.training.interfaces import Replica

Feed = Callable[[int], Any]


def open_feed(cell: Cell, rank: int, split: Split | None, replica: Replica) -> Feed:
    devices = cell.worker_devices[rank]
    mine = range(devices.start * cell.batch_per_device, devices.stop * cell.batch_per_device)
    if split is None:
        resident = replica.place(synthetic_batch(mine, cell))
        return lambda step: resident

    def feed(step: int) -> Any:
        seen = step * cell.global_batch
        indices = sample_indices(cell.seed, len(split), seen + mine.start, seen + mine.stop)
        return replica.place(real_batch(split, indices, cell))

    return feed
