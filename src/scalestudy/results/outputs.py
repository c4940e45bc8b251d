"""The files that a study leaves in results/<name>/."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import h5py

from scalestudy import __version__
from scalestudy.core.checksums import quick_checksum
from scalestudy.core.files import read_note, replacing, write_json, write_text
from scalestudy.results.columns import TABLES
from scalestudy.store import hdf5
from scalestudy.store.attempts import read_spec
from scalestudy.store.root import STUDY_FILE
from scalestudy.store.stored_cell import StoredCell
from scalestudy.store.trace import CurvePoint, open_trace

if TYPE_CHECKING:
    import pandas as pd

SUMMARY = "summary.txt"  # The first screen, as a run's last lines in the terminal.
FILES = (*(f"{name}.csv" for name in TABLES), "scaling.md", "scaling.tex", SUMMARY, STUDY_FILE, "report.html")
_STAMP = ".stamp"
_CHECKSUMS = ".checksums.json"
_FORMULA = r"[\t\r]|\s*[=+@-]"


def stamp_of(folder: Path) -> str:
    """The fingerprint of the study and attempts that the files were made from."""
    return (folder / _STAMP).read_text(errors="replace") if (folder / _STAMP).exists() else ""


def write_stamp(folder: Path, fingerprint: str) -> None:
    write_text(folder / _STAMP, fingerprint)


def write_checksums(folder: Path) -> None:
    write_json(folder / _CHECKSUMS, {"files": {name: quick_checksum(folder / name) for name in FILES}})


def changed_files(folder: Path) -> list[str]:
    """Those of a study's files that are not as its report wrote them. An older report has no checksums to tell by."""
    checksums = read_note(folder / _CHECKSUMS, {"files": dict}).get("files", {})
    return [
        name
        for name, recorded in checksums.items()
        if not (folder / name).is_file() or quick_checksum(folder / name) != recorded
    ]


def is_current(folder: Path, fingerprint: str) -> bool:
    return stamp_of(folder) == fingerprint and not changed_files(folder)


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    with replacing(path) as scratch:
        scratch.write_text(as_csv(table), encoding="utf-8")


def as_csv(table: "pd.DataFrame") -> str:
    """A spreadsheet would run a name that starts like a formula, so such a name gets a leading apostrophe."""
    return _with_texts_changed(table, f"^(?={_FORMULA})", "'").to_csv(index=False)


def without_formula_guard(table: "pd.DataFrame") -> "pd.DataFrame":
    """Takes those apostrophes off a table that was read from its CSV."""
    return _with_texts_changed(table, f"^'(?={_FORMULA})", "")


def _with_texts_changed(table: "pd.DataFrame", pattern: str, replacement: str) -> "pd.DataFrame":
    """A copy, with the replacement made in its headers and in all its texts."""
    compiled = re.compile(pattern)

    def changed(value: Any) -> Any:
        return compiled.sub(replacement, value) if isinstance(value, str) else value

    copy = table.copy()
    for column in table.select_dtypes(include=["object", "string"]):
        copy[column] = table[column].map(changed).astype(table[column].dtype)
    return copy.rename(columns=changed)


def group_of(cell: str) -> str:
    """Where study.h5 has a cell. The name of an imported run is a path, whose slashes must not make groups."""
    return f"cells/{quote(cell, safe='')}"


def write_study_file(
    path: Path,
    config: str,
    tables: dict[str, "pd.DataFrame"],
    cells: Iterable[StoredCell],
    curves: Mapping[str, list[CurvePoint]] | None = None,
    epoch_sizes: Mapping[str, Mapping[str, int]] | None = None,
) -> None:
    """One file with the tables, and each result's steps, curve and provenance. `curves` are those of imported runs."""
    with hdf5.writing(path, sealed=True) as file:
        file.attrs.update(scalestudy=__version__, config=config, epoch_sizes=json.dumps(epoch_sizes or {}))
        for name, table in tables.items():
            group = file.create_group(f"tables/{name}", track_order=True)
            for column, values in table.items():
                _write_column(group, str(column), values)
        results = file.create_group("cells")
        for run, curve in (curves or {}).items():
            for figure in CurvePoint._fields:
                file[f"{group_of(run)}/curve/{figure}"] = [getattr(point, figure) for point in curve]
        for stored in cells:
            if stored.result is None:
                continue
            group = results.create_group(stored.name)
            group.attrs.update(
                attempt=stored.result.number,
                spec=json.dumps(read_spec(stored.spec).to_json()),
                **{part: json.dumps(getattr(stored.result, part)) for part in ("provenance", "outcome", "evaluation")},
            )
            if stored.result.outcome["status"] != "out_of_memory":
                with open_trace(stored.result.trace) as trace:
                    for part in trace:
                        trace.copy(part, group)


def _write_column(group: Any, name: str, values: "pd.Series[Any]") -> None:
    """HDF5 has no empty field. One is NaN among numbers or in a column that is all empty, and else the empty text."""
    gaps = values.isna()
    if gaps.any() and (values.dtype.kind in "iuf" or gaps.all()):
        group[name] = values.to_numpy(dtype=float, na_value=float("nan"))
    elif values.dtype.kind in "iufb":
        group[name] = values.to_numpy()
    else:
        texts = ["" if absent else str(value) for value, absent in zip(values, gaps, strict=True)]
        group.create_dataset(name, data=texts, dtype=h5py.string_dtype())
