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
        if self.cell.measures_throughput:
            return self.cell.untimed_steps + self.cell.steps
        return self._steps_for(self.cell.epochs)

    def warm_from(self, first_step: int) -> int:
        """The first timed step of a process that starts at `first_step`. The last step is always timed."""
        return min(first_step + self.cell.untimed_steps, self.steps - 1)

    @property
    def validations(self) -> set[int]:
        """After how many steps validation runs: as soon as each interval's samples are seen, and at the end."""
        if self.cell.measures_throughput:
            return set()
        per_epoch = self.cell.validations_per_epoch
        counts = range(1, int(self.cell.epochs * per_epoch) + 1)
        return {self._steps_for(count / per_epoch) for count in counts} | {self.steps}

    def lr(self, step: int) -> float:
        """The learning rate of a step, counted from 0. It follows the samples seen, so all batches share one curve."""
        cell = self.cell
        seen = step * cell.global_batch
        warmup_samples = cell.warmup_epochs * self.train_size
        if seen < warmup_samples:
            return cell.lr * min(1.0, (seen + cell.global_batch) / warmup_samples)
        if cell.schedule == "constant":
            return cell.lr
        if cell.schedule == "step":
            passed_epochs = [epoch for epoch in cell.decay_epochs if seen >= epoch * self.train_size]
            return cell.lr * cell.decay_factor ** len(passed_epochs)
        share_done = (seen - warmup_samples) / (cell.epochs * self.train_size - warmup_samples)
        if cell.schedule == "cosine":
            return cell.lr * (1 + math.cos(math.pi * share_done)) / 2
        return cell.lr * math.pow(1 - share_done, cell.decay_power)


@dataclass(frozen=True)
class LearningRateByUpdate:
    """A schedule for an optimiser in another process, which counts its updates from 1."""

    schedule: Schedule
    updates_per_step: int = 1

    def __call__(self, update: int) -> float:
        return self.schedule.lr((update - 1) // self.updates_per_step)
