"""How long a cell's job will take, from its settings and the most alike of the cells that have finished.

A job's time is its training and all the rest, such as starting up. The training is the cell's `seconds`, or else its
samples at the pace of the same model.
"""

import statistics
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from scalestudy.core.cell import Cell

_Kinds = Sequence[Hashable]  # The groups of jobs that one belongs to, the narrowest first.


class _Medians:
    def __init__(self) -> None:
        self._values: dict[Hashable, list[float]] = defaultdict(list)
        self._medians: dict[Hashable, float] = {}

    def add(self, kinds: _Kinds, value: float) -> None:
        for kind in kinds:
            self._values[kind].append(value)
            self._medians.pop(kind, None)

    def of_narrowest(self, kinds: _Kinds) -> float | None:
        for kind in kinds:
            if kind in self._values:
                if kind not in self._medians:
                    self._medians[kind] = statistics.median(self._values[kind])
                return self._medians[kind]
        return None


class Durations:
    def __init__(self) -> None:
        self._seconds_beside_training = _Medians()
        self._seconds_per_work = _Medians()

    def add_training(self, cell: Cell, outcome: Mapping[str, Any], job_seconds: float | None = None) -> None:
        """Learn from a cell's result. Without `job_seconds`, the job took as long as its attempt."""
        job_seconds = job_seconds or outcome.get("wall_seconds")
        if not job_seconds or outcome["status"] != "done" or outcome.get("resumed_from"):  # It did a part of the work.
            return
        training_seconds = _training_seconds(cell, outcome, job_seconds)
        if training_seconds > job_seconds:  # A stored output was read again, and nothing ran.
            return
        self._seconds_beside_training.add(_starts_like("train", cell), job_seconds - training_seconds)
        if not (cell.seconds or cell.measures_network):
            self._seconds_per_work.add(_trains_like(cell), training_seconds / _work(cell))

    def add_evaluation(self, cell: Cell, job_seconds: float) -> None:
        self._seconds_beside_training.add(_starts_like("evaluate", cell)[:-1], job_seconds)

    def seconds(self, rule: str, cell: Cell) -> float | None:
        """None until a cell of its engine has finished; and one of its model, unless its `seconds` are set."""
        beside_training = self._seconds_beside_training.of_narrowest(_starts_like(rule, cell))
        if beside_training is None or rule == "evaluate" or cell.measures_network:
            return beside_training
        if cell.seconds:
            return beside_training + cell.seconds
        seconds_per_work = self._seconds_per_work.of_narrowest(_trains_like(cell))
        return None if seconds_per_work is None else beside_training + seconds_per_work * _work(cell)


def _training_seconds(cell: Cell, outcome: Mapping[str, Any], job_seconds: float) -> float:
    if cell.seconds or cell.measures_network:
        return cell.seconds
    if seconds := outcome.get("train_seconds") or outcome.get("timed_seconds"):
        return float(seconds + (outcome.get("validation_seconds") or 0))
    return job_seconds  # A simulation has no timings, and a command may print none.


def _work(cell: Cell) -> float:
    """What one device has to get through, in a unit that holds for all cells that train alike."""
    return (cell.length or (cell.steps or 1) * (cell.global_batch or cell.devices)) / cell.devices


def _starts_like(rule: str, cell: Cell) -> _Kinds:
    of_model = (cell.engine, rule, cell.measure, cell.model)
    return (*of_model, cell.devices, cell.sync), of_model, cell.engine


def _trains_like(cell: Cell) -> _Kinds:
    of_model = (cell.engine, cell.measure, cell.model, cell.architecture, cell.command, cell.dataset_digest)
    of_model_and_input = (*of_model, cell.image_size, cell.sequence_length, bool(cell.tokens))
    return (*of_model_and_input, cell.devices, cell.global_batch, cell.sync, cell.params), of_model_and_input
