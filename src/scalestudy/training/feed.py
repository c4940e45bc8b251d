"""Gives a worker its slice of each global batch."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from scalestudy.cell import Cell
from scalestudy.data.batches import synthetic_batch, training_batch
from scalestudy.data.packed import Split
from scalestudy.training.interfaces import Passes, Replica

Feed = Callable[[int], tuple[Passes, float]]  # A step's batch, and the seconds spent waiting for its data.


def open_feed(cell: Cell, rank: int, split: Split | None, replica: Replica, beat: Callable[[], None]) -> Feed:
    devices, share = cell.worker_devices[rank], cell.global_batch // cell.devices
    mine = range(devices.start * share, devices.stop * share)
    if split is None:
        resident = replica.place(synthetic_batch(mine, cell))
        return lambda step: ([lambda: resident], 0.0)

    def positions(step: int) -> range:
        return range(step * cell.global_batch + mine.start, step * cell.global_batch + mine.stop)

    def at_once(step: int) -> tuple[Passes, float]:
        start = time.perf_counter()
        batch = training_batch(split, positions(step), cell)
        seconds = time.perf_counter() - start  # Placing is left out: it waits for the last step's backward pass.
        placed = replica.place(batch)
        return [lambda: placed], seconds

    def one_pass(part: range) -> Any:
        beat()  # A simulated step can outlast the limits for a stall.
        return replica.place(training_batch(split, part, cell))

    def in_turns(step: int) -> tuple[Passes, float]:
        size = len(mine) // cell.passes
        return [partial(one_pass, range(start, start + size)) for start in positions(step)[::size]], 0.0

    return in_turns if cell.passes > 1 else at_once
