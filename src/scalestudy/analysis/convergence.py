"""Accuracy after equal epochs, and time to a target."""

from collections.abc import Sequence
from statistics import fmean, geometric_mean

import pandas as pd

from scalestudy.analysis.intervals import NAN, around_level, around_ratio, difference, exactly_one, with_bounds
from scalestudy.analysis.points import POINT_COLUMNS, Point, Row, points, values

NOT_MEASURED = "not measured"
_COLUMNS = (
    *("lr", "test_accuracy", "test_loss", "val_loss"),
    *("accuracy_difference", "accuracy_difference_low", "accuracy_difference_high", "parity", "parity_margin"),
    *("target", "reached", "seconds_to_target", "seconds_to_target_low", "seconds_to_target_high"),
    *("speedup_to_target", "speedup_to_target_low", "speedup_to_target_high"),
)


def seconds_to_target(curve: pd.DataFrame, metric: str, value: float) -> float:
    """The training time at the first validation that meets the target, or NaN."""
    met = curve[curve[metric] <= value if metric == "val_loss" else curve[metric] >= value]
    return float(met["train_seconds"].iloc[0]) if len(met) else NAN


def convergence_table(cells: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
    """A row for each point. `cells` is as `points` asks, with a value for each cell under the same column names."""
    table = pd.DataFrame([_row(point, axes) for point in points(cells)], columns=[*axes, *_COLUMNS, *POINT_COLUMNS])
    return table.astype({"reached": "Int64"})


def _row(point: Point, axes: Sequence[str]) -> Row:
    done = [row for row in point.cells if row["status"] == "done"]
    row = point.describe(axes, len(point.cells), len(point.baseline))
    notes = [row["note"]]
    if unscored := len(done) - len(values(done, "test_accuracy")):
        notes.append(f"{unscored} of {len(done)} not evaluated")
    if any(one["met_at_once"] for one in point.cells + point.baseline):
        notes.append("some cells had met the target by their first validation, so their time to it is an upper bound")
    row["note"] = "; ".join(filter(None, notes))
    for column in ("test_accuracy", "test_loss", "val_loss"):
        row[column] = fmean(found) if (found := values(done, column)) else NAN
    return row | {key: point.first[key] for key in ("lr", "parity_margin", "target")} | _parity(point) | _time(point)


def _parity(point: Point) -> Row:
    if point.is_baseline:
        return {"parity": "baseline"}
    accuracies, base = (values(rows, "test_accuracy") for rows in (point.cells, point.baseline))
    _, low, high = gap = difference(accuracies, base)
    margin = point.first["parity_margin"]
    if base and point.cells and all(row["status"] == "diverged" for row in point.cells):
        verdict = "fails"
    elif not (accuracies and base):
        verdict = NOT_MEASURED
    elif high < -margin:
        verdict = "fails"
    elif low > -margin and all(row["status"] == "done" for row in point.cells + point.baseline):
        verdict = "holds"
    else:
        verdict = "inconclusive"
    return {"parity": verdict, **with_bounds("accuracy_difference", gap)}


def _time(point: Point) -> Row:
    if not point.first["target"]:
        return {}
    times, base_times = (values(rows, "seconds_to_target") for rows in (point.cells, point.baseline))
    row: Row = {"reached": len(times)}
    # A mean over the cells that happened to arrive would flatter the point.
    if times and len(times) == len(point.cells):
        seconds = geometric_mean(times)
        row |= with_bounds("seconds_to_target", around_level(seconds, times))
        if point.is_baseline:
            row |= with_bounds("speedup_to_target", exactly_one(times))
        elif base_times and len(base_times) == len(point.baseline):
            row |= with_bounds(
                "speedup_to_target", around_ratio(geometric_mean(base_times) / seconds, base_times, times)
            )
    return row
