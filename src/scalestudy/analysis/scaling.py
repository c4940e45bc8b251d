"""Throughput, speedup and efficiency."""

from collections.abc import Sequence
from statistics import harmonic_mean

import pandas as pd

from scalestudy.analysis.intervals import NAN, around_level, around_ratio, exactly_one, with_bounds
from scalestudy.analysis.points import POINT_COLUMNS, Point, Row, points, values


def scaling_table(cells: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
    """A row for each point of each series. `cells` is as `points` asks, with `measure` and `samples_per_second`."""
    table = pd.DataFrame([_row(point, axes) for point in points(cells) if point.first["listed"]])
    return table[[column for column in table if column not in POINT_COLUMNS] + list(POINT_COLUMNS)]


def speed(cells: list[Row]) -> float:
    """Each cell does equal work, so this is all the samples over all the time."""
    found = values(cells, "samples_per_second")
    return harmonic_mean(found) if found else NAN


def _row(point: Point, axes: Sequence[str]) -> Row:
    speeds, base_speeds = (values(rows, "samples_per_second") for rows in (point.cells, point.baseline))
    own_speed, base_speed = speed(point.cells), speed(point.baseline)
    speedup = exactly_one(speeds) if point.is_baseline else around_ratio(own_speed / base_speed, speeds, base_speeds)
    ideal = point.first["devices"] / point.baseline_planned[0]["devices"]
    return {
        **point.describe(axes, len(speeds), len(base_speeds)),
        **with_bounds("samples_per_second", around_level(own_speed, speeds)),
        **with_bounds("speedup", speedup),
        **with_bounds("efficiency", [figure / ideal for figure in speedup]),
        "baseline_samples_per_second": base_speed,
        "baseline_devices": point.baseline_planned[0]["devices"],
        "measure": point.first["measure"],
    }
