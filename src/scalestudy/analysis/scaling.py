"""Throughput, speedup and efficiency."""

from collections.abc import Sequence
from statistics import harmonic_mean

import pandas as pd

from scalestudy.analysis.intervals import NAN, around_level, around_ratio, exactly_one, with_bounds
from scalestudy.analysis.points import POINT_COLUMNS, Point, Row, points, values


def scaling_table(cells: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
    """A row for each point of each series. `cells` is as `points` asks, with `measure` and `samples_per_second`."""
    table = pd.DataFrame([_row(point, axes) for point in points(cells)])
    return table[[column for column in table if column not in POINT_COLUMNS] + list(POINT_COLUMNS)]


def _row(point: Point, axes: Sequence[str]) -> Row:
    speeds, base_speeds = (values(rows, "samples_per_second") for rows in (point.cells, point.baseline))
    # Equal work in each cell, so this is all the samples over all the time.
    speed, base_speed = (harmonic_mean(found) if found else NAN for found in (speeds, base_speeds))
    speedup = exactly_one(speeds) if point.is_baseline else around_ratio(speed / base_speed, speeds, base_speeds)
    ideal = point.first["devices"] / point.baseline_planned[0]["devices"]
    return {
        **point.describe(axes, len(speeds), len(base_speeds)),
        **with_bounds("samples_per_second", around_level(speed, speeds)),
        **with_bounds("speedup", speedup),
        **with_bounds("efficiency", [figure / ideal for figure in speedup]),
        "baseline_samples_per_second": base_speed,
        "baseline_devices": point.baseline_planned[0]["devices"],
        "measure": point.first["measure"],
    }
