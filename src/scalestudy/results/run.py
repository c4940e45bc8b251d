"""What the analysis knows of a cell, an imported log or a published row. A figure that is not known is NaN or None."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from scalestudy.core.checkup import Checkup
from scalestudy.core.fabrics import FabricFault
from scalestudy.core.keys import Role
from scalestudy.core.profile import Profile, RankProfile
from scalestudy.results.checkup_figures import CheckupFigures
from scalestudy.results.doubts import Doubt, DoubtKind, has_kind, kinds_of
from scalestudy.results.setup import Setup
from scalestudy.results.speed import Speed
from scalestudy.stats.estimate import NAN, Estimate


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
    adapter_gbits: float = NAN
    all_reduce_bus_bytes_per_second: float = NAN
    all_gather_bus_bytes_per_second: float = NAN
    reduce_scatter_bus_bytes_per_second: float = NAN
    startup_seconds: float = NAN
    train_seconds: float = NAN
    validation_seconds: float = NAN
    timed_seconds: float = NAN
    tokens_per_second: float = NAN
    pause_seconds: float = NAN
    busy_share: float = NAN
    throttled_share: float = NAN
    clock: str = ""  # What else a command's clock includes.
    clock_has_pauses: bool = False  # The time to target is meant to include the program's evaluations.
    startup_on_clock_seconds: float = NAN  # About how much of a command's time to target is its start-up.


@dataclass(frozen=True, kw_only=True)
class Scores:
    """The figures of a cell's evaluation.json, under the same names."""

    test_accuracy: float = NAN
    test_top5_accuracy: float = NAN
    test_loss: float = NAN
    test_images: int | None = None
    # Each metric's scores on fixed, disjoint blocks of the test split.
    test_blocks: Mapping[str, Sequence[float | None]] = field(default_factory=dict)
    deviation: float = NAN  # Of the one score of a published row that stands for several runs.


@dataclass(frozen=True, kw_only=True)
class Learning:
    """What a learning curve shows. The target is looked up in it, so a new target trains nothing again."""

    val_accuracy: float = NAN
    val_loss: float = NAN
    epochs_in_all: float = NAN  # At the last validation.
    samples_in_all: float = NAN
    has_reached: bool = False
    is_buffered: bool = False  # Whether a command's validations came in bursts, later than they were made.
    met_at_once: bool = False
    steps_to_target: float = NAN
    samples_to_target: float = NAN
    seconds_to_target: float = NAN
    # The same at the validation before, which fell short. The run arrived somewhere between the two.
    steps_before_target: float = NAN
    samples_before_target: float = NAN
    seconds_before_target: float = NAN
    share_of_validations: float = NAN  # Those until the target, over all.
    noise_probes: tuple[tuple[float, float], ...] = ()  # One sample's gradient variance, and the squared gradient.


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """The most that one of its workers recorded, under the same names."""

    parameters: int | None = None
    peak_host_bytes: int | None = None
    peak_device_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What its timed steps used of the devices."""

    # These three are figures of its outcome.json.
    peak_memory_bytes: int | None = None
    watts: float = NAN
    joules_per_step: float = NAN
    mfu: float = NAN
    model_tflops: float = NAN  # Of one device, in a second.
    flops_precision: str = ""
    why_no_mfu: str = ""
    device_memory_gb: float | None = None

    @property
    def has_figures(self) -> bool:
        return bool(self.peak_memory_bytes) or self.model_tflops > 0 or self.watts > 0


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a run ran."""

    device_model: str = ""
    is_on_gpus: bool = False
    host_names: tuple[str, ...] = ()
    devices_by_node: tuple[int, ...] = ()
    transport: str = ""
    fabric_fault: FabricFault | None = None  # If its collectives went over TCP beside a faster network.
    rdma_available: bool = False
    speed_revisions: tuple[int, ...] = ()  # Those of the engine's code that trained its steps. A higher one is faster.
    job_id: str = ""  # Empty outside SLURM.
    exclusive: bool | None = None
    started: float = NAN  # In seconds since 1970.
    shared_node: bool = False  # Whether another cell of the study ran on one of its nodes while it was timed.
    shared_fabric: bool = False  # Whether it spans nodes, and so did another cell that ran while it was timed.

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
    usage: Usage = field(default_factory=Usage)
    place: Place = field(default_factory=Place)
    checkup: Checkup | None = None  # None unless it was recorded.
    profile: Profile | None = None  # None unless it was asked for.
    doubts: tuple[Doubt, ...] = ()
    note: str = ""
    figures: Mapping[str, float] = field(default_factory=dict)  # What else a command printed, by its groups' names.

    @property
    def speed(self) -> Speed:
        return Speed(Estimate(self.per_second), self.setup.unit)

    @property
    def adapter_gbits(self) -> float:
        """A network cell has it without a checkup."""
        return self.checkup_figures.adapter_gbits if self.checkup else self.timings.adapter_gbits

    @property
    def profiled(self) -> RankProfile:
        return (self.profile or Profile()).typical

    @property
    def tokens_to_target(self) -> float:
        return self.learning.samples_to_target * self.setup.tokens_per_sample

    @cached_property
    def checkup_figures(self) -> CheckupFigures:
        return CheckupFigures.of(self.checkup, self.timings.step_seconds, self.setup.samples_per_device)

    @property
    def unreliable(self) -> bool:
        return has_kind(self.doubts, DoubtKind.UNRELIABLE)

    @property
    def doubt_kinds(self) -> str:
        return kinds_of(self.doubts)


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
    time_winner: bool = False  # Under `tune.epochs`: the soonest at the target, of every length.

    @property
    def tokens_to_target(self) -> float:
        return self.samples_to_target * self.setup.tokens_per_sample

    @property
    def cells(self) -> str:
        return " ".join(self.cell_names)
