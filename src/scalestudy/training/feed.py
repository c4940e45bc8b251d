"""Gives a worker its slice of each global batch."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from scalestudy.tasks.interfaces import Batch, Split
from scalestudy.training.data_rank import DataRank
from scalestudy.training.interfaces import Passes, Replica
from scalestudy.training.schedule import Schedule

Feed = Callable[[int], tuple[Passes, float]]  # Gives a step's batch, and the seconds spent waiting for its data.


class Prefetch:
    """Loads the next step's batch while this one trains; but not during a validation, which is off the clock.

    The batch after the last is loaded too, so that a throughput cell's last step has the same company as the others.
    """

    def __init__(self, load: Callable[[int], Batch], pauses: set[int]) -> None:
        self._load = load
        self._pauses = pauses
        self._thread = ThreadPoolExecutor(1)
        self._loading: dict[int, Future[Batch]] = {}

    def __call__(self, step: int) -> Batch:
        batch = self._loading.pop(step).result() if step in self._loading else self._load(step)
        if step + 1 not in self._pauses:
            self._loading[step + 1] = self._thread.submit(self._load, step + 1)
        return batch


def resident_feed(batch: Batch, replica: Replica) -> Feed:
    """Give every step the same batch, which stays on the devices. That is how synthetic data is trained on."""
    placed = replica.place(batch)
    return lambda step: ([lambda: placed], 0.0)


def split_feed(
    schedule: Schedule, data_rank: DataRank, split: Split, replica: Replica, beat: Callable[[], None]
) -> Feed:
    """Give each step its own samples of the training split."""
    cell = schedule.cell

    def load(step: int) -> Batch:
        return split.training_batch(data_rank.positions_at(step))

    loads_in_the_step = split.is_quick_to_load and cell.device == "cpu"
    next_batch = load if loads_in_the_step else Prefetch(load, schedule.validations)

    def in_one_pass(step: int) -> tuple[Passes, float]:
        start = time.perf_counter()
        batch = next_batch(step)
        seconds = time.perf_counter() - start  # Placing is left out: it waits for the last step's backward pass.
        placed = replica.place(batch)
        return [lambda: placed], seconds

    def load_pass(positions: range) -> Any:
        beat()  # A simulated step can outlast the limits for a stall.
        return replica.place(split.training_batch(positions))

    def in_several_passes(step: int) -> tuple[Passes, float]:
        return [partial(load_pass, positions) for positions in data_rank.passes_at(step, cell.passes)], 0.0

    return in_several_passes if cell.passes > 1 else in_one_pass
