"""The runs of the table of layouts, and which of them is a point's."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from scalestudy.analysis.from_tables.rows import TableRow, rows_of
from scalestudy.analysis.layout_runs import MeasuredLayout
from scalestudy.config.devices import Devices
from scalestudy.layouts.records import Recompute
from scalestudy.results.columns.of_layouts import LAYOUTS
from scalestudy.results.published.layout_defaults import Row, run_of
from scalestudy.results.table import Column, Kind


def layouts_from(frame: pd.DataFrame, devices: Devices) -> list[MeasuredLayout]:
    measured = []
    for row in rows_of(frame):
        stated = {column.name: _typed(row, column) for column in LAYOUTS.columns if row.get(column.name) is not None}
        stated |= {"recompute": Recompute(row.text("recompute")), "device": row.text("device")}
        try:
            run = run_of(Row(stated), devices, row.count("devices_per_node"))
        except KeyError as error:
            raise ValueError(f"its layouts have no {error}") from None
        keys = row.text("workload_keys")
        measured.append(MeasuredLayout.of(run, doubts=row.doubts, watts=row.number("watts"), workload_keys=keys))
    return measured


def _typed(row: TableRow, column: Column) -> Any:
    readers = {Kind.TEXT: row.text, Kind.NUMBER: row.number, Kind.WHOLE: row.whole, Kind.FLAG: row.flag}
    return readers[column.kind](column.name)


def layout_of_point(row: TableRow, layouts: Sequence[MeasuredLayout]) -> MeasuredLayout | None:
    """Where a point's workload ran on several device models, the speed tells which row is its own."""
    sizes = {name: row.whole(name) for name in ("devices", "global_batch", "batch_per_device") if row.get(name)}
    alike = [
        run
        for run in layouts
        if row.text("workload_key") in run.workload_keys.split()
        and all(getattr(run.layout, name) == size for name, size in sizes.items())
    ]
    speed = row.number("tokens_per_second")
    return min(alike, key=lambda run: abs(run.tokens_per_second - speed), default=None)
