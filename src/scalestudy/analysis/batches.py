"""How large the batch can grow: a row for each family of series that has more than one global batch."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from scalestudy.analysis import critical_batch
from scalestudy.analysis.intervals import NAN, with_bounds
from scalestudy.analysis.parity import FAILS, HOLDS
from scalestudy.analysis.points import Row
from scalestudy.data.augment import STRENGTHS

_OF_POINTS = ("devices", "global_batch", "scaling", "lr_rule", "recipe")
_COLUMNS = (
    *("family", "baseline", "basis", "device_model", "classes", "baseline_batch"),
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
    rows = [
        {key: base[key] for key in (*shared, *_COLUMNS[:5], "noise_scale")}
        | _limits(points, base, tuning[tuning["family"] == family].to_dict("records"))
        for (family, _), table in convergence[convergence["repeats"] > 0].groupby(
            ["family", "device_model"], sort=False
        )
        if table["global_batch"].nunique() > 1
        for points in [table.to_dict("records")]
        for base in [point for point in points if point["is_baseline"]][:1]
    ]
    whole = dict.fromkeys(("x_holds", "x_fails", "y_holds", "y_fails"), "Int64")
    return pd.DataFrame(rows, columns=[*shared, *_COLUMNS]).astype(whole)


def _limits(points: list[Row], base: Row, candidates: list[Row]) -> Row:
    larger = [point for point in points if point["global_batch"] > base["global_batch"]]
    unchanged = [point for point in larger if not _changes(point, base)]
    row: Row = {"baseline_batch": base["global_batch"], "y_helped": ""}
    notes = []
    for name, tried in (("x", unchanged), ("y", larger if candidates or unchanged != larger else [])):
        if tried:
            row[f"{name}_holds"], row[f"{name}_fails"], beyond = _bracket(tried, base["global_batch"])
            notes += [f"for {name.upper()}, parity holds again at {_listed(beyond)}"] * bool(beyond)
    if row.get("y_holds", 0) > row.get("x_holds", base["global_batch"]):
        at_y = [point for point in larger if point["global_batch"] == row["y_holds"] and point["parity"] == HOLDS]
        row["y_helped"] = _helped(min(at_y, key=lambda point: len(_changes(point, base))), base, candidates)
    fitted, fit_notes = _critical(points)
    return row | fitted | {"note": "; ".join(notes + fit_notes)}


def _bracket(points: list[Row], baseline_batch: int) -> tuple[int, float, list[int]]:
    """The largest batch that holds below the smallest that fails, that one, and any that hold beyond it.

    A batch holds if one of its recipes does, and fails only if all do.
    """
    verdicts = defaultdict(set)
    for point in points:
        verdicts[point["global_batch"]].add(point["parity"])
    holding = sorted(batch for batch, found in verdicts.items() if HOLDS in found)
    fails = min((batch for batch, found in verdicts.items() if found == {FAILS}), default=NAN)
    beyond = [batch for batch in holding if batch > fails]
    return max({baseline_batch, *holding} - {*beyond}), fails, beyond


def _level(row: Row, setting: str) -> float:
    return list(STRENGTHS).index(row[setting]) if setting == "augmentation" else float(row[setting])


def _changes(point: Row, base: Row) -> dict[str, bool]:
    """The settings that differ from the baseline's, and whether each went up."""
    return {key: _level(point, key) > _level(base, key) for key in _CHANGES if point[key] != base[key]}


def _helped(point: Row, base: Row, candidates: list[Row]) -> str:
    """Each change, and where the trials can tell, what the winner gained over the best candidate without it."""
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
        else:
            gain = f" ({100 * (winner['val_accuracy'] - without.max()):+.1f} points in the trials)"
        words.append(_CHANGES[setting][raised] + gain)
    return " and ".join(words)


def _critical(points: list[Row]) -> tuple[Row, list[str]]:
    """From the recipe that needed the fewest samples at each batch."""
    if not points[0]["target"]:
        return {}, []
    fewest = pd.DataFrame(points).groupby("global_batch")["samples_to_target"].min()
    reached, missed = fewest.dropna(), fewest.index[fewest.isna()].tolist()
    found = critical_batch.fit(reached.index.tolist(), reached.tolist())
    notes = []
    if len(reached) >= critical_batch.LEAST_BATCHES:
        notes += [f"the fit leaves out {_listed(missed)}, where the target was not reached"] * bool(missed)
        if any(point["met_at_once"] for point in points):
            notes.append("some cells met the target by their first validation; raise `validations_per_epoch`")
    return with_bounds("critical_batch", found[:3]) | {"least_samples": found.least_samples}, notes


def _listed(batches: list[int]) -> str:
    return " and ".join(f"{batch:,}" for batch in batches)
