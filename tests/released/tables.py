"""Compares a table with the one that a release wrote."""

import io

import h5py
import numpy as np
import pandas as pd

PROSE = ("note", "tuning_note", "settled_by")  # These may be worded anew, but not dropped.


def from_csv(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False) if text.strip() else pd.DataFrame()


def from_study_file(path):
    with h5py.File(path) as file:
        return {
            name: pd.DataFrame({column: _as_text(values) for column, values in table.items()})
            for name, table in file["tables"].items()
        }


def _as_text(values):
    """An empty field is stored as NaN or as the empty text."""
    if values.dtype.kind == "O":
        return values.asstr()[()]
    return ["" if text == "nan" else text for text in values[()].astype(str)]


def assert_holds(table, released, name):
    """The table has the released rows, and starts with the released columns. Numbers may differ by rounding."""
    assert list(table.columns[: len(released.columns)]) == list(released.columns), f"the columns of {name}"
    assert len(table) == len(released), f"the rows of {name}"
    for column in released:
        for row, (value, expected) in enumerate(zip(table[column], released[column], strict=True)):
            assert _agrees(column, value, expected), f"{name}, row {row}: {column} was {expected!r}, and is {value!r}"


def _agrees(column, value, expected):
    if column in PROSE:
        return bool(value) or not expected
    try:
        return np.isclose(float(value), float(expected), rtol=2e-5, atol=1e-12, equal_nan=True)
    except ValueError:
        return value == expected
