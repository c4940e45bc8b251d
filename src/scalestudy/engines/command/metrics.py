"""The figures in one line of a program's output: by the user's patterns, or from MLPerf's log format."""

import json
import math
import re
from collections.abc import Sequence

from scalestudy.core.errors import StudyError

MLPERF = "mlperf"  # In place of a pattern.
SPEED, START = "samples_per_second", "start"
GROUPS = (SPEED, "step", "epoch", "val_accuracy", "val_loss", "test_accuracy", "test_loss", START)
Figures = dict[str, float]
# What a pattern such as [0-9.]+ leaves of 1,234.5, of 1e-3 or of 12k. Its start alone would be wrong by far.
_GOES_ON = re.compile(r"(,\d{3})+(?!\d)|\.\d|[eE][-+]?\d")
_THOUSANDS = re.compile(r" ?[kKM](\b|tok|sam|im|it|seq)")
_NOT_FINITE, _STAND_IN = re.compile(r"(?i)-?\b(nan|inf)\b"), "7654321098"
_MLLOG_KEYS = {"eval_accuracy": "val_accuracy", "eval_loss": "val_loss", "throughput": SPEED}
_MLLOG_POSITIONS = {"epoch_num": "epoch", "step_num": "step", "samples_count": "samples"}


def groups_of(patterns: Sequence[str]) -> set[str]:
    return {name for pattern in patterns if pattern != MLPERF for name in re.compile(pattern).groupindex}


def figures_in(line: str, pattern: str, in_percent: bool) -> Figures | None:
    """None if the line does not match. Accuracies come as fractions."""
    if pattern == MLPERF:
        found = _mllog(line)
        return found and {name: _fraction(name, value, in_percent, line) for name, value in found.items()}
    # A pattern for digits would pass over the very lines that show a divergence.
    spellings = [line, *(_NOT_FINITE.sub(f"{_STAND_IN}{end}", line) for end in (".0", ""))]
    if not (match := next(filter(None, (re.search(pattern, one) for one in dict.fromkeys(spellings))), None)):
        return None
    found = {}
    for name, text in match.groupdict().items():
        if text is not None:
            after = match.string[match.end(name) :]
            value = 0.0 if name == START else math.nan if _STAND_IN in text else _number(name, text, after, line)
            has_sign = (text + after).lstrip("0123456789., ").startswith("%")
            found[name] = _fraction(name, value, in_percent or has_sign, line)
    return found


def _fraction(name: str, value: float, in_percent: bool, line: str) -> float:
    """The unit is never guessed from the size: a run that collapsed to 1% would then score 100%."""
    if not name.endswith("accuracy"):
        return value
    if (100 if in_percent else 1) < value < math.inf:
        mend = "" if in_percent else "; if it is in percent, set `accuracy_unit: percent`"
        raise StudyError(f"{value:g} is too high for an accuracy{mend}. The line is: {line}")
    return value / 100 if in_percent else value


def _number(name: str, text: str, after: str, line: str) -> float:
    text = text.strip().removesuffix("%").rstrip(".,")
    if text[-1:].isdigit() and (_GOES_ON.match(after) or (name == SPEED and _THOUSANDS.match(after))):
        raise StudyError(f'the group {name} took only "{text}" of the number in: {line}')
    try:
        return float(text.replace(",", "") if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text) else text)
    except ValueError:
        raise StudyError(f'the group {name} took "{text}", which is no number, from: {line}') from None


def _mllog(line: str) -> Figures | None:
    _, mark, text = line.partition(":::MLLOG")
    try:
        event = json.JSONDecoder().raw_decode(text.strip())[0] if mark else None
    except ValueError:  # Two processes wrote at once.
        return None
    if not isinstance(event, dict):
        return None
    key, value, metadata = event.get("key"), event.get("value"), event.get("metadata")
    given = value if key == "tracked_stats" and isinstance(value, dict) else {str(key): value}
    found = {own: given[name] for name, own in _MLLOG_KEYS.items() if name in given}
    if key == "run_start":
        found[START] = 0
    if found and isinstance(metadata, dict):
        found |= {own: metadata[name] for name, own in _MLLOG_POSITIONS.items() if name in metadata}
    if found and isinstance(event.get("time_ms"), int | float):
        found["logged_seconds"] = event["time_ms"] / 1000
    return {name: float(value) for name, value in found.items() if isinstance(value, int | float)}


def has_diverged(figures: Figures) -> bool:
    return not all(math.isfinite(figures.get(name, 0)) for name in ("val_loss", "val_accuracy"))
