"""From the names that a program gives its figures to those of an event."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable

from scalestudy.core.errors import StudyError
from scalestudy.engines.command.output import Figures

VALIDATION_SCORES = ("val_accuracy", "val_loss")
SCORES = (*VALIDATION_SCORES, "test_accuracy", "test_loss")
SPEEDS = ("samples_per_second", "tokens_per_second", "step_seconds")
_MEANINGFUL = {
    *SCORES,
    *SPEEDS,
    *("seconds", "logged_seconds", "start", "step", "epoch", "samples", "steps_covered", "includes_warm_up", "pause"),
    *("global_batch", "batch_per_device", "accumulation", "sequence_length", "devices", "has_another_run"),
}
_SPLITS = dict.fromkeys(("val", "valid", "validation", "eval", "dev"), "val") | {"test": "test", "predict": "test"}
_MEASURES = dict.fromkeys(("acc", "accuracy", "acc1", "acc@1", "top1"), "accuracy") | {"loss": "loss"}
# A number as Python prints it.
NUMBER = r"[-+]?(?:\d+\.?\d*(?:[eE][-+]?\d+)?|(?i:nan|inf))"


def words_of(name: str) -> list[str]:
    return re.split(r"[/_ .-]+", name.lower())


def split_of(name: str) -> str:
    """Whether a figure of this name belongs to "val", "test" or "train"."""
    return next((_SPLITS[word] for word in words_of(name) if word in _SPLITS), "train")


def score_names(names: Iterable[str]) -> dict[str, str]:
    """The event's name for each plain name of a score, such as `Loss/val`. If two would get the same, neither does."""
    claims = defaultdict(list)
    for name in set(names):
        words = [word for word in words_of(name) if word != "epoch"]
        measures = [_MEASURES[word] for word in words if word in _MEASURES]
        if len(words) == 2 and measures and split_of(name) != "train":
            claims[f"{split_of(name)}_{measures[0]}"].append(name)
    return {claimants[0]: score for score, claimants in claims.items() if len(claimants) == 1}


def renamed(logged: Figures, scores: dict[str, str], in_percent: bool) -> Figures:
    """The figures with the `scores` under their new names. No other figure takes a name that has a meaning."""
    figures = {}
    for name, value in logged.items():
        if name in scores:
            is_accuracy = scores[name].endswith("accuracy")
            figures[scores[name]] = fraction(name, value, in_percent) if is_accuracy else value
        elif math.isfinite(value):
            figures[f"{name}_as_logged" if name in _MEANINGFUL else name] = value
    return figures


def fraction(name: str, accuracy: float, in_percent: bool) -> float:
    """The accuracy that a program logged under that name, as a fraction."""
    return as_fraction(accuracy, in_percent, origin=f"The program logged it as {name}")


def as_fraction(accuracy: float, in_percent: bool, origin: str) -> float:
    """Its size never decides its unit: a run that collapsed to 1% would then score 100%. `origin` ends the error."""
    highest = 100 if in_percent else 1
    if highest < accuracy < math.inf:
        advice = "" if in_percent else "; if it is in percent, set `accuracy_unit: percent`"
        raise StudyError(f"{accuracy:g} is too high for an accuracy{advice}. {origin}")
    return accuracy / highest


def has_score(event: Figures) -> bool:
    return any(name in event for name in SCORES)
