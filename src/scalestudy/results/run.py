"""What the analysis knows of one result: a cell's, or a published row's. A figure that is not known is NaN or None."""

from dataclasses import dataclass, field
from enum import StrEnum

from scalestudy.core.keys import Role
from scalestudy.results.doubts import Doubt, DoubtKind, has_kind
from scalestudy.results.estimate import NAN, Estimate, Speed
from scalestudy.results.setup import Setup


class Status(StrEnum):
    DONE = "done"
    DIVERGED = "diverged"
    OUT_OF_MEMORY = "out_of_memory"
    FAILED = "failed"
    RUNNING = "running"
    PENDING = "pending"
    MISSING = "missing"

    @property
    def words(self) -> str:
        return self.replace("_", " ")

    @property
    def is_measured(self) -> bool:
        """Whether the run trained, and so counts as a repeat of its point."""
        return self in (Status.DONE, Status.DIVERGED)

    @property
    def is_to_come(self) -> bool:
        return self in (Status.RUNNING, Status.PENDING, Status.MISSING)


class TargetStatus(StrEnum):
    REACHED = "reached"
    NOT_REACHED = "not reached"
    NOT_MEASURED = "not measured"


@dataclass(frozen=True, kw_only=True)
class Timings:
    """The figures of a cell's outcome.json, under the same names."""

    step_seconds: float = NAN
    input_seconds: float = NAN
    sync_seconds: float = NAN
    bytes_per_step: float = NAN
    median_step_seconds: float = NAN
    p95_step_seconds: float = NAN
    longest_step_seconds: float = NAN
    slowest_rank: int | None = None
    slowest_node: str | None = None
    slowest_factor: float = NAN
    latency_seconds: float = NAN
    bytes_per_second: float = NAN
    link_gbits: float = NAN
    startup_seconds: float = NAN
    train_seconds: float = NAN
    validation_seconds: float = NAN
    clock: str = ""  # What else a command's clock includes.


@dataclass(frozen=True, kw_only=True)
class Scores:
    """The figures of a cell's evaluation.json, under the same names."""

    test_accuracy: float = NAN
    test_top5_accuracy: float = NAN
    test_loss: float = NAN
    test_images: int | None = None
    accuracy_deviation: float = NAN  # Of a published row that stands for several runs.


@dataclass(frozen=True, kw_only=True)
class Learning:
    """What a learning curve shows. The target is looked up in it, so a new target trains nothing again."""

    val_accuracy: float = NAN
    val_loss: float = NAN
    has_reached: bool = False
    met_at_once: bool = False
    steps_to_target: float = NAN
    samples_to_target: float = NAN
    seconds_to_target: float = NAN
    noise_probes: tuple[tuple[float, float], ...] = ()  # One sample's gradient variance, and the squared gradient.


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """The most that one of its workers recorded, under the same names."""

    parameters: int | None = None
    peak_host_bytes: int | None = None
    peak_device_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a run ran."""

    device_model: str = ""
    host_names: tuple[str, ...] = ()
    devices_by_node: tuple[int, ...] = ()
    transport: str = ""
    used_tcp: bool = False
    rdma_available: bool = False
    job_id: str = ""  # Empty outside SLURM.
    exclusive: bool | None = None

    @property
    def hosts(self) -> str:
        return " ".join(self.host_names)

    @property
    def layout(self) -> str:
        return "+".join(map(str, self.devices_by_node))


@dataclass(frozen=True, kw_only=True)
class Run:
    """One result in its place in one series. A cell that several series share is a run in each."""

    setup: Setup
    status: Status = Status.DONE
    role: Role = Role.REPEAT
    cell: str = ""  # Empty for a published row, and for a repeat whose recipe is not yet chosen.
    seed: int | None = None
    attempt: int | None = None
    repeats: int = 1  # A published row may give the mean of several runs.
    per_second: float = NAN  # In the set-up's unit. Read it through `speed`.
    timings: Timings = field(default_factory=Timings)
    scores: Scores = field(default_factory=Scores)
    learning: Learning = field(default_factory=Learning)
    footprint: Footprint = field(default_factory=Footprint)
    place: Place = field(default_factory=Place)
    doubts: tuple[Doubt, ...] = ()
    note: str = ""

    @property
    def speed(self) -> Speed:
        return Speed(Estimate(self.per_second), self.setup.unit)

    @property
    def unreliable(self) -> bool:
        return has_kind(self.doubts, DoubtKind.UNRELIABLE)


@dataclass(frozen=True, kw_only=True)
class TriedRecipe:
    """One candidate of tuning at one point, with the means of its trials."""

    setup: Setup
    cell_names: tuple[str, ...]
    status: Status  # That of the first trial that is not done, if there is one.
    val_accuracy: float
    val_loss: float
    target_status: TargetStatus
    samples_to_target: float
    seconds_to_target: float
    winner: bool
    note: str

    @property
    def cells(self) -> str:
        return " ".join(self.cell_names)
