"""How long a cell trains, where it pauses, and its learning rate at each step."""

import math
from dataclasses import dataclass

from scalestudy.core.cell import Cell


@dataclass(frozen=True)
class Schedule:
    cell: Cell
    train_size: int  # 0 for synthetic data.

    def _steps_for(self, epochs: float) -> int:
        return max(1, math.ceil(round(epochs * self.train_size) / self.cell.global_batch))

    @property
    def steps(self) -> int:
        if self.cell.measure == "throughput":
            return self.cell.untimed_steps + self.cell.steps
        return self._steps_for(self.cell.epochs)

    def warm_from(self, first_step: int) -> int:
        """The first timed step of a process that starts at `first_step`. The last step is always timed."""
        return min(first_step + self.cell.untimed_steps, self.steps - 1)

    @property
    def validations(self) -> set[int]:
        """After how many steps validation runs: as soon as each interval's samples are seen, and at the end."""
        if self.cell.measure == "throughput":
            return set()
        each = self.cell.validations_per_epoch
        return {self._steps_for(count / each) for count in range(1, int(self.cell.epochs * each) + 1)} | {self.steps}

    def lr(self, step: int) -> float:
        """The rate of a step, counted from 0. It follows the samples seen, so every batch size has the same curve."""
        cell = self.cell
        seen = step * cell.global_batch
        warmup = cell.warmup_epochs * self.train_size
        if seen < warmup:
            return cell.lr * min(1.0, (seen + cell.global_batch) / warmup)
        if cell.schedule == "constant":
            return cell.lr
        if cell.schedule == "step":
            return cell.lr * cell.decay_factor ** sum(seen >= epoch * self.train_size for epoch in cell.decay_epochs)
        done = (seen - warmup) / (cell.epochs * self.train_size - warmup)
        if cell.schedule == "cosine":
            return cell.lr * (1 + math.cos(math.pi * done)) / 2
        return cell.lr * math.pow(1 - done, cell.decay_power)


@dataclass(frozen=True)
class RateByUpdate:
    """A schedule for an optimiser in another process, which counts its updates from 1."""

    schedule: Schedule
    updates_per_step: int = 1

    def __call__(self, update: int) -> float:
        return self.schedule.lr((update - 1) // self.updates_per_step)
