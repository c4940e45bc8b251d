"""Gives a worker its slice of each global batch."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from scalestudy.tasks.images.batches import Batch, synthetic_batch, training_batch
from scalestudy.tasks.images.packed import Split
from scalestudy.training.interfaces import Passes, Replica
from scalestudy.training.schedule import Schedule

Feed = Callable[[int], tuple[Passes, float]]  # A step's batch, and the seconds spent waiting for its data.


class Prefetch:
    """Loads the next step's batch while this one trains; but not during a validation, which is off the clock."""

    def __init__(self, load: Callable[[int], Batch], pauses: set[int]) -> None:
        self._load, self._pauses = load, pauses
        self._thread = ThreadPoolExecutor(1)
        self._next: dict[int, Future[Batch]] = {}

    def __call__(self, step: int) -> Batch:
        batch = self._next.pop(step).result() if step in self._next else self._load(step)
        if step + 1 not in self._pauses:
            self._next[step + 1] = self._thread.submit(self._load, step + 1)
        return batch


def open_feed(schedule: Schedule, rank: int, split: Split | None, replica: Replica, beat: Callable[[], None]) -> Feed:
    cell = schedule.cell
    devices, share = cell.worker_devices[rank], cell.global_batch // cell.devices
    mine = range(devices.start * share, devices.stop * share)
    if split is None:
        resident = replica.place(synthetic_batch(mine, cell))
        return lambda step: ([lambda: resident], 0.0)

    def positions(step: int) -> range:
        return range(step * cell.global_batch + mine.start, step * cell.global_batch + mine.stop)

    def load(step: int) -> Batch:
        return training_batch(split, positions(step), cell)

    # Decoded images take less time to gather than another thread takes from a CPU device. The batch after the last is
    # loaded too, so that a throughput cell's last step has the same company as the others.
    next_batch = load if split.pixels is not None and cell.device == "cpu" else Prefetch(load, schedule.validations)

    def at_once(step: int) -> tuple[Passes, float]:
        start = time.perf_counter()
        batch = next_batch(step)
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
