"""A cell's place in a study."""

from dataclasses import dataclass
from typing import Any

from scalestudy.core.cell import NO_SYNC, Cell
from scalestudy.core.keys import Role
from scalestudy.tasks.images.dataset import Dataset


@dataclass(frozen=True)
class Entry:
    """A cell in its place in one series. A cell that several series share has an entry in each."""

    axes: dict[str, Any]
    series: str
    family: str  # The series that have one baseline, and differ only in how the batch and the recipe grow from it.
    contest: str  # The series that differ only in their sync and its options.
    task: str  # The series that train one model on one dataset, and so compete for the time to their target.
    is_baseline: bool
    is_time_baseline: bool  # Tuning may find that one device reaches the target sooner with another batch.
    repeat: int
    cell: Cell
    dataset: Dataset | None  # None for synthetic data.
    listed: bool = True  # False for a point that is there only as the time baseline.
    role: Role = Role.REPEAT
    searches: tuple[str, ...] = ()  # Each is the trials of one point. A trial is in one; a repeat takes their winner.
    tuned: str = "untuned"
    tuning_note: str = ""

    @property
    def shown_axes(self) -> dict[str, Any]:
        """The axes as they hold for the cell itself: one device has no sync, whatever its series has."""
        alone = dict.fromkeys(self.axes["options"]) | {"sync": NO_SYNC}
        return self.axes | alone if self.cell.sync == NO_SYNC else self.axes
