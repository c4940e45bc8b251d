"""What Lightning's loggers wrote: a metrics.csv, TensorBoard's files, or both."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.engines.command.formats.event_files import as_typed, read_event_files
from scalestudy.engines.command.formats.names import split_of, words_of
from scalestudy.engines.command.formats.rows import first_rows, read_rows
from scalestudy.engines.command.output import Figures

METRICS_FILES = "metrics.csv"


@dataclass
class Row:
    step: float  # The optimiser steps that were done. Lightning logs one fewer while it fits.
    epoch: float  # Counted from 0.
    split: str
    values: Figures
    wall_seconds: float = math.nan
    follows_restart: bool = False


def is_in_its_folder(path: Path) -> bool:
    return path.parent.name.startswith("version_") and (path.parent / "hparams.yaml").exists()


def is_its_table(path: Path) -> bool:
    """Other programs write a metrics.csv too, but not with a row of its own for each kind of figure."""
    header, *rows = first_rows(path, 200) or [[]]
    has_its_names = any(name.endswith("_step") and f"{name[:-5]}_epoch" in header for name in header)
    return {"step", "epoch"} <= set(header) and (
        is_in_its_folder(path) or has_its_names or _parts_its_rows(header, rows)
    )


def _parts_its_rows(header: list[str], rows: list[list[str]]) -> bool:
    filled = [{name for name, cell in zip(header, row, strict=False) if cell} - {"step", "epoch"} for row in rows]
    splits = [set(map(split_of, names)) for names in filled]
    return any(len(names) < len(header) - 2 for names in filled) and all(len(of_row) <= 1 for of_row in splits)


def read_history(files: Sequence[Path]) -> list[Row]:
    """The table's rows, which are exact, with the wall times of TensorBoard's; or else TensorBoard's own."""
    timed = [
        row
        for entry in read_event_files(files)
        for row in _rows(entry.values | {"step": entry.step}, entry.seconds, entry.follows_restart)
    ]
    tables = {
        path: [row for values in read_rows(path, needed="step") for row in _rows(values)]
        for path in sorted(files)
        if path.match(METRICS_FILES)
    }
    of_training = [path for path, rows in tables.items() if any(row.split == "train" for row in rows)]
    if len(of_training) > 1:
        raise StudyError(f"{of_training[0]} and {of_training[1]} are of different runs; give each by itself")
    first_timed = {(row.step, row.split): row for row in reversed(timed)}
    rows = [row for path in sorted(tables, key=lambda path: path not in of_training) for row in tables[path]]
    for row in rows:
        if same := first_timed.get((row.step, row.split)):
            row.wall_seconds = same.wall_seconds
    return _of_the_fit(rows or timed)


def _rows(logged: Figures, wall_seconds: float = math.nan, follows_restart: bool = False) -> list[Row]:
    """Empty for one batch of an evaluation, or a callback's figures: those have no epoch, and their own count."""
    if "epoch" not in logged:
        return []
    values = {name: as_typed(value) for name, value in logged.items() if name not in ("step", "epoch")}
    split = next((split for split in ("test", "val") if split in map(split_of, values)), "train")
    if split != "train":
        values = {name: value for name, value in values.items() if "step" not in words_of(name)}
    return [Row(logged["step"] + 1, logged["epoch"], split, values, wall_seconds, follows_restart)] if values else []


def _of_the_fit(rows: list[Row]) -> list[Row]:
    """Without the validations before and after it. One after it may be of the best checkpoint, and not the last."""
    fitting = [row for row in rows if row.split != "test"]
    if len(fitting) > 1 and fitting[0].split == "val" and fitting[0].step == 1 and fitting[1].epoch == 0:
        rows = [row for row in rows if row is not fitting[0]]
    if len(fitting) > 1:
        previous, last = fitting[-2:]
        is_one_step_on = last.step == previous.step + 1 and previous.step > previous.epoch + 1
        if last.split == "val" and last.epoch == previous.epoch + 1 and is_one_step_on:
            if any(row.split == "val" for row in fitting[:-1]):
                return [row for row in rows if row is not last]
            last.step, last.epoch = previous.step, previous.epoch
    return rows
