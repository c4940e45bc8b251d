"""Which part of the data a worker takes. Nothing else in training works that out."""

from dataclasses import dataclass

from scalestudy.core.cell import Cell


@dataclass(frozen=True)
class DataRank:
    """A worker's place among the workers that train on different samples."""

    index: int
    count: int
    positions: range  # Its samples' places in every global batch.
    global_batch: int

    @classmethod
    def of(cls, cell: Cell, rank: int) -> "DataRank":
        """Every worker holds the whole model, so each is a data rank, with an equal part for each of its devices."""
        workers = cell.worker_devices
        devices = workers[rank]
        per_device = cell.global_batch // cell.devices
        return cls(rank, len(workers), range(devices.start * per_device, devices.stop * per_device), cell.global_batch)

    @property
    def share(self) -> float:
        """The fraction of a global batch that it takes, and so its weight in a mean over the workers."""
        return len(self.positions) / self.global_batch

    def positions_at(self, step: int) -> range:
        """Its samples' places in the whole run, at that step."""
        seen = step * self.global_batch
        return range(seen + self.positions.start, seen + self.positions.stop)

    def passes_at(self, step: int, passes: int) -> list[range]:
        """The same places, cut into that many equal passes."""
        size = len(self.positions) // passes
        return [range(start, start + size) for start in self.positions_at(step)[::size]]

    def indices_to_score(self, split_size: int) -> range:
        """Its part of a split that all data ranks score together."""
        return range(self.index, split_size, self.count)
