"""Reasons to distrust a figure. A verdict reads a doubt's kind; its words are only shown."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto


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
    OTHER_DEVICE_MODELS = auto()
    MIXED_SCHEDULERS = auto()
    MIXED_TRANSPORTS = auto()
    # About a speed.
    ABOVE_IDEAL = auto()
    INPUT_BOUND = auto()
    UNLIKE_SYNTHETIC = auto()
    # About a time to target, or what it is compared with.
    NO_BASELINE = auto()
    PROGRAM_CLOCK = auto()
    MET_AT_ONCE = auto()
    TUNING = auto()
    CONFIGURED_WAS_SOONER = auto()
    # About a prediction.
    UNKNOWN_COMMUNICATION = auto()
    FAR_BEYOND = auto()
    UNMEASURED_BATCH = auto()
    SYNTHETIC_SPEED = auto()


@dataclass(frozen=True, slots=True)
class Doubt:
    kind: DoubtKind
    text: str
    settled_by: str = ""  # What to run to remove it, where that is known.


def has_kind(doubts: Iterable[Doubt], kind: DoubtKind) -> bool:
    return any(doubt.kind is kind for doubt in doubts)


def note_of(doubts: Iterable[Doubt], remarks: Iterable[str] = ()) -> str:
    """The text of a `note` column. Unreliable timings are left out, as they have a column of their own."""
    texts = [doubt.text for doubt in doubts if doubt.kind is not DoubtKind.UNRELIABLE]
    return "; ".join(text for text in (*remarks, *texts) if text)


def what_settles(doubts: Iterable[Doubt]) -> list[str]:
    return list(dict.fromkeys(doubt.settled_by for doubt in doubts if doubt.settled_by))
