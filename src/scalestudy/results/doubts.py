"""Reasons to distrust a figure. A verdict reads a doubt's kind; its words are only shown."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum, auto

from scalestudy.core.keys import Settings
from scalestudy.results.setup import Setup


class DoubtKind(StrEnum):
    # About the runs behind a figure.
    UNRELIABLE = auto()  # A run was oversubscribed, suspended or too short.
    OUT_OF_MEMORY = auto()
    DIVERGED = auto()
    FAILED = auto()
    UNFINISHED = auto()
    NO_TEST_SCORE = auto()
    ONE_REPEAT = auto()
    EQUAL_REPEATS = auto()
    UNEQUAL_EPOCHS = auto()
    OTHER_DEVICE_MODELS = auto()
    MIXED_SCHEDULERS = auto()
    MIXED_TRANSPORTS = auto()
    MIXED_REVISIONS = auto()  # Some ran before a change to scalestudy that made such cells faster.
    # About what was seen of a user's program.
    BATCH_CONFLICT = auto()  # It did not use the batch that the config declares.
    UNKNOWN_WORK = auto()  # The samples of a step could not be told.
    NOT_ONE_JOB = auto()  # Its ranks did not train together, or were not one for each device.
    PAUSES = auto()
    UNCLEAR_OUTPUT = auto()  # What it printed can be read in more than one way.
    PARTIAL_SCORES = auto()  # A score may be that of only a part of a validation.
    # About a speed.
    WIDE_SPREAD = auto()
    SHORT_WINDOW = auto()
    BUFFERED_OUTPUT = auto()
    BUSY_MACHINE = auto()
    THROTTLED = auto()
    SHARED_NODE = auto()
    SHARED_FABRIC = auto()
    ONE_PLACEMENT = auto()
    SLOW_DEVICE = auto()  # A rank computed more slowly than the others.
    SLOW_LINK = auto()  # A node's link, or a job's whole fabric, was slower than the others.
    IMPRECISE = auto()  # The repeats that `precision_goal` may add did not reach it.
    ABOVE_IDEAL = auto()
    ABOVE_PEAK = auto()  # The MFU is above 1.
    INPUT_BOUND = auto()
    # About a time to target, or what it is compared with.
    NO_BASELINE = auto()
    MET_AT_ONCE = auto()
    COARSE_GRID = auto()
    START_UP = auto()  # A command's clock ran while it started.
    MISSED_TARGET = auto()
    UNTUNED = auto()
    UNTUNED_LENGTH = auto()
    OPEN_SEARCH = auto()  # A better candidate may lie beside the winner.
    TUNING = auto()
    CONFIGURED_WAS_SOONER = auto()
    # About the full run.
    BEYOND_CRITICAL_BATCH = auto()
    # About a published figure.
    UNEXPLAINED_MFU = auto()
    # About a prediction.
    UNKNOWN_COMMUNICATION = auto()
    FAR_BEYOND = auto()
    UNMEASURED_BATCH = auto()
    SYNTHETIC_SPEED = auto()
    NO_STEP_IN_SCALE = auto()  # Only one device count has a reliable speed.
    SPEED_CEILING = auto()  # The whole job may get no faster.
    POOR_FIT = auto()  # The model was far off on points left out.
    UNTESTED_CHANGE = auto()  # Nothing tests a prediction for other hardware, or another batch.
    UNKNOWN_DEVICE = auto()  # No figures of both devices compare.
    INDIVISIBLE_BATCH = auto()
    IMPOSSIBLE_LAYOUT = auto()  # The model cannot be divided so.
    NOT_MEASURED = auto()  # It rests on published runs alone.
    DIVIDED_MODEL = auto()  # The model of a step does not cover a layout that divides the model.

    @property
    def words(self) -> str:
        return self.replace("_", " ").replace("mfu", "MFU")


# The kinds that say that a clock's reading may be wrong, whatever is then made of it.
OF_TIMINGS = frozenset(
    {
        DoubtKind.UNRELIABLE,
        DoubtKind.BATCH_CONFLICT,
        DoubtKind.UNKNOWN_WORK,
        DoubtKind.NOT_ONE_JOB,
        DoubtKind.PAUSES,
        DoubtKind.UNCLEAR_OUTPUT,
        DoubtKind.WIDE_SPREAD,
        DoubtKind.SHORT_WINDOW,
        DoubtKind.BUFFERED_OUTPUT,
        DoubtKind.BUSY_MACHINE,
        DoubtKind.THROTTLED,
        DoubtKind.SHARED_NODE,
        DoubtKind.SHARED_FABRIC,
        DoubtKind.ONE_PLACEMENT,
        DoubtKind.SLOW_DEVICE,
        DoubtKind.SLOW_LINK,
    }
)
OF_SICK_NODES = frozenset({DoubtKind.SLOW_DEVICE, DoubtKind.SLOW_LINK})
# The kinds that can touch an accuracy or a loss: those about which runs there are, and about their recipe.
OF_SCORES = frozenset(
    {
        DoubtKind.OUT_OF_MEMORY,
        DoubtKind.DIVERGED,
        DoubtKind.FAILED,
        DoubtKind.UNFINISHED,
        DoubtKind.NO_TEST_SCORE,
        DoubtKind.ONE_REPEAT,
        DoubtKind.EQUAL_REPEATS,
        DoubtKind.UNEQUAL_EPOCHS,
        DoubtKind.NOT_ONE_JOB,
        DoubtKind.PARTIAL_SCORES,
        DoubtKind.OTHER_DEVICE_MODELS,
        DoubtKind.OPEN_SEARCH,
        DoubtKind.TUNING,
    }
)


@dataclass(frozen=True, slots=True)
class Doubt:
    kind: DoubtKind
    text: str
    settled_by: str = ""  # For a prediction: the cell that would remove it, in words. For a stored one: a sentence.
    # From these, `analysis.advice` writes the lines of config that would settle it.
    found_at: Setup | None = field(default=None, compare=False)  # The point, which may not be the one that carries it.
    wanted: Settings = ()  # What a settling run needs, under the names of the config's keys, such as `devices`.
    cells: tuple[str, ...] = ()  # The cells to run again.

    @property
    def experiment(self) -> str:
        return self.found_at.experiment if self.found_at else ""

    @property
    def model(self) -> str:
        return self.found_at.model if self.found_at else ""


def has_kind(doubts: Iterable[Doubt], kind: DoubtKind) -> bool:
    return any(doubt.kind is kind for doubt in doubts)


def each_once(*groups: Iterable[Doubt]) -> tuple[Doubt, ...]:
    return tuple(dict.fromkeys(doubt for group in groups for doubt in group))


def kinds_of(doubts: Iterable[Doubt]) -> str:
    """The text of a `doubts` column."""
    return " ".join(dict.fromkeys(doubt.kind for doubt in doubts))


def kinds_in(text: str) -> list[DoubtKind]:
    """Those that a `doubts` column names. A later release's kinds are passed over."""
    words = text.split()
    return [kind for kind in DoubtKind if kind in words]


def note_of(doubts: Iterable[Doubt], remarks: Iterable[str] = ()) -> str:
    """The text of a `note` column. Unreliable timings are left out, as they have a column of their own."""
    texts = [doubt.text for doubt in doubts if doubt.kind is not DoubtKind.UNRELIABLE]
    return "; ".join(text for text in (*remarks, *texts) if text)


def what_settles(doubts: Iterable[Doubt]) -> list[str]:
    return list(dict.fromkeys(doubt.settled_by for doubt in doubts if doubt.settled_by))
