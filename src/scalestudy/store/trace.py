"""The HDF5 file in which an attempt keeps every step and its learning curve."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from scalestudy.errors import StudyError
from scalestudy.files import FORMAT_VERSION, check_version, replacing


@dataclass(frozen=True)
class StepLog:
    """One worker's figures, with an element for each step."""

    step_seconds: NDArray[np.float64]
    input_seconds: NDArray[np.float64]
    sync_seconds: NDArray[np.float64]
    loss: NDArray[np.float64]

    @classmethod
    def empty(cls, steps: int) -> "StepLog":
        return cls(*(np.full(steps, np.nan) for _ in fields(cls)))

    def first(self, steps: int) -> "StepLog":
        return StepLog(*(getattr(self, field.name)[:steps] for field in fields(self)))


class CurvePoint(NamedTuple):
    step: int
    samples: int
    epoch: float
    train_seconds: float
    train_loss: float
    val_loss: float
    val_accuracy: float


def write_trace(
    path: Path,
    logs: list[StepLog],
    lr: list[float],
    untimed_steps: int,
    curve: list[CurvePoint],
    result: dict[str, Any],
) -> None:
    with replacing(path) as scratch, _open(scratch, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["result"] = json.dumps(result)
        for field in fields(StepLog):
            file[f"steps/{field.name}"] = np.stack([getattr(log, field.name) for log in logs])
        file["steps/lr"] = lr
        file["steps/timed"] = np.arange(len(lr)) >= untimed_steps
        for name in CurvePoint._fields:
            file[f"curve/{name}"] = [getattr(point, name) for point in curve]


def open_trace(path: Path) -> Any:
    try:
        file = _open(path, "r")
    except OSError as error:
        raise StudyError(f"{path} is missing or damaged ({error}); restore it, or move its folder away") from error
    check_version(path, int(file.attrs["format_version"]))
    return file


def read_result(path: Path) -> dict[str, Any]:
    with open_trace(path) as file:
        result: dict[str, Any] = json.loads(file.attrs["result"])
    return result


def _open(path: Path, mode: str) -> Any:
    # No file is ever read and written at once, and HDF5's own locks fail on some cluster file systems.
    return h5py.File(path, mode, locking=False)
