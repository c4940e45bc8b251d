"""The figures in one line of a program's output: by the user's patterns, or from MLPerf's log format."""

import json
import math
import re
from collections.abc import Sequence

from scalestudy.core.errors import StudyError

MLPERF = "mlperf"  # A config may give this in place of a pattern.
SPEED, START = "samples_per_second", "start"
GROUPS = (SPEED, "step", "epoch", "val_accuracy", "val_loss", "test_accuracy", "test_loss", START)
Figures = dict[str, float]
# What a pattern such as [0-9.]+ leaves of 1,234.5, of 1e-3 or of 12k. Its start alone would be wrong by far.
_GOES_ON = re.compile(r"(,\d{3})+(?!\d)|\.\d|[eE][-+]?\d")
_THOUSANDS = re.compile(r" ?[kKM](\b|tok|sam|im|it|seq)")
_NOT_FINITE = re.compile(r"(?i)-?\b(nan|inf)\b")
_STAND_IN = "7654321098"  # Digits that take the place of a nan or an inf, for a pattern that matches only digits.
_MLLOG_KEYS = {"eval_accuracy": "val_accuracy", "eval_loss": "val_loss", "throughput": SPEED}
_MLLOG_POSITIONS = {"epoch_num": "epoch", "step_num": "step", "samples_count": "samples"}


def groups_of(patterns: Sequence[str]) -> set[str]:
    return {name for pattern in patterns if pattern != MLPERF for name in re.compile(pattern).groupindex}


def figures_in(line: str, pattern: str, in_percent: bool) -> Figures | None:
    """The figures that the pattern finds in the line, with accuracies as fractions; or None if it does not match."""
    if pattern == MLPERF:
        logged = _mllog_figures(line)
        if logged is None:
            return None
        return {name: _fraction(name, value, in_percent, line) for name, value in logged.items()}
    match = _search(pattern, line)
    if match is None:
        return None
    figures = {}
    for name, text in match.groupdict().items():
        if text is None:
            continue
        after = match.string[match.end(name) :]
        if name == START:
            value = 0.0
        elif _STAND_IN in text:
            value = math.nan
        else:
            value = _number(name, text, after, line)
        has_percent_sign = (text + after).lstrip("0123456789., ").startswith("%")
        figures[name] = _fraction(name, value, in_percent or has_percent_sign, line)
    return figures


def _search(pattern: str, line: str) -> re.Match[str] | None:
    """A pattern for digits would pass over the very lines that show a divergence, so those are also tried as digits."""
    spellings = (line, _NOT_FINITE.sub(f"{_STAND_IN}.0", line), _NOT_FINITE.sub(_STAND_IN, line))
    for spelling in dict.fromkeys(spellings):
        if match := re.search(pattern, spelling):
            return match
    return None


def _fraction(name: str, value: float, in_percent: bool, line: str) -> float:
    """An accuracy as a fraction. Its size never decides its unit: a run that collapsed to 1% would then score 100%."""
    if not name.endswith("accuracy"):
        return value
    highest = 100 if in_percent else 1
    if highest < value < math.inf:
        advice = "" if in_percent else "; if it is in percent, set `accuracy_unit: percent`"
        raise StudyError(f"{value:g} is too high for an accuracy{advice}. The line is: {line}")
    return value / 100 if in_percent else value


def _number(name: str, text: str, after: str, line: str) -> float:
    """The number in the `text` that a group took. `after` is the rest of the line."""
    text = text.strip().removesuffix("%").rstrip(".,")
    goes_on = _GOES_ON.match(after) or (name == SPEED and _THOUSANDS.match(after))
    if goes_on and text[-1:].isdigit():
        raise StudyError(f'the group {name} took only "{text}" of the number in: {line}')
    has_thousands_commas = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text)
    try:
        return float(text.replace(",", "") if has_thousands_commas else text)
    except ValueError:
        raise StudyError(f'the group {name} took "{text}", which is no number, from: {line}') from None


def _mllog_figures(line: str) -> Figures | None:
    """The figures of a line in MLPerf's format, or None for any other line."""
    _, mark, text = line.partition(":::MLLOG")
    if not mark:
        return None
    try:
        event, _ = json.JSONDecoder().raw_decode(text.strip())
    except ValueError:  # Two processes wrote at once.
        return None
    if not isinstance(event, dict):
        return None
    key, value, metadata = event.get("key"), event.get("value"), event.get("metadata")
    logged = value if key == "tracked_stats" and isinstance(value, dict) else {str(key): value}
    figures = {name: logged[mllog_key] for mllog_key, name in _MLLOG_KEYS.items() if mllog_key in logged}
    if key == "run_start":
        figures[START] = 0
    if figures and isinstance(metadata, dict):
        figures |= {name: metadata[mllog_key] for mllog_key, name in _MLLOG_POSITIONS.items() if mllog_key in metadata}
    if figures and isinstance(event.get("time_ms"), int | float):
        figures["logged_seconds"] = event["time_ms"] / 1000
    return {name: float(value) for name, value in figures.items() if isinstance(value, int | float)}


def has_diverged(figures: Figures) -> bool:
    return not all(math.isfinite(figures.get(name, 0)) for name in ("val_loss", "val_accuracy"))
