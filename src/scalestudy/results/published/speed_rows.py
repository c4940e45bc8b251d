"""One speed of a published table."""

from typing import NamedTuple

from scalestudy.results.doubts import Doubt
from scalestudy.results.published.layout_runs import LayoutRow
from scalestudy.results.published.paces import Pace
from scalestudy.results.published.row_flops import RowFlops
from scalestudy.results.published.stated_work import StatedWork
from scalestudy.stats.estimate import NAN

OF_COLUMN = "speeds of"  # The label that a column's header gives, in a table that has a column of models too.


class SpeedRow(NamedTuple):
    """One measurement of a table, with the number of the line that has it."""

    line: int
    labels: dict[str, str]
    devices: int
    nodes: int | None
    devices_per_node: int | None
    batch: int | None  # Each device's share of a step, if the table gives a batch.
    per_second: float  # The speed of all devices together, in `unit` a second.
    scaling: str  # It is empty unless the table says.
    unit: str
    work: StatedWork
    doubts: tuple[Doubt, ...]
    accumulation: int | None = None
    watts: float = NAN  # Of all its devices together.
    column: int = 0  # The column that its speed is from.
    pace: Pace = Pace()  # As the table states it.
    # Only a language model's row has these. One with a `layout` has its batches there, and no speed if it did not fit.
    flops: RowFlops | None = None
    layout: LayoutRow | None = None

    @property
    def micro_batch(self) -> int | None:
        return self.batch // (self.accumulation or 1) if self.batch else None
