"""The rows of a manifest: a .lst file, a list with spaces, records, or a table as people and spreadsheets save it."""

import itertools
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from scalestudy.core.decoding import open_table
from scalestudy.core.delimited import ALIGNED, Row, Table, read_table
from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.choices import Choices, setting
from scalestudy.tasks.images.formats import has_image_suffix
from scalestudy.tasks.images.sources.listing import ONE_LABEL, is_number, split_named
from scalestudy.tasks.images.sources.manifest_columns import ManifestColumns, find_columns, is_set
from scalestudy.tasks.images.sources.record_tables import RECORD_SUFFIXES, record_rows

TABLE_SUFFIXES = (".csv", ".tsv", ".lst")
MANIFEST_SUFFIXES = (*TABLE_SUFFIXES, ".txt", ".xlsx", *RECORD_SUFFIXES)
SAMPLE_ROWS = 50  # The columns are told from this many rows.
_LIST_COLUMNS = ManifestColumns(0, ["id", "label", "path"], path=2, label=1, is_label_named=True)
Exists = Callable[[str], bool]  # Says whether a path, as a row has it, is that of a file.


class ManifestRow(NamedTuple):
    line: int
    path: str
    label: str  # It is empty if the row has none.
    split: str | None = None


def read_columns(manifest: Path, exists: Exists, choices: Choices) -> ManifestColumns:
    if manifest.suffix.lower() == ".lst":
        return _LIST_COLUMNS
    first_rows = list(itertools.islice(_table(manifest, exists).rows, SAMPLE_ROWS))
    return find_columns(manifest, first_rows, exists, choices)


def read_rows(manifest: Path, exists: Exists, columns: ManifestColumns) -> Iterator[ManifestRow]:
    if manifest.suffix.lower() == ".lst":
        return _list_rows(manifest, exists)
    return _table_rows(manifest, _table(manifest, exists), columns)


def _list_rows(manifest: Path, exists: Exists) -> Iterator[ManifestRow]:
    """Each line of a .lst has an id, which need not be unique, a label and a path."""
    for line, text in enumerate(map(str.strip, open_table(manifest)), start=1):
        if not text or text.startswith("#"):
            continue
        fields = text.split(maxsplit=2)
        if len(fields) < 3 or not is_number(fields[0]):
            raise StudyError(f"{manifest}, line {line}: a .lst row has an id, a label and a path, not {text[:60]!r}")
        _, label, path = fields
        first_word, *other_words = path.split(maxsplit=1)
        if other_words and is_number(first_word) and not exists(path):
            raise StudyError(f"{manifest}, line {line} has several labels; {ONE_LABEL}")
        yield ManifestRow(line, path, label)


def _table(manifest: Path, exists: Exists) -> Table:
    suffix = manifest.suffix.lower()
    if suffix in RECORD_SUFFIXES:
        return Table("", record_rows(manifest))
    if suffix != ".txt":
        table = read_table(manifest)
        if any(map(split_named, table.sheets[1:])):
            raise StudyError(
                f"{manifest} has the sheets {', '.join(table.sheets)}, and only one is read; save each as a CSV file "
                "that is named for its split, and give their folder"
            )
        if table.sheets or table.separator not in ("", ALIGNED):
            return table
    return read_table(manifest, clean=partial(_with_tabs, exists))


def _with_tabs(exists: Exists, line: str) -> str:
    """A line of a list that has spaces between its columns, as Caffe's have. Paths and labels may have spaces too."""
    text = re.sub(r"^(\S+\tn\d{8})(\t\d+){4}$", r"\1", line.strip(" \r\n"))  # Tiny ImageNet has a box after the label.
    words = text.split(" ")
    end = next((place + 1 for place, word in enumerate(words) if has_image_suffix(word)), 0)
    path, rest = " ".join(words[: end or 1]), " ".join(words[end or 1 :]).split()
    has_separator = re.search(r"[\t,;]", path) or (rest and rest[0][0] in ",;|") or "\t" in text
    if len(words) == 1 or has_separator or (text.startswith("#") and not end) or text.startswith("# "):
        return f"{text}\n"
    if end == len(words) or not end:
        if (end or not exists(path)) and exists(text):  # It is a path with spaces, and nothing else.
            return f"{text}\n"
        if end:  # The path comes last, after a label or an id.
            return "\t".join(text.split(maxsplit=1)) + "\n"
    split = [rest.pop()] if len(rest) > 1 and (rest[-1] == "split" or split_named(rest[-1])) else []
    labels = rest if all(map(is_number, rest)) else [" ".join(rest)]
    return "\t".join([path, *labels, *split]) + "\n"


def _table_rows(manifest: Path, table: Table, columns: ManifestColumns) -> Iterator[ManifestRow]:
    width, has_boxes = len(columns.headers), columns.has_boxes
    for row in itertools.islice(table.rows, columns.rows_above, None):
        if row.is_comment or (columns.rows_above and row.cells == columns.headers):
            continue
        line, cells = row
        if len(cells) > width:
            raise StudyError(
                f"{manifest}, line {line} has {len(cells)} values for {width} columns; {ONE_LABEL}, and a name "
                f"with {table.separator or ','!r} in it needs quotation marks"
            )
        cells += [""] * (width - len(cells))
        path, label = cells[columns.path], _label(manifest, row, columns)
        if has_boxes:  # A box is its class and four numbers.
            label = " ".join(dict.fromkeys(label.split()[::5]))
        if not path:
            raise StudyError(f"{manifest}, line {line} has no path; fill it in, or remove the row")
        for role, text in (("path", path), ("label", label)):
            if "\n" in text or "\r" in text:
                raise StudyError(
                    f"{manifest}, line {line}: its {role} runs over several lines; close its quotation mark"
                )
        yield ManifestRow(line, path, label, _split(manifest, row, columns))


def _label(manifest: Path, row: Row, columns: ManifestColumns) -> str:
    if columns.one_hot:
        return _one_hot_label(manifest, row, columns)
    return "" if columns.label is None else row.cells[columns.label]


def _one_hot_label(manifest: Path, row: Row, columns: ManifestColumns) -> str:
    classes = []
    for column in columns.one_hot:
        header, is_class = columns.headers[column], is_set(row.cells[column])
        if is_class is None:
            raise StudyError(f'{manifest}, line {row.line}: "{row.cells[column]}" under {header} is neither 0 nor 1')
        if is_class:
            classes.append(header)
    if len(classes) > 1:
        raise StudyError(
            f"{manifest}, line {row.line} has several labels, {' and '.join(classes)}, and {ONE_LABEL}; to learn one "
            f"column's 0 or 1, name it, as in {setting('label_column', classes[0])}"
        )
    return "".join(classes)


def _split(manifest: Path, row: Row, columns: ManifestColumns) -> str | None:
    if columns.split is None:
        return None
    text = row.cells[columns.split]
    split = _split_by_flag(text, columns.flagged_split) if columns.flagged_split else split_named(text)
    if split is None:
        raise StudyError(
            f'{manifest}, line {row.line}: the split "{text}" is not train, val or test; change it, or remove the row'
        )
    return split


def _split_by_flag(text: str, flagged_split: str) -> str | None:
    """The split that a value under a header such as is_valid stands for. None if it is neither true nor false."""
    if text.lower() in ("true", "1", "yes"):
        return flagged_split
    if text.lower() in ("false", "0", "no"):
        return "val" if flagged_split == "train" else "train"
    return None
