"""The files that a study leaves in results/<name>/."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py

from scalestudy import __version__
from scalestudy.core.errors import StudyError
from scalestudy.core.files import FORMAT_VERSION, replacing, write_text
from scalestudy.store.attempts import StoredCell, read_spec
from scalestudy.store.trace import open_trace

if TYPE_CHECKING:
    import pandas as pd

TABLES = ("cells", "scaling", "convergence", "syncs", "tuning", "batch", "network", "predictions", "recommendation")
FILES = (*(f"{name}.csv" for name in TABLES), "scaling.md", "scaling.tex", "study.h5", "report.html")
_STAMP = ".stamp"


def stamp_of(folder: Path) -> str:
    """The fingerprint of the study and attempts that the files were made from."""
    return (folder / _STAMP).read_text() if (folder / _STAMP).exists() else ""


def write_stamp(folder: Path, fingerprint: str) -> None:
    write_text(folder / _STAMP, fingerprint)


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    with replacing(path) as scratch:
        scratch.write_text(as_csv(table), encoding="utf-8")


def as_csv(table: "pd.DataFrame") -> str:
    inert = table.copy()
    for column in table.select_dtypes(include=["object", "string"]):
        inert[column] = table[column].map(_as_text)
    return inert.rename(columns=_as_text).to_csv(index=False)


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"[\t\r]|\s*[=+@-]", value) else value


def write_study_file(path: Path, config: str, tables: dict[str, "pd.DataFrame"], cells: Iterable[StoredCell]) -> None:
    """One file with the tables, and each result's steps, curve and provenance."""
    with replacing(path) as scratch, h5py.File(scratch, "w", locking=False) as file:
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
    if values.dtype.kind in "iuf" and values.isna().any():
        group[name] = values.to_numpy(dtype=float, na_value=float("nan"))
    elif values.dtype.kind in "iufb":
        group[name] = values.to_numpy()
    else:
        texts = ["" if absent else str(value) for value, absent in zip(values, values.isna(), strict=True)]
        group.create_dataset(name, data=texts, dtype=h5py.string_dtype())


def read_tables(path: Path, names: Iterable[str]) -> dict[str, "pd.DataFrame"]:
    import pandas as pd

    def column(data: Any) -> Any:
        return data.asstr()[()] if data.dtype.kind == "O" else data[()]

    try:
        with open_trace(path) as file:
            return {
                name: pd.DataFrame({key: column(data) for key, data in file[f"tables/{name}"].items()})
                for name in names
            }
    except KeyError as error:
        raise StudyError(f"{path} is not a study.h5 ({error})") from None
