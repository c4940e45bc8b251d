"""How a cell is to be run: the settings that cannot change its result, and so are not in its name."""

from dataclasses import asdict, dataclass
from pathlib import Path

from scalestudy.cell import Cell
from scalestudy.data.catalogue import Dataset
from scalestudy.files import read_json, write_json
from scalestudy.launch.environments import Environment
from scalestudy.store.attempts import RESULTS

DATA = RESULTS / "data"


def dataset_file(name: str) -> Path:
    """Tells the jobs that fetch and pack results/data/<name> what to put there."""
    return RESULTS / ".datasets" / f"{name}.json"


@dataclass(frozen=True)
class Site:
    """What a launcher needs of the site's SLURM settings."""

    interface: str | None
    mpi: str
    setup: list[str]
    container: str | None


@dataclass(frozen=True)
class Job:
    dataset: Dataset | None
    python: str | None  # A site's own interpreter.
    oversubscribe: bool
    stall_seconds: float
    startup_seconds: float
    checkpoint_seconds: float
    time_limit_minutes: int
    continuations: int
    exclusive: bool
    after_attempt: int  # The result when it was planned. A later one means that its work has been done.
    site: Site

    @property
    def data_folder(self) -> Path | None:
        return DATA / f"{self.dataset.source}-{self.dataset.digest}" if self.dataset else None

    def install(self, cell: Cell) -> None:
        """Do all that needs the internet."""
        from scalestudy.data.sources import fetch

        if self.dataset:
            fetch(self.dataset)
        if not self.python:
            Environment.of(cell).ensure()

    def write(self, path: Path) -> None:
        write_json(path, asdict(self))

    @classmethod
    def read(cls, path: Path) -> "Job":
        values = read_json(path)
        dataset, site = values.pop("dataset"), values.pop("site")
        return cls(**values, dataset=dataset and Dataset(**dataset), site=Site(**site))
