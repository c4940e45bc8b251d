"""A table as people save it: finds its delimiter, its header and its rows."""

import csv
import io
import re
import unicodedata
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from scalestudy.core.decoding import open_table
from scalestudy.core.errors import StudyError
from scalestudy.results.published import headers

_MOST_TITLE_LINES = 40
_MERGED = (
    "series",
    "engine",
    "model",
    "device",
    "dataset",
    "sync",
    "scaling",
    "interconnect",
    headers.OTHER,
    headers.BATCH,
    headers.BATCH_EACH,
)
_EMPTY = re.compile(r"[-\N{EN DASH}\N{EM DASH}:?]*|n/?a|#n/a|nan|null|oom|out of memory", re.IGNORECASE)


class Line(NamedTuple):
    number: int
    cells: list[str]  # One for each header; empty where there is no value.


@dataclass(frozen=True)
class Sheet:
    path: Path
    delimiter: str
    title: str
    header: list[str]
    meanings: list[str]
    lines: list[Line]
    remarks: list[str]  # What a reader should know of how it was read.

    def columns(self, *meanings: str) -> list[int]:
        return [place for place, meaning in enumerate(self.meanings) if meaning in meanings]

    def column(self, *meanings: str) -> int | None:
        """The one with the first of these meanings that any has."""
        for meaning in meanings:
            if len(found := self.columns(meaning)) > 1:
                names = " and ".join(f'"{self.header[place]}"' for place in found)
                raise StudyError(f"{self.path}: the columns {names} both look like {meaning}; keep one, or rename one")
            if found:
                return found[0]
        return None

    def error(self, line: Line, problem: str) -> StudyError:
        return StudyError(f"{self.path}, line {line.number}: {problem}")


def _plain(text: str) -> str:
    """Wide forms become ordinary ones. Raised and circled digits stay, or a footnote's mark would join its number."""
    runs = groupby(text.replace("\0", ""), lambda character: unicodedata.category(character) == "No")
    return "".join(unicodedata.normalize("NFC" if is_mark else "NFKC", "".join(run)) for is_mark, run in runs)


def read_sheet(path: Path) -> Sheet:
    try:
        text = _plain(open_table(path).read())
        tried = [(delimiter, _lines(text, delimiter)) for delimiter in ",;\t|"]
    except OSError as error:
        raise StudyError(f"{path} cannot be read: {error.strerror}") from None
    except csv.Error as error:
        raise StudyError(f"{path} cannot be read as a table ({error}); save it as CSV in UTF-8") from None
    starts = [
        (delimiter, lines[place:]) for delimiter, lines in tried for place in range(min(len(lines), _MOST_TITLE_LINES))
    ]
    if not (best := max(starts, key=lambda start: _likeness(start[1]), default=None)) or not _likeness(best[1])[0]:
        raise StudyError(
            f"{path} has no header that names its columns; a table of speeds needs model, devices and "
            "samples_per_second, and one of accuracies needs global_batch and accuracy"
        )
    delimiter, (head, *rest) = best
    header = [" ".join(cell.split()) for cell in head.cells]
    title = " ".join(cell for line in dict(tried)[delimiter] if line.number < head.number for cell in line.cells)
    sheet = Sheet(path, delimiter, title, header, headers.meanings_of(header), [], [])
    for line in rest:
        cells = ["" if _EMPTY.fullmatch(cell) else " ".join(cell.split()) for cell in line.cells]
        if cells == header or re.match(r"#(?!\d)", cells[0]) or not any(cells):
            continue
        if not any(map(_has_figure, cells[1:])) and sum(map(bool, cells)) == 1 and not cells[0].isdecimal():
            if any(later.number > line.number and any(map(_has_figure, later.cells[1:])) for later in rest):
                raise sheet.error(
                    line,
                    f'"{" ".join(cells).strip()}" looks like a heading inside the table; make it a column, or '
                    "remove it",
                )
            continue  # A footnote.
        if re.fullmatch(r"(grand )?total|sum|average|mean", cells[0], re.IGNORECASE):
            sheet.remarks.append(f'The row "{cells[0]}" of {path.name} is left out.')
            continue
        if len(cells) > len(header):
            hint = "; a number with a comma in it needs quotation marks" * (delimiter == ",")
            raise sheet.error(line, f"it has {len(cells)} values for {len(header)} columns{hint}")
        sheet.lines.append(Line(line.number, _unmerged(sheet, cells + [""] * (len(header) - len(cells)))))
    if not sheet.lines:
        raise StudyError(f"{path} has no rows below its header")
    return sheet


def _unmerged(sheet: Sheet, cells: list[str]) -> list[str]:
    """A merged cell at the left has its value only in its first row."""
    for place in range(len(cells) if sheet.lines else 0):
        if cells[place] or sheet.meanings[place] not in _MERGED:
            break
        cells[place] = sheet.lines[-1].cells[place]
    return cells


def _has_figure(cell: str) -> bool:
    return bool(re.match(r"[^A-Za-z]*\d", cell))


def _lines(text: str, delimiter: str) -> list[Line]:
    reader, lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), []
    for row in reader:
        cells = [cell.strip().strip("*") for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        lines += [Line(reader.line_num, cells)] * bool(cells)
    return lines


def _likeness(lines: list[Line]) -> tuple[bool, int, int]:
    """How much the first line looks like a header. A title may have some of its words, but has no figures below it."""
    cells = lines[0].cells
    known = sum(
        headers.meaning_of(cell) not in (headers.OTHER, headers.REMARK, headers.IGNORED) or bool(headers.count_in(cell))
        for cell in cells
    )
    is_data = (
        any(re.fullmatch(r"[\d.,' ]+", cell) for cell in cells)
        and known < 2
        and headers.meaning_of(cells[0]) != "model"
    )
    below = next((line.cells for line in lines[1:4] if not all(map(_EMPTY.fullmatch, line.cells))), [])
    has_rows = len(lines) == 1 or any(_has_figure(cell) and not headers.count_in(cell) for cell in below)
    return bool(known and has_rows and not is_data and len(cells) > 1), known, -lines[0].number
