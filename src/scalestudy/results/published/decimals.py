"""The numbers of a table. Whether 1,234 is over a thousand is told by the table's other numbers, or refused."""

import re
from collections.abc import Sequence

from scalestudy.results.published.sheet import Line, Sheet

_GROUPED = r"[1-9]\d{0,2}(?:%s\d{3})+"
_UNIT = re.compile(r"\s*(?:%|(?:img|image|sample)s?/s(?:ec)?)$", re.IGNORECASE)


def _bare(text: str) -> str:
    text = _UNIT.sub("", text.strip().removeprefix("'"))
    return re.sub(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))", "", text)


def _read(text: str, decimal: str) -> float | None:
    grouped = _GROUPED % re.escape(other := ".,".replace(decimal, ""))
    point = re.escape(decimal)
    if re.fullmatch(rf"\+?(?:(?:\d+|{grouped})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d{{1,2}})?", text):
        return float(text.replace(other, "").replace(decimal, "."))
    return None


def parts(text: str) -> list[str]:
    """A mean, and its deviation if it is written as 76.3 +- 0.1."""
    return re.split(r"\s*(?:\N{PLUS-MINUS SIGN}|\+/?-)\s*", text, maxsplit=1)


class Figures:
    def __init__(self, sheet: Sheet, columns: Sequence[int], decimal: str | None) -> None:
        self._sheet, self._given = sheet, decimal
        self._shown: dict[str, tuple[Line, str]] = {}  # For each decimal mark, a number that can have no other.
        self._has_whole = False
        for line in sheet.lines:
            for text in (_bare(part) for column in columns for part in parts(line.cells[column])):
                if len(marks := [mark for mark in ".," if _read(text, mark) is not None]) == 1:
                    self._shown.setdefault(marks[0], (line, text))
                self._has_whole |= text.isdecimal()

    def read(self, line: Line, column: int, text: str | None = None) -> float:
        text, sheet = _bare(parts(line.cells[column])[0] if text is None else text), self._sheet
        readings = {value for mark in self._given or ".," if (value := _read(text, mark)) is not None}
        if not readings:
            hint = f' with "{self._given}" as its decimal mark' * bool(self._given)
            raise sheet.error(
                line, f'"{line.cells[column]}" under "{sheet.header[column]}" is not a positive number{hint}'
            )
        if len(readings) == 1:
            return readings.pop()
        marks = list(self._shown)
        # Where commas part the columns, decimals have a point. Beside whole numbers, though, 1.234 may be one too.
        if not marks and sheet.delimiter == "," and not (self._has_whole and "." in text):
            marks = ["."]
        if len(marks) != 1:
            both = " and ".join(f"{text} in line {line.number}" for line, text in self._shown.values())
            raise sheet.error(
                line,
                f'"{text}" is ambiguous: it may be {min(readings):g} or {max(readings):.0f}, '
                f"{f'as the table has both {both}' if both else 'and no other number shows the decimal mark'}; "
                "pass `--decimal .` or `--decimal ,`",
            )
        return _read(text, marks[0]) or 0.0

    def count(self, line: Line, column: int | None) -> int | None:
        """A whole number above 0, or None for an empty cell. In a count, 1.024 can only be thousands."""
        if column is None or not (text := _bare(line.cells[column])):
            return None
        text = re.sub(r"\s*(?:x|gpus?|devices?|nodes?)$", "", text, flags=re.IGNORECASE)
        whole = {value for mark in ".," if (value := _read(text, mark)) and value.is_integer()}
        if len(whole) > 1 and column in self._sheet.columns("devices", "nodes", "devices_per_node"):
            whole = {value for mark in self._given or self._shown if (value := _read(text, mark))}
        if not whole or max(whole) > 10**9:
            header = self._sheet.header[column]
            raise self._sheet.error(
                line, f'"{line.cells[column]}" under "{header}" is not a whole number above 0; write it out, as in 8192'
            )
        return int(max(whole))
