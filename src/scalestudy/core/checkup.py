"""The record of a cell's checkup: what tells its ranks, its links and its loader apart. docs/diagnosis.md has its use.

An outcome keeps it under `checkup`. It holds measurements alone, and the analysis judges them.
"""

from dataclasses import dataclass, field
from enum import StrEnum, auto


class PaceSource(StrEnum):
    """How a rank's own work was told from its wait for the others."""

    WINDOW = auto()  # Each timed step's wait was timed.
    ALONE = auto()  # A few more steps were taken without communication.
    NONE = auto()  # The two were not told apart.


@dataclass(frozen=True)
class Pace:
    """The seconds of a rank's own work in a step. Each error is the standard error of the figure before it."""

    mean_seconds: float
    mean_error: float
    quick_seconds: float  # The lower quartile, which pauses do not move.
    quick_error: float


@dataclass(frozen=True)
class GpuClock:
    """The clock rate of a GPU while it trains."""

    mhz: float
    most_mhz: float
    throttled_by: tuple[str, ...] = ()  # In words, such as "its power cap".


@dataclass(frozen=True, kw_only=True)
class RankCheckup:
    node: str  # As the scheduler names it.
    devices: tuple[int, ...]  # Their numbers on that node.
    pace: Pace | None = None
    input_seconds: float = 0.0  # Its mean wait for the input in a timed step.
    loader_seconds: float | None = None  # To load one step's samples, while all ranks do nothing else.
    clock: GpuClock | None = None


@dataclass(frozen=True, kw_only=True)
class Links:
    """A short test of the path that the cell's collectives take."""

    latency_seconds: float  # Of the smallest all-reduce.
    bus_bytes_per_second: float | None = None  # Of an all-reduce among all ranks, as nccl-tests gives it.
    # For each node, the bytes a second that it exchanged each way with each of the nodes that it was paired with.
    rates_by_node: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Loading:
    """What the ranks' loaders have in common."""

    busy_share: float | None = None  # The time that a loader spent on a core, over the time that it took.
    place: str = ""  # The folder that it read.


@dataclass(frozen=True, kw_only=True)
class Checkup:
    """Its seconds are those of one step, on average."""

    ranks: tuple[RankCheckup, ...]
    source: PaceSource
    steps: int  # Those behind each pace.
    pause_seconds: float  # What the timed steps took beyond their lower quartile, without the input.
    input_seconds: float  # What waiting for the input added to a step.
    last_rank_seconds: float | None = None  # The own work of whichever rank was last, with its pauses.
    alone_seconds: float | None = None  # The typical rank's work without communication.
    sent_bytes: float | None = None  # By one rank.
    are_alike: bool = True  # Whether all ranks have the same work, which the stages of a pipeline do not.
    links: Links | None = None
    loading: Loading | None = None
    adapter_gbits: float | None = None  # A node's adapters that its collectives used, together.
    fast_adapter_gbits: float | None = None  # Its InfiniBand, RoCE or Slingshot adapters, used or not.
    taken_seconds: float = 0.0  # What the checkup itself took, in all.
