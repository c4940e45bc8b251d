"""The files that a study leaves in results/<name>/."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py

from scalestudy import __version__
from scalestudy.core.files import FORMAT_VERSION, replacing, write_text
from scalestudy.results.columns import TABLES
from scalestudy.store.attempts import StoredCell, read_spec
from scalestudy.store.trace import open_hdf5, open_trace

if TYPE_CHECKING:
    import pandas as pd

STUDY_FILE = "study.h5"
FILES = (*(f"{name}.csv" for name in TABLES), "scaling.md", "scaling.tex", STUDY_FILE, "report.html")
_STAMP = ".stamp"
_FORMULA = r"[\t\r]|\s*[=+@-]"


def stamp_of(folder: Path) -> str:
    """The fingerprint of the study and attempts that the files were made from."""
    return (folder / _STAMP).read_text() if (folder / _STAMP).exists() else ""


def write_stamp(folder: Path, fingerprint: str) -> None:
    write_text(folder / _STAMP, fingerprint)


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


def write_study_file(path: Path, config: str, tables: dict[str, "pd.DataFrame"], cells: Iterable[StoredCell]) -> None:
    """One file with the tables, and each result's steps, curve and provenance."""
    with replacing(path) as scratch, open_hdf5(scratch, "w") as file:
        file.attrs.update(format_version=FORMAT_VERSION, scalestudy=__version__, config=config)
        for name, table in tables.items():
            group = file.create_group(f"tables/{name}", track_order=True)
            for column, values in table.items():
                _write_column(group, str(column), values)
        results = file.create_group("cells")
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
