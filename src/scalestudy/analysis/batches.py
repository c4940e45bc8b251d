"""How large the batch can grow: a row for each family of series that has more than one global batch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import pandas as pd

from scalestudy.analysis import critical_batch
from scalestudy.analysis.convergence import NOT_MEASURED, NOT_REACHED
from scalestudy.analysis.intervals import NAN, logs_behind, with_bounds
from scalestudy.analysis.parity import FAILS, HOLDS
from scalestudy.analysis.points import Row, grouped
from scalestudy.tasks.images.augment import level

_OF_POINTS = ("devices", "global_batch", "scaling", "lr_rule", "recipe")
_COLUMNS = (
    *("family", "baseline", "basis", "device_model", "classes", "baseline_batch", "has_trials"),
    *("x_holds", "x_fails", "y_holds", "y_fails", "y_helped"),
    *("critical_batch", "critical_batch_low", "critical_batch_high", "least_samples", "noise_scale", "note"),
)
_CHANGES = {  # In words, down and up.
    "lr": ("a lower rate", "a higher rate"),
    "augmentation": ("less augmentation", "more augmentation"),
    "warmup_epochs": ("a shorter warm-up", "a longer warm-up"),
}


def batch_table(convergence: pd.DataFrame, tuning: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
    shared = [axis for axis in axes if axis not in _OF_POINTS]
    rows = []
    trials = {rows[0]["family"]: rows for rows in grouped(tuning.to_dict("records"), "family")}
    for planned in grouped(convergence.to_dict("records"), "family"):
        candidates = trials.get(planned[0]["family"], [])
        bases = {row["device_model"]: row for row in reversed(planned) if row["is_baseline"] and row["repeats"]}
        for model, base in bases.items() if len({row["global_batch"] for row in planned}) > 1 else ():
            points = [row for row in planned if row["device_model"] == model or not row["repeats"]]
            rows.append(
                {key: base[key] for key in (*shared, *_COLUMNS[:5], "noise_scale")} | _limits(points, base, candidates)
            )
    whole = dict.fromkeys(("x_holds", "x_fails", "y_holds", "y_fails"), "Int64")
    return pd.DataFrame(rows, columns=[*shared, *_COLUMNS]).astype(whole)


def _limits(points: list[Row], base: Row, candidates: list[Row]) -> Row:
    larger = [point for point in points if point["global_batch"] > base["global_batch"]]
    unchanged = [point for point in larger if pd.notna(point["augmentation"]) and not _changes(point, base)]
    row: Row = {"baseline_batch": base["global_batch"], "has_trials": bool(candidates), "y_helped": ""}
    notes = []
    for name, tried in (("x", unchanged), ("y", larger if candidates or len(unchanged) < len(larger) else [])):
        if tried:
            row[f"{name}_holds"], row[f"{name}_fails"], doubts = _bracket(tried, base["global_batch"])
            notes += [f"for {name.upper()}, parity {doubt}" for doubt in doubts]
    if row.get("y_holds", 0) > row.get("x_holds", base["global_batch"]) and (candidates or unchanged):
        at_y = [point for point in larger if point["global_batch"] == row["y_holds"] and point["parity"] == HOLDS]
        row["y_helped"] = _helped(min(at_y, key=lambda point: len(_changes(point, base))), base, candidates)
    fitted, fit_notes = _critical(points)
    return row | fitted | {"note": "; ".join(notes + fit_notes)}


def _bracket(points: list[Row], baseline_batch: int) -> tuple[int, float, list[str]]:
    """The largest batch that holds below the smallest that fails, that one, and what else a reader should know.

    A batch holds if one of its recipes does, and fails only if all have run and do.
    """
    verdicts = defaultdict(set)
    for point in points:
        verdicts[point["global_batch"]].add(point["parity"])
    holding = {batch for batch, found in verdicts.items() if HOLDS in found}
    fails = min((batch for batch, found in verdicts.items() if found == {FAILS}), default=NAN)
    holds = max({baseline_batch, *(batch for batch in holding if not batch > fails)})
    between = {batch for batch in verdicts if batch > holds and not batch >= fails}
    unmeasured = {batch for batch in between if NOT_MEASURED in verdicts[batch]}
    diverged = {point["global_batch"] for point in points if point["diverged"]} & between - unmeasured
    doubts = {
        "is inconclusive at": between - unmeasured - diverged,
        "cannot hold, as some runs diverged, at": diverged,
        f"is {NOT_MEASURED} at": unmeasured,
        "holds again at": {batch for batch in holding if batch > fails},
    }
    return holds, fails, [f"{words} {_listed(batches)}" for words, batches in doubts.items() if batches]


def _level(row: Row, setting: str) -> float:
    """A command has no value for what it is not told."""
    return level(row[setting]) if pd.notna(row[setting]) else 0


def _changes(point: Row, base: Row) -> dict[str, bool]:
    """The settings that differ from the baseline's, and whether each went up."""
    differing = (key for key in _CHANGES if point[key] != base[key] and _level(point, key) != _level(base, key))
    return {key: _level(point, key) > _level(base, key) for key in differing}


def _helped(point: Row, base: Row, candidates: list[Row]) -> str:
    """Each change with what the winner gained over the best candidate without it; but none that gained nothing."""
    own = [one for one in candidates if all(one[key] == point[key] for key in ("devices", "global_batch"))]
    winner = next((one for one in own if one["winner"]), None)
    words = []
    for setting, raised in _changes(point, base).items():
        sign = 1 if raised else -1
        without = pd.Series(
            [one["val_accuracy"] for one in own if sign * _level(one, setting) <= sign * _level(base, setting)]
        )
        if winner is None or without.empty:
            gain = ""
        elif without.isna().all():
            gain = " (no trial without it ran to its end)"
        elif winner["val_accuracy"] <= without.max():
            continue
        else:
            gain = f" ({100 * (winner['val_accuracy'] - without.max()):+.1f} points in the trials)"
        words.append(_CHANGES[setting][raised] + gain)
    return " and ".join(words)


def _critical(points: list[Row]) -> tuple[Row, list[str]]:
    """From the recipe that needed the fewest samples at each batch."""
    reached = [point for point in points if pd.notna(point["samples_to_target"])]
    fewest = {one["global_batch"]: one for one in sorted(reached, key=lambda one: -one["samples_to_target"])}
    runs = [
        logs_behind(one["samples_to_target"], one["samples_to_target_high"], one["repeats"]) for one in fewest.values()
    ]
    found, notes = critical_batch.fit(list(fewest), runs), []
    if len(fewest) >= critical_batch.LEAST_BATCHES:
        unmeasured = {point["global_batch"] for point in points if point["target_status"] == NOT_MEASURED}
        missed = {point["global_batch"] for point in points if point["target_status"] == NOT_REACHED}
        if missed := missed - unmeasured - fewest.keys():
            notes.append(f"the fit leaves out {_listed(missed)}, where the target was not reached")
        if unmeasured:
            notes.append(f"the fit lacks results at {_listed(unmeasured)}")
        if any(point["met_at_once"] for point in points):
            notes.append("some cells met the target by their first validation; raise `validations_per_epoch`")
    return with_bounds("critical_batch", found[:3]) | {"least_samples": found.least_samples}, notes


def _listed(batches: Iterable[int]) -> str:
    return " and ".join(f"{batch:,}" for batch in sorted(batches))
