"""Accuracy after equal epochs, and time to a target."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from scalestudy.analysis.critical_batch import noise_scale
from scalestudy.analysis.intervals import NAN, Summary, around_level, around_ratio, exactly_one, with_bounds
from scalestudy.analysis.parity import FAILS, HOLDS, INCONCLUSIVE, parity
from scalestudy.analysis.points import POINT_COLUMNS, Point, Row, label, points, values
from scalestudy.analysis.scaling import speed
from scalestudy.core.cell import TUNABLE
from scalestudy.core.means import mean_to_target

NOT_MEASURED, REACHED, NOT_REACHED = "not measured", "reached", "not reached"
FACTORS = ("throughput_speedup", "baseline_factor", "samples_factor", "other_factor")
_AS_PLANNED = (
    *TUNABLE,
    "parity_margin",
    "target",
    "is_time_baseline",
    "family",
    "task",
    "classes",
)
_WITH_BOUNDS = (
    *("accuracy_difference", "steps_to_target", "samples_to_target", "seconds_to_target"),
    *("speedup_to_target", "speedup_over_configured"),
)
COLUMNS = (
    *TUNABLE,
    *("test_accuracy", "test_loss", "val_loss", "parity", "parity_margin", "repeats_to_decide"),
    *("target", "reached", "target_status", "diverged", "met_at_once"),
    *(f"{name}{end}" for name in _WITH_BOUNDS for end in ("", "_low", "_high")),
    *FACTORS,
    *("noise_scale", "classes", "time_baseline", "is_time_baseline", "listed", "tuning_note", "family", "task"),
    *POINT_COLUMNS,
)


def convergence_table(cells: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
    """A row for each point. `cells` is as `points` asks, with a value for each cell under the same column names."""
    columns = list(dict.fromkeys([*axes, *COLUMNS]))
    table = pd.DataFrame([_row(point, axes) for point in points(cells)], columns=columns)
    return table.astype({"reached": "Int64", "repeats_to_decide": "Int64"})


def _row(point: Point, axes: Sequence[str]) -> Row:
    done = [row for row in point.cells if row["status"] == "done"]
    row = point.describe(axes, len(point.cells), len(point.baseline))
    row |= {key: point.first[key] for key in (*_AS_PLANNED, "listed", "tuning_note")}
    row |= {column: Summary.of(values(done, column)).mean for column in ("test_accuracy", "test_loss", "val_loss")}
    row |= {
        "diverged": len(point.cells) - len(done),
        "met_at_once": any(one["met_at_once"] for one in point.cells),
        "noise_scale": noise_scale([probe for one in done for probe in one["noise_probes"]]),
        "time_baseline": label(point.time_baseline_planned[0]) if point.time_baseline_planned else "",
        "note": "; ".join(filter(None, [row["note"], *_notes(point, done)])),
        "unreliable": row["unreliable"] or any(one["unreliable"] for one in point.time_baseline),
    }
    return row | _parity(point) | _to_target(point)


def _notes(point: Point, done: list[Row]) -> Iterator[str]:
    if unscored := len(done) - len(values(done, "test_accuracy")):
        yield f"{unscored} of {len(done)} {'printed no test accuracy' if done[0]['clock'] else 'not evaluated'}"
    scores = {str([one[key] for key in ("test_accuracy", "val_accuracy", "val_loss")]) for one in done}
    if len(done) > 1 == len(scores) and done[0]["clock"]:
        yield "its repeats gave the same scores, so the interval says nothing; check that the program uses {seed}"
    yield from {one["clock"] for one in done if one["target"]}
    if any(one["met_at_once"] for one in point.cells + point.time_baseline):
        yield "some cells had met the target by their first validation, so their time to it is an upper bound"
    if point.cells and not point.time_baseline_planned:
        yield "the tuning of the baseline's batch has not finished"
    if (speedup := _over_configured(point)) > 0:
        over_it = "" if point.is_baseline else f", and over it the speedup is {speedup:.2f}x"
        yield f"on fresh seeds the configured baseline was sooner at the target than the winner of the trials{over_it}"
    yield point.first["tuning_note"]


def _parity(point: Point) -> Row:
    if point.is_baseline:
        return {"parity": "baseline"}
    accuracies, base = (values(rows, "test_accuracy") for rows in (point.cells, point.baseline))
    if base and point.cells and all(row["status"] == "diverged" for row in point.cells):
        return {"parity": FAILS}
    if not (accuracies and base):
        return {"parity": NOT_MEASURED}
    verdict, gap, needed = parity(Summary.of(accuracies), Summary.of(base), point.first["parity_margin"])
    if any(row["status"] == "diverged" for row in point.cells + point.baseline):
        verdict, needed = INCONCLUSIVE if verdict == HOLDS else verdict, NAN  # More repeats would not undo that.
    return {"parity": verdict, "repeats_to_decide": needed, **with_bounds("accuracy_difference", gap)}


def _all_reached(cells: list[Row], unit: str) -> float:
    return mean_to_target([row[f"{unit}_to_target"] or NAN for row in cells])


def _over_configured(point: Point) -> float:
    """The speedup over the configured baseline, if that was sooner than the trials' winner, which then flatters."""
    own, configured, winner = (
        _all_reached(cells, "seconds") for cells in (point.cells, point.baseline, point.time_baseline)
    )
    return configured / own if own > 0 and configured < winner else NAN


def _to_target(point: Point) -> Row:
    if not point.first["target"]:
        return {"target_status": NOT_MEASURED}
    reached = sum(one["has_reached"] for one in point.cells)
    status = NOT_MEASURED if not point.cells else REACHED if reached == len(point.cells) else NOT_REACHED
    row: Row = {"reached": reached, "target_status": status}
    for unit in ("steps", "samples", "seconds"):
        column = f"{unit}_to_target"
        row |= with_bounds(column, around_level(_all_reached(point.cells, unit), values(point.cells, column)))
    speedup = _all_reached(point.time_baseline, "seconds") / row["seconds_to_target"]
    if pd.isna(speedup):
        return row
    times, base_times = (values(rows, "seconds_to_target") for rows in (point.cells, point.time_baseline))
    same = {one["cell"] for one in point.cells} == {one["cell"] for one in point.time_baseline}
    row |= with_bounds("speedup_to_target", exactly_one(times) if same else around_ratio(speedup, base_times, times))
    if (ratio := _over_configured(point)) > 0 and not point.is_baseline:
        row |= with_bounds(
            "speedup_over_configured", around_ratio(ratio, values(point.baseline, "seconds_to_target"), times)
        )
    return row | _factors(point, speedup)


def _factors(point: Point, speedup: float) -> Row:
    """Where the throughput speedup went. The last factor is what the timed steps leave out, such as the first ones."""
    factors = [
        speed(point.cells) / speed(point.baseline),
        speed(point.baseline) / speed(point.time_baseline),
        _all_reached(point.time_baseline, "samples") / _all_reached(point.cells, "samples"),
    ]
    return dict(zip(FACTORS, [*factors, speedup / math.prod(factors)], strict=True))
