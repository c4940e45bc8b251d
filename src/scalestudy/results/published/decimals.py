"""The numbers of a table. Whether 1,234 is over a thousand is told by the table's other numbers, or refused."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial

from scalestudy.core.errors import StudyError
from scalestudy.results.published import headers
from scalestudy.results.published.grid import Line
from scalestudy.results.published.multiples import number_and_multiple
from scalestudy.results.published.sheet import Sheet

_MARKS = ".,"  # A table has one of these for its decimals, and may have the other between its thousands.
_UNIT = re.compile(r"\s*(?:%|(?:img|image|sample|tok|token)s?/s(?:ec)?)$", re.IGNORECASE)
_FIRST_NUMBER = re.compile(r"[\d.,]*\d")
_LARGEST_COUNT = 10**9


def _bare(text: str) -> str:
    """A number without its unit, a spreadsheet's leading apostrophe, and spaces or apostrophes between thousands."""
    text = _UNIT.sub("", text.strip().lstrip("'~"))
    return re.sub(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))", "", text)


def _readings(text: str, decimal_marks: Iterable[str] = _MARKS) -> dict[str, float]:
    """The value of the text for each of these decimal marks with which it is a number that is not negative."""
    readings = {}
    for decimal_mark in decimal_marks:
        thousands_mark = "," if decimal_mark == "." else "."
        whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands_mark}]\d{{3}})+)"
        digits = rf"(?:{whole}(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)"
        if re.fullmatch(rf"\+?{digits}(?:[eE][-+]?\d{{1,2}})?", text):
            readings[decimal_mark] = float(text.replace(thousands_mark, "").replace(decimal_mark, "."))
    return readings


def parts(text: str) -> list[str]:
    """A cell's mean, and also its deviation if it is written as 76.3 +- 0.1."""
    return re.split(r"\s*(?:\N{PLUS-MINUS SIGN}|\+/?-)\s*", text, maxsplit=1)


class Figures:
    """Reads the numbers of a sheet. Those in `columns` show its decimal mark, unless the user gives it as `decimal`."""

    def __init__(self, sheet: Sheet, columns: Sequence[int], decimal: str | None) -> None:
        self._sheet, self._columns, self._given_mark = sheet, columns, decimal

    def _numbers_in(self, columns: Sequence[int]) -> list[tuple[str, int]]:
        """The first number of each cell and of its deviation, with that of its line."""
        return [
            (number[0], line.number)
            for line in self._sheet.lines
            for column in columns
            for part in parts(line.cells[column])
            if (number := _FIRST_NUMBER.match(_bare(part)))
        ]

    @cached_property
    def _evidence(self) -> dict[str, str]:
        """For each decimal mark, the first number that can have no other. Other measured figures may have to tell."""
        evidence: dict[str, str] = {}
        for columns in (self._columns, self._sheet.columns(headers.SPEED, *headers.RATIOS, *headers.SCORES)):
            for text, line in self._numbers_in(columns):
                if len(readings := _readings(text)) == 1:
                    evidence.setdefault(next(iter(readings)), f"{text} in line {line}")
            if evidence:
                break
        return evidence

    @cached_property
    def _has_whole_numbers(self) -> bool:
        return any(text.isdecimal() for text, _ in self._numbers_in(self._columns))

    def reader(self, line: Line, column: int) -> Callable[[str], float]:
        """It reads a part of that cell."""
        return partial(self.read, line, column)

    def read_roughly(self, cell: str) -> float:
        """The first number of a cell. One that is ambiguous is taken to have thousands, as a count would."""
        text = _bare(re.split(r"\s*[(\[]", parts(cell)[0])[0])
        text, multiple = number_and_multiple(text)
        readings = _readings(text, self._given_mark or _MARKS)
        if not any(readings.values()):
            raise StudyError(f'"{cell}" is not a positive number')
        return multiple * readings.get(self._mark_for_ambiguous(text) or "", max(readings.values()))

    def read(self, line: Line, column: int, text: str | None = None) -> float:
        """The number in a cell, without its deviation; or the number in `text`, which is a part of that cell."""
        text, multiple = number_and_multiple(_bare(parts(line.cells[column])[0] if text is None else text))
        return multiple * self._plain(line, column, text)

    def _plain(self, line: Line, column: int, text: str) -> float:
        readings = _readings(text, self._given_mark or _MARKS)
        values = set(readings.values())
        if not values:
            problem = f"{self._quote(line, column)} is not a positive number"
            if self._given_mark:
                problem += f' with "{self._given_mark}" as its decimal mark'
            raise self._sheet.error(line, problem)
        if len(values) == 1:
            return values.pop()
        if mark := self._mark_for_ambiguous(text):
            return readings[mark]
        if self._evidence:
            reason = f"as the table has both {' and '.join(self._evidence.values())}"
        else:
            reason = "and no other number shows the decimal mark"
        raise self._sheet.error(
            line,
            f'"{text}" is ambiguous: it may be {min(values):g} or {max(values):.0f}, {reason}; '
            "pass `--decimal .` or `--decimal ,`",
        )

    def _mark_for_ambiguous(self, text: str) -> str | None:
        """The decimal mark of a number such as 1,234, by the rest of the table. None if that leaves it open."""
        if len(self._evidence) == 1:
            (mark,) = self._evidence
            return mark
        # Only where semicolons or tabs part the columns may decimals well have a comma.
        # Beside whole numbers, though, 1.234 may be one too.
        may_be_whole = self._has_whole_numbers and "." in text
        if not self._evidence and self._sheet.delimiter in (",", "|", "") and not may_be_whole:
            return "."
        return None

    def count(self, line: Line, column: int | None) -> int | None:
        """The whole number above 0 in a cell, or None if there is no such column or the cell is empty."""
        text = "" if column is None else _bare(line.cells[column])
        if column is None or not text:
            return None
        if text.isdecimal() and text.isascii() and len(text) < 10 and int(text):
            return int(text)
        text = re.sub(r"\s*(?:x|gpus?|devices?|nodes?)$", "", text, flags=re.IGNORECASE)
        counts = {value for value in _readings(text).values() if value > 0 and value.is_integer()}
        # 1.024 is whole only as thousands. 8.000 is whole either way: as a batch it is thousands, and as a number of
        # devices the table's decimal mark decides.
        if len(counts) > 1 and column in self._sheet.columns(*headers.COUNTS):
            counts = set(_readings(text, self._given_mark or self._evidence).values())
        if not counts or max(counts) > _LARGEST_COUNT:
            problem = f"{self._quote(line, column)} is not a whole number above 0; write one number out in full"
            raise self._sheet.error(line, problem)
        return int(max(counts))

    def _quote(self, line: Line, column: int) -> str:
        return f'"{line.cells[column]}" under "{self._sheet.header[column]}"'


def readable_figures(
    sheet: Sheet, column: int, decimal: str | None, lines: Iterable[Line], fate: str
) -> list[tuple[Line, float]]:
    """The positive numbers of a column that the speeds can do without. A remark tells the `fate` of any other cell."""
    figures, read, errors = Figures(sheet, [column], decimal), [], []
    for line in (line for line in lines if line.cells[column]):
        try:
            read.append((line, figures.read(line, column)))
        except StudyError as error:
            errors.append(error)
    if errors:
        which = f"That figure and {len(errors) - 1:,} more like it are" if errors[1:] else "That figure is"
        sheet.remarks.append(f"{errors[0]}. {which} {fate}.")
    return [(line, figure) for line, figure in read if figure > 0]
