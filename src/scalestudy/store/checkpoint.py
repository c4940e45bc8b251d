"""All that an unfinished convergence cell needs to go on, as one HDF5 file in the cell's folder."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scalestudy.errors import StudyError
from scalestudy.files import FORMAT_VERSION, check_version, replacing
from scalestudy.store.trace import Progress, StepLog, open_hdf5

Arrays = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Checkpoint:
    """The schedule and the sample position follow from `progress.steps`."""

    cell: str
    progress: Progress
    weights: Arrays
    optimiser: Arrays
    statistics: list[Arrays]  # By worker.
    logs: list[StepLog]
    parts: list[dict[str, Any]]  # For each attempt that has trained these steps, its number and its workers.

    def write(self, path: Path) -> None:
        with replacing(path) as scratch, open_hdf5(scratch, "w") as file:
            file.attrs.update(
                format_version=FORMAT_VERSION,
                cell=self.cell,
                progress=self.progress.to_json(),
                parts=json.dumps(self.parts),
            )
            groups = {"weights": self.weights, "optimiser": self.optimiser}
            groups["statistics"] = {
                name: np.stack([one[name] for one in self.statistics]) for name in self.statistics[0]
            }
            groups["steps"] = StepLog.stacked(self.logs)
            for name, arrays in groups.items():
                group = file.create_group(name)
                for key, values in arrays.items():
                    group.create_dataset(key, data=values, fletcher32=True)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        try:
            with open_hdf5(path, "r") as file:
                check_version(path, int(file.attrs["format_version"]))
                arrays = {name: {key: values[()] for key, values in group.items()} for name, group in file.items()}
                workers = range(len(arrays["steps"]["loss"]))
                return cls(
                    file.attrs["cell"],
                    Progress.from_json(file.attrs["progress"]),
                    arrays["weights"],
                    arrays["optimiser"],
                    [{name: values[rank] for name, values in arrays["statistics"].items()} for rank in workers],
                    [StepLog(*(arrays["steps"][field.name][rank] for field in fields(StepLog))) for rank in workers],
                    json.loads(file.attrs["parts"]),
                )
        except (OSError, KeyError) as error:
            raise StudyError(f"{path} is damaged ({error}); delete it, and the cell starts over") from error
