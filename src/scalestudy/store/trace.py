"""The HDF5 file in which an attempt keeps every step and its learning curve."""

import json
import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from scalestudy.core.errors import StudyError
from scalestudy.core.files import FORMAT_VERSION, check_version, replacing


@dataclass(frozen=True)
class StepLog:
    """One worker's figures, with an element for each step."""

    step_seconds: NDArray[np.float64]
    input_seconds: NDArray[np.float64]
    sync_seconds: NDArray[np.float64]
    alone_seconds: NDArray[np.float64]  # The forward pass, where the wait for sync cannot be told from computing.
    sent_bytes: NDArray[np.float64]
    loss: NDArray[np.float64]

    @classmethod
    def empty(cls, steps: int) -> "StepLog":
        return cls(*(np.full(steps, np.nan) for _ in fields(cls)))

    def first(self, steps: int) -> "StepLog":
        return StepLog(*(values[:steps] for values in vars(self).values()))

    def widened(self, steps: int) -> "StepLog":
        return StepLog(*(np.append(values, np.full(steps - len(values), np.nan)) for values in vars(self).values()))

    @staticmethod
    def stacked(logs: list["StepLog"]) -> dict[str, Any]:
        """Each figure, by worker and step."""
        return {name: np.stack([vars(log)[name] for log in logs]) for name in vars(logs[0])}


class CurvePoint(NamedTuple):
    """What a command does not print is NaN."""

    step: float
    samples: float
    epoch: float
    train_seconds: float
    train_loss: float
    val_loss: float
    val_accuracy: float
    gradient_variance: float = math.nan  # Of one sample, summed over the weights.
    gradient_square: float = math.nan  # The squared length of the true gradient.


@dataclass
class Progress:
    """What a run has measured so far. The clocks follow the slowest worker, so every worker holds the same."""

    steps: int = 0
    train_seconds: float = 0.0
    timed_seconds: float = 0.0
    validation_seconds: float = 0.0
    diverged: str = ""  # How, if so.
    untimed: list[int] = field(default_factory=list)  # The steps that warmed up, at the start and after each resume.
    curve: list[CurvePoint] = field(default_factory=list)

    @property
    def timed(self) -> NDArray[np.bool_]:
        return ~np.isin(np.arange(self.steps), self.untimed)

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str) -> "Progress":
        values = json.loads(text)
        return cls(**values | {"curve": [CurvePoint(*point) for point in values["curve"]]})


def write_trace(path: Path, progress: Progress, logs: list[StepLog], lr: list[float], result: dict[str, Any]) -> None:
    with replacing(path) as scratch, open_hdf5(scratch, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["result"] = json.dumps(result)
        for name, values in (StepLog.stacked(logs) | {"lr": lr, "timed": progress.timed}).items():
            file[f"steps/{name}"] = values
        for name in CurvePoint._fields:
            file[f"curve/{name}"] = [getattr(point, name) for point in progress.curve]


def open_trace(path: Path) -> Any:
    try:
        file = open_hdf5(path, "r")
    except OSError as error:
        raise StudyError(f"{path} is missing or damaged ({error}); restore it, or move its folder away") from error
    check_version(path, int(file.attrs["format_version"]))
    return file


def read_result(path: Path) -> dict[str, Any]:
    with open_trace(path) as file:
        result: dict[str, Any] = json.loads(file.attrs["result"])
    return result


def read_curve(path: Path) -> list[CurvePoint]:
    with open_trace(path) as file:
        columns = [file["curve"][name][()].tolist() for name in CurvePoint._fields if name in file["curve"]]
    return [CurvePoint(*values) for values in zip(*columns, strict=True)]


def open_hdf5(path: Path, mode: str) -> Any:
    # No file is ever read and written at once, and HDF5's own locks fail on some cluster file systems.
    return h5py.File(path, mode, locking=False)
