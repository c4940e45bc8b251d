"""What tells series and algorithms apart. A key is compared by its settings; its label is only ever shown."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, StrEnum

Settings = tuple[tuple[str, Hashable], ...]  # Names with their values.
# Any other axis has a column only if it varies.
AXES_OF_EVERY_TABLE = (
    *("experiment", "hardware", "engine", "model", "dataset"),
    *("sync", "scaling", "devices", "global_batch"),
)
PARAM_PREFIX = "param_"  # Tells a param from an axis or a column of the same name.
UNKNOWN = "unknown"  # A setting that a command or a published table does not state.


@dataclass(frozen=True)
class SeriesKey:
    """A series; or, with some of its axes left out, the group of series that differ only in those."""

    experiment: str
    axes: Settings = ()
    params: Settings = ()  # A command's params, or a sync's options. Their names are the user's own.
    label: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.label

    def without(self, axis: str) -> "SeriesKey":
        """The key that this series shares with those that differ from it in that axis alone. It has no label."""
        return SeriesKey(self.experiment, tuple(pair for pair in self.axes if pair[0] != axis), self.params)


@dataclass(frozen=True)
class SearchKey:
    """The trials that choose the recipe of one point. The series of a family share them."""

    family: SeriesKey
    devices: int
    batch_per_device: int


@dataclass(frozen=True)
class Algorithm:
    """How the devices of a series agree on the weights. Its one-device baseline has this too, and never uses it."""

    sync: str  # As the config names it, so a user's own has its path.
    options: Settings = ()
    worker_per_node: bool = False

    def __str__(self) -> str:
        return " ".join([self.sync, *(f"{name}={value}" for name, value in self.options)])


class Tuning(Enum):
    """Which settings of a point were chosen by trials. The values are the words that the tables show."""

    NONE = "untuned"
    PENDING = "not yet tuned"
    RATE = "tuned rate"
    BATCH = "tuned batch"
    RATE_AND_BATCH = "tuned rate and batch"
    AS_PUBLISHED = "as published"


class Role(StrEnum):
    """Why a study has a cell."""

    REPEAT = "repeat"  # Its figures are reported.
    TRIAL = "trial"  # It tries one candidate, and is judged on validation data alone.
    WAITING = "waiting"  # A repeat whose recipe the trials have yet to choose. Its cell is a stand-in of the same size.
