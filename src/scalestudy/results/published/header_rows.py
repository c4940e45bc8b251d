"""Finds a table's header among a file's lines. It may take two rows, or run down the first column."""

import re
from collections.abc import Collection
from itertools import zip_longest
from typing import NamedTuple

from scalestudy.core.errors import StudyError
from scalestudy.results.published import headers
from scalestudy.results.published.counts import counts_in
from scalestudy.results.published.grid import NO_VALUE, Grid, Line, has_figure
from scalestudy.results.published.headers import read_header
from scalestudy.results.published.layout_columns import column_named
from scalestudy.results.published.phrases import words_of
from scalestudy.results.published.speed_cells import pace_of_cell

MOST_TITLE_LINES = 40
_UNKNOWN = (headers.OTHER, headers.REMARK, headers.IGNORED, headers.SETUP, headers.RUN_NAME, headers.STATUS)
_NEED_NO_UPPER_ROW = (*headers.COUNTS, "model", "device", "engine", "dataset")


class Headed(NamedTuple):
    title: str
    header: list[str]
    lines: list[Line]  # Those below the header.
    is_turned: bool = False  # Its runs stood in columns, whose numbers its lines have.


def find_header(grid: Grid, named: Collection[str]) -> Headed:
    """It is the first line with the most known names. `named` are the words of the headers that the user names."""
    lines = grid.lines
    if turned := _turned(lines):
        return turned
    ranks = {}
    for index, line in enumerate(lines[:MOST_TITLE_LINES]):
        below = lines[index + 1 : index + 6]
        has_two_rows = bool(below) and _continues(line.cells, below[0].cells)
        header = _joined(line.cells, below[0].cells) if has_two_rows else line.cells
        known_names = sum(_is_known_name(cell) or words_of(cell) in named for cell in header)
        if _may_be_header(header, known_names, below[1:] if has_two_rows else below):
            ranks[index, 2 if has_two_rows else 1, tuple(header)] = (-known_names, index)
    if not ranks:
        raise StudyError(
            f"{grid.path} has no header that names its columns; a table of speeds needs devices and "
            "samples_per_second, and one of accuracies needs global_batch and accuracy"
        )
    index, rows, cells = min(ranks, key=lambda candidate: ranks[candidate])
    return Headed(_title(lines[:index]), list(cells), lines[index + rows :])


def _title(lines: list[Line]) -> str:
    return " ".join(cell for line in lines for cell in line.cells if cell)


def _is_known_name(cell: str) -> bool:
    reading = read_header(cell)
    return not _is_data(cell) and (reading.meaning not in _UNKNOWN or bool(reading.counts or column_named(cell)))


def _is_data(cell: str) -> bool:
    return has_figure(cell) and not read_header(cell).counts


def _may_be_header(cells: list[str], known_names: int, lines_below: list[Line]) -> bool:
    """A row of data, or a title, may have a known name too. The one has numbers in it, and the other none below it."""
    has_numbers = any(re.fullmatch(r"[\d.,' ]+", cell) for cell in cells)
    if any(_is_data(cell) and pace_of_cell(cell) for cell in cells):
        return False
    if has_numbers and (known_names == 0 or (known_names == 1 and read_header(cells[0]).meaning != "model")):
        return False
    if len(cells) < 2:  # A list of device counts has one column.
        return known_names == 1 and bool(lines_below) and all(line.cells[0].isdecimal() for line in lines_below)
    rows = [line.cells for line in lines_below if sum(not NO_VALUE.fullmatch(cell) for cell in line.cells) > 1]
    if not rows:
        return known_names > 0
    has_failed = all(map(counts_in, rows[0][:1])) and not any(map(_is_known_name, rows[0][1:]))
    return any(map(_is_data, rows[0])) or has_failed


def _continues(upper: list[str], lower: list[str]) -> bool:
    """Whether both are rows of one header, of which the upper has cells that are merged across or down."""
    is_title = len(upper) == 1
    lower = ["" if re.fullmatch(r"-*", cell) else cell for cell in lower]
    filled = [cell for cell in lower if cell]
    if is_title or not filled or any(map(_is_data, upper)) or any(map(NO_VALUE.fullmatch, filled)):
        return False
    if any(map(_is_data, lower)):
        return _has_counts_below(upper, lower)
    has_units = all(re.fullmatch(r"[(\[].*[)\]]|#", cell) or read_header(cell).pace.unit for cell in filled)
    if sum(map(bool, upper)) == 1 and lower[0]:  # It is a title that starts further right.
        return False
    return has_units or not upper[0] or lower[0] in ("", upper[0]) or len(set(filled)) < len(filled)


def _has_counts_below(upper: list[str], lower: list[str]) -> bool:
    """As where `GPUs` spans 1, 2 and 4."""
    spanning = [above for above, cell in zip(_spread(upper, lower), lower, strict=False) if _is_data(cell)]
    are_whole = all(cell.isdecimal() for cell in lower if _is_data(cell))
    return are_whole and len(spanning) > 1 and all(read_header(above).meaning in headers.COUNTS for above in spanning)


def _spread(upper: list[str], lower: list[str]) -> list[str]:
    """A cell that is merged across has its text only in its first column."""
    spread: list[str] = []
    for place, (above, cell) in enumerate(zip_longest(upper, lower, fillvalue="")):
        spread.append(above or (spread[-1] if cell and place > 1 else ""))
    return spread


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    header = []
    for above, cell in zip_longest(_spread(upper, lower), lower, fillvalue=""):
        if cell.isdecimal():
            header.append(f"{cell} {read_header(above).meaning}")
        elif above == cell or not cell.strip("-#") or not above:
            header.append(above or cell)
        elif read_header(cell).meaning in _NEED_NO_UPPER_ROW and read_header(above).meaning not in headers.BATCHES:
            header.append(cell)
        else:
            header.append(f"{above} {cell}")
    return header


def _turned(lines: list[Line]) -> Headed | None:
    """The table with its rows and columns swapped, if its first column names what its rows hold."""
    start = next((index for index, line in enumerate(lines[:MOST_TITLE_LINES]) if len(line.cells) > 2), None)
    if start is None:
        return None
    block = [line.cells for line in lines[start:] if len(line.cells) > 1]
    names = [cells[0] for cells in block]
    for place, (name, *cells) in enumerate(block[:MOST_TITLE_LINES]):
        are_counts = len(cells) > 1 and all(counts_in(cell, is_count=True) for cell in cells)
        # A corner such as `model \ GPUs` names the first column, and then the first row.
        corner = re.split(r"\s*[\\/]\s*", name)[-1] if place == 0 else name
        if are_counts and read_header(corner).meaning in (headers.DEVICES, headers.NODES):
            names[place] = corner
            break
    else:
        has_counts = all(map(counts_in, block[0][1:]))
        if not (has_counts and any(read_header(name).meaning == headers.SPEED for name in names[1:])):
            return None
        names[0] = "setup"
    if any(has_figure(name) and not re.search("[A-Za-z]", name) for name in names):
        return None
    _, *columns = zip_longest(*block, fillvalue="")
    turned = [Line(number, list(cells)) for number, cells in enumerate(columns, start=2)]
    return Headed(_title(lines[:start]), names, turned, is_turned=True)
