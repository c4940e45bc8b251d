"""How a cell is to be run: the settings that cannot change its result, and so are not in its name."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from scalestudy.core.cell import Cell
from scalestudy.core.files import read_json, write_json
from scalestudy.launch.environments import Environment
from scalestudy.store.root import Store
from scalestudy.tasks.images.dataset import Dataset
from scalestudy.tasks.images.named_datasets import SOURCES
from scalestudy.tasks.images.packed import DESCRIPTION


def fetch(dataset: Dataset) -> None:
    if dataset.source in SOURCES:
        from scalestudy.tasks.images.sources import named

        named.fetch(dataset.source, dataset.folder, dataset.mirror)


def pack(dataset: Dataset, store: Store) -> dict[str, Any]:
    from scalestudy.tasks.images.prepare import ensure_packed

    folder = store.packed_folder(dataset.name)
    ensure_packed(dataset, folder)
    write_json(store.dataset_summary(dataset.name), summary := read_json(folder / DESCRIPTION))
    return summary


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
    code: list[str] = field(default_factory=list)  # The user's own files, with a model's first and a sync's next.

    def data_folder(self, store: Store) -> Path | None:
        return store.packed_folder(self.dataset.name) if self.dataset else None

    def install(self, cell: Cell) -> None:
        """Do all that needs the internet."""
        if self.dataset:
            fetch(self.dataset)
        if not self.python and (environment := Environment.of(cell)):
            environment.ensure()

    def write(self, path: Path) -> None:
        write_json(path, asdict(self))

    @classmethod
    def read(cls, path: Path) -> "Job":
        values = read_json(path)
        dataset, site = values.pop("dataset"), values.pop("site")
        return cls(**values, dataset=dataset and Dataset.from_json(dataset), site=Site(**site))
