"""What the sections' answers share."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from scalestudy.report.words import counted

Row = Mapping[Any, Any]
Answers = list[tuple[str, str]]  # A series, and a few sentences on it.


def largest_points(table: pd.DataFrame) -> Iterator[tuple[Row, Row]]:
    """For each series, its largest point that has results, and its baseline. Never the best one."""
    for _, series in table.groupby("series", sort=False):
        rows = series.to_dict("records")
        point = max(rows, key=lambda row: (row["repeats"] > 0, row["devices"], row["global_batch"]))
        baselines = [row for row in rows if row["is_baseline"]]
        yield point, next((row for row in baselines if row["device_model"] == point["device_model"]), baselines[0])


def caveats(row: Row, *more: str, timed: bool = True) -> str:
    notes = [
        row["note"],
        *more,
        "the timings are unreliable, and cells.csv says why" * bool(timed and row["unreliable"]),
    ]
    return f" Note: {'; '.join(filter(None, notes))}." if any(notes) else ""


def where(row: Row) -> str:
    kind = "simulated device" if row["basis"] == "simulated" else "device"
    return f"on {counted(row['devices'], kind)} at a global batch of {row['global_batch']:,}"
