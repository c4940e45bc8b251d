"""How a cell is to be run: the settings that cannot change its result, and so are not in its name."""

from dataclasses import asdict, dataclass
from pathlib import Path

from scalestudy.data.catalogue import Dataset
from scalestudy.files import read_json, write_json
from scalestudy.store.attempts import RESULTS


@dataclass(frozen=True)
class Job:
    dataset: Dataset | None
    python: str | None  # A site's own interpreter.
    oversubscribe: bool
    stall_seconds: float
    startup_seconds: float

    @property
    def data_folder(self) -> Path | None:
        return RESULTS / "data" / f"{self.dataset.source}-{self.dataset.digest}" if self.dataset else None

    def write(self, path: Path) -> None:
        write_json(path, asdict(self))

    @classmethod
    def read(cls, path: Path) -> "Job":
        values = read_json(path)
        return cls(**{**values, "dataset": values["dataset"] and Dataset(**values["dataset"])})
