"""The figures in one line of a program's output: by the user's patterns, or from MLPerf's log format."""

import json
import math
import re
from collections.abc import Sequence

from scalestudy.errors import StudyError

MLPERF = "mlperf"  # In place of a pattern.
SPEED, START = "samples_per_second", "start"
GROUPS = (SPEED, "step", "epoch", "val_accuracy", "val_loss", "test_accuracy", "test_loss", START)
Figures = dict[str, float]
_MLLOG_KEYS = {"eval_accuracy": "val_accuracy", "eval_loss": "val_loss", "throughput": SPEED}
_MLLOG_POSITIONS = {"epoch_num": "epoch", "step_num": "step", "samples_count": "samples"}


def groups_of(patterns: Sequence[str]) -> set[str]:
    return {name for pattern in patterns if pattern != MLPERF for name in re.compile(pattern).groupindex}


def figures_in(line: str, pattern: str) -> Figures | None:
    """None if the line does not match."""
    if pattern == MLPERF:
        return _mllog(line)
    if not (match := re.search(pattern, line)):
        return None
    found = {}
    for name, text in match.groupdict().items():
        if text is not None:
            after = line[match.end(name) :]
            found[name] = 0.0 if name == START else _number(name, text, after, line)
            if name.endswith("accuracy") and (text + after).lstrip("0123456789., ").startswith("%"):
                found[name] /= 100
    return found


def _number(name: str, text: str, after: str, line: str) -> float:
    text = text.strip().removesuffix("%").rstrip(".,")
    # A pattern such as [0-9.]+ takes only the start of 1,234.5, of 1e-3 or of 12k, which would be wrong by far.
    if re.match(r",\d{3}(?![\d.]*,?\d)|,\d{3}(\.\d+)?(\s|$)|[eE][-+]?\d|[kKM]\b", after) and text[-1:].isdigit():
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
        found["seconds"] = event["time_ms"] / 1000
    return {name: float(value) for name, value in found.items() if isinstance(value, int | float)}


def has_diverged(figures: Figures) -> bool:
    return not all(math.isfinite(figures.get(name, 0)) for name in ("val_loss", "val_accuracy"))
