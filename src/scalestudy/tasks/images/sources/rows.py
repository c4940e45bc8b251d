"""The rows of a manifest: a .lst file, or a table as people and spreadsheets save it."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

from scalestudy.core.decoding import open_table
from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.formats import has_image_suffix
from scalestudy.tasks.images.sources.listing import is_number, split_named

# The names of each column, the most telling first, in lower case and without spaces or underscores.
_HEADERS = {
    "path": "path filepath imagepath imgpath filename file imagename imagefile image img fname imageid name id",
    "label": "label class classname labelname category species breed target labels classes classid labelid y",
    "split": "split set subset partition dataset usage",
}
_VAGUE = ("category", "species", "breed", "target")
_SAMPLE_LINES = 50
ONE_LABEL = "training takes one label for each image"


class Row(NamedTuple):
    line: int
    path: str
    label: str
    split: str | None = None


class _Columns(NamedTuple):
    delimiter: str
    skip_lines: int
    width: int
    path: int
    label: int
    split: int | None
    flagged: str = ""  # The split that a true value stands for, in a column such as is_valid.


def read_rows(path: Path, exists: Callable[[str], bool]) -> Iterator[Row]:
    """`exists` tells a file name that starts with a number from a second label."""
    try:
        with open_table(path, newline="") as file:
            if path.suffix.lower() == ".lst":
                yield from _list_rows(path, file, exists)
            else:
                yield from _table_rows(path, map(_as_columns, file) if path.suffix.lower() == ".txt" else file)
    except csv.Error as error:
        raise StudyError(f"{path} cannot be read as a table ({error}); save it as CSV in UTF-8") from error


def _list_rows(path: Path, file: TextIO, exists: Callable[[str], bool]) -> Iterator[Row]:
    """An id, which need not be unique, a label and a path."""
    for line, text in enumerate(file, start=1):
        if not (fields := text.strip().split(maxsplit=2)) or text.lstrip().startswith("#"):
            continue
        if len(fields) < 3 or not is_number(fields[0]):
            raise StudyError(
                f"{path}, line {line}: a .lst row has an id, a label and a path, not {text.strip()[:60]!r}"
            )
        first, *rest = fields[2].split(maxsplit=1)
        if rest and is_number(first) and not exists(fields[2]):
            raise StudyError(f"{path}, line {line} has several labels; {ONE_LABEL}")
        yield Row(line, fields[2], fields[1])


def _as_columns(text: str) -> str:
    """Caffe's lists have a space before the label. Tiny ImageNet's have a box after it."""
    text = re.sub(r"^(\S+\tn\d{8})(\t\d+){4}\s*$", r"\1", text)
    return re.sub(r"^([^\t,;]+\.\w+) +(\S+)\s*$", r"\1\t\2", text)


def _table_rows(path: Path, file: Iterator[str]) -> Iterator[Row]:
    sample = list(itertools.islice(file, _SAMPLE_LINES))
    columns = _find_columns(path, sample)
    lines = itertools.chain(sample[columns.skip_lines :], file)
    for line, cells in _numbered(path, lines, columns):
        if not cells or (cells[0].startswith("#") and (len(cells) < 2 or cells[0].startswith("# "))):
            continue
        if len(cells) > columns.width:
            raise StudyError(
                f"{path}, line {line} has {len(cells)} values for {columns.width} columns; {ONE_LABEL}, and a name "
                f"with {columns.delimiter!r} in it needs quotation marks"
            )
        cells += [""] * (columns.width - len(cells))
        for name, column in (("path", columns.path), ("label", columns.label)):
            if not cells[column]:
                raise StudyError(f"{path}, line {line} has no {name}; fill it in, or remove the row")
            if "\n" in cells[column] or "\r" in cells[column]:
                raise StudyError(f"{path}, line {line}: its {name} runs over several lines; close its quotation mark")
        split = None
        if columns.split is not None and not (split := _split_of(cells[columns.split], columns.flagged)):
            raise StudyError(f'{path}, line {line}: the split "{cells[columns.split]}" is not train, val or test')
        yield Row(line, cells[columns.path], cells[columns.label], split)


def _numbered(path: Path, lines: Iterator[str], columns: _Columns) -> Iterator[tuple[int, list[str]]]:
    """Strictly, since a quotation mark that is never closed would take in all the rows below it."""
    reader, line = csv.reader(lines, delimiter=columns.delimiter, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            yield columns.skip_lines + line, _trimmed(cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise StudyError(f"{path}, line {columns.skip_lines + line}: check its quotation marks ({error})") from error


def _is_split(text: str) -> bool:
    return text.isalpha() and bool(split_named(text))


def _split_of(text: str, flagged: str) -> str | None:
    if not flagged:
        return split_named(text)
    is_set = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}.get(text.lower())
    return None if is_set is None else flagged if is_set else "val" if flagged == "train" else "train"


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_columns(path: Path, sample: list[str]) -> _Columns:
    """From the first line that is a header, or that names an image. Lines above it are a title."""
    for number, text in enumerate(sample):
        for delimiter in "\t,;|":
            cells = _trimmed(next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), []))
            if len(cells) < 2:
                continue
            if any(map(has_image_suffix, cells)):
                return _without_header(f"{path}, line {number + 1}", cells, delimiter, number)
            below = [_trimmed(row) for row in csv.reader(sample[number + 1 :], delimiter=delimiter)]
            if columns := _from_header(path, cells, below):
                return _Columns(delimiter, number + 1, len(cells), *columns)
    raise StudyError(
        f"{path} has no header that names a column of paths and one of labels; start it with a line such as "
        "`path,label`, or if it has no labels give the table that has"
    )


def _from_header(path: Path, cells: list[str], below: list[list[str]]) -> tuple[int, int, int | None, str] | None:
    names = [re.sub(r"[\W_]+", "", cell.lower()) for cell in cells]
    found = {key: [names.index(name) for name in known.split() if name in names] for key, known in _HEADERS.items()}

    def values(column: int) -> list[str]:
        return [row[column] for row in below if len(row) > column and row[column]]

    with_images = [column for column in range(len(cells)) if any(map(has_image_suffix, values(column)))]
    paths = [column for column in found["path"] if column in with_images] or with_images or found["path"]
    if len([name for name in names if re.fullmatch(r"(label|class)\d+", name)]) > 1 or (
        found["label"] and names.count(names[found["label"][0]]) > 1
    ):
        raise StudyError(f"{path} has several columns of labels; {ONE_LABEL}")
    rows = [row for row in below if row]
    if not found["label"] and len(cells) == 2 and rows and len(rows[0]) == 2 and any(map(has_image_suffix, rows[0])):
        found["label"] = [1 - paths[0]]
    if not (paths and found["label"]) or paths[0] == found["label"][0]:
        return None
    if (
        len(vague := [cells[one] for one in found["label"] if names[one] in _VAGUE]) > 1
        and cells[found["label"][0]] in vague
    ):
        raise StudyError(f"{path}: {' and '.join(vague)} could each be the label; rename the right one to `label`")
    for column, name in enumerate(names):
        texts, flagged = values(column), split_named(name.removeprefix("is")) if name.startswith("is") else None
        is_split = name == "split" or (texts and (any if column in found["split"] else all)(map(_is_split, texts)))
        if (flagged or is_split) and column not in (paths[0], found["label"][0], *with_images):
            return paths[0], found["label"][0], column, flagged or ""
    return paths[0], found["label"][0], None, ""


def _without_header(where: str, cells: list[str], delimiter: str, skip_lines: int) -> _Columns:
    path = next(column for column, cell in enumerate(cells) if has_image_suffix(cell))
    others = [column for column, cell in enumerate(cells) if column != path and cell]
    split = others.pop() if len(others) == 2 and split_named(cells[others[1]]) else None
    if len(others) != 1 or skip_lines:
        raise StudyError(
            f"{where}: its label's column is unclear, and {ONE_LABEL}; put a header such as `path,label` above it"
        )
    return _Columns(delimiter, skip_lines, len(cells), path, others[0], split)
