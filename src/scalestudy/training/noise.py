"""Measures the two parts of the gradient noise scale (McCandlish et al. 2018), at the pauses for validation.

The paper compares each device's gradient with their mean. A few extra passes at fixed weights give the same estimator
on one device too, and under a sync that never shows a worker the mean.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scalestudy.core.cell import Cell
from scalestudy.tasks.images.batches import random_batch
from scalestudy.tasks.images.packed import Split
from scalestudy.training.interfaces import Replica, World

EXTRA_PASSES = 0.05  # For each pass of training.
MOST_PASSES = 32  # For each worker at one pause.


def moments(gradients: Iterable[NDArray[np.float32]], batch: int) -> tuple[float, float]:
    """From two or more mean gradients of independent batches, unbiased estimates of one sample's total variance, and
    of the squared length of the true gradient."""
    total, squares, count = np.zeros((), dtype=np.float32), 0.0, 0
    with np.errstate(over="ignore", invalid="ignore"):
        for gradient in gradients:
            total, squares, count = total + gradient, squares + _squared_length(gradient), count + 1
        small, large = squares / count, _squared_length(total) / count**2
    variance = (small - large) * count / (count - 1)
    return variance * batch, large - variance / count


def _squared_length(values: NDArray[np.float32]) -> float:
    return float(np.square(values).sum(dtype=np.float64))


@dataclass(frozen=True)
class NoiseProbe:
    cell: Cell
    world: World
    replica: Replica
    split: Split
    beat: Callable[[], None]

    def __call__(self, since: int, step: int) -> tuple[float, float]:
        """The moments at these weights; NaN if the steps since the last pause have not earned two passes."""
        pairs = [int(EXTRA_PASSES * steps * self.cell.passes / 2) for steps in (since, step)]
        passes = min(2 * (pairs[1] - pairs[0]), MOST_PASSES)
        if not passes:
            return math.nan, math.nan
        stream = np.random.RandomState([self.cell.seed, self.world.rank, step])
        statistics = self.replica.statistics()
        found = moments((self._gradient(stream) for _ in range(passes)), self.cell.batch_per_device)
        self.replica.load(statistics)  # The passes must leave no trace in batch-norm's running means.
        variance, square = np.mean(self.world.gather(found), axis=0).tolist()
        return variance, square

    def _gradient(self, stream: np.random.RandomState) -> NDArray[np.float32]:
        self.beat()
        return self.replica.gradient(random_batch(self.split, stream, self.cell))
