"""What was run: all that the repeats of one point share."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from scalestudy.core.defaults import PARITY_MARGIN
from scalestudy.core.keys import Algorithm, SeriesKey, Tuning
from scalestudy.core.measures import Measure
from scalestudy.results.estimate import Unit
from scalestudy.results.workload import Computation, Data, WorkloadKey

_NO_GROUP = SeriesKey("")


class Basis(StrEnum):
    MEASURED = "measured"
    SIMULATED = "simulated"
    PREDICTED = "predicted"


class Scaling(StrEnum):
    WEAK = "weak"  # Each device keeps its batch.
    STRONG = "strong"  # The devices share the baseline's batch.
    FIXED = "fixed"  # The global batch is set outright.
    MIXED = "mixed"  # A published series that does none of these.

    @classmethod
    def named(cls, word: object) -> "Scaling":
        """Any other word, or none, counts as mixed."""
        return next((scaling for scaling in cls if scaling == word), cls.MIXED)


class Recipe(NamedTuple):
    """The settings that tuning may choose. Each is None where the run was not told it, or has yet to be."""

    lr: float | None = None
    augmentation: str | None = None
    warmup_epochs: float | None = None


class Goal(NamedTuple):
    """The target of a convergence experiment."""

    metric: str
    value: float
    higher_is_better: bool

    def __str__(self) -> str:
        return f"{self.metric} {'>=' if self.higher_is_better else '<='} {self.value:g}"


@dataclass(frozen=True, kw_only=True)
class Setup:
    series: SeriesKey
    family: SeriesKey = _NO_GROUP  # The series that share its baseline.
    contest: SeriesKey = _NO_GROUP  # The series that differ from it only in their sync.
    race: SeriesKey = _NO_GROUP  # The series that compete with it for the time to one target.
    workload_key: WorkloadKey
    arithmetic: Hashable = None  # Equal for set-ups that do the same arithmetic, whatever their data.

    axes: Mapping[str, Hashable]  # As the tables show them.
    params: Mapping[str, Hashable] = field(default_factory=dict)  # The user's own axes, whose names are free.

    measure: Measure
    basis: Basis = Basis.MEASURED
    scaling: Scaling = Scaling.MIXED
    devices: int  # 0 where a published score does not say.
    nodes: int | None = None
    devices_per_node: int | None = None
    batch_per_device: int | None = None
    global_batch: int | None = None
    classes: int | None = None
    channels: int | None = None
    splits_update: bool = False  # Whether its sync also shares out the optimiser's work.

    is_baseline: bool = False
    is_time_baseline: bool = False
    listed: bool = True  # False for a point that is there only as the baseline for time.
    recipe: Recipe = field(default_factory=Recipe)
    tuning: Tuning = Tuning.NONE
    tuning_note: str = ""
    target: Goal | None = None
    parity_margin: float = PARITY_MARGIN

    @property
    def experiment(self) -> str:
        return self.series.experiment

    @property
    def hardware(self) -> str:
        return str(self.axes["hardware"])

    @property
    def engine(self) -> str:
        return str(self.axes["engine"])

    @property
    def model(self) -> str:
        return str(self.axes["model"])

    @property
    def dataset(self) -> str:
        return str(self.axes["dataset"])

    @property
    def computation(self) -> Computation:
        return self.workload_key.computation

    @property
    def algorithm(self) -> Algorithm:
        return self.workload_key.algorithm

    @property
    def data(self) -> Data:
        return self.workload_key.data

    @property
    def unit(self) -> Unit:
        return self.workload_key.unit

    @property
    def size(self) -> tuple[int, int]:
        """Orders the points of a series: by their devices, and then by their global batch."""
        return self.devices, self.global_batch or 0
