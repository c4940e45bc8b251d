"""The columns that tell a table's rows apart, beside their sizes."""

import re
from collections.abc import Callable, Hashable, Sequence

from scalestudy.results.published.headers import OTHER, REMARK
from scalestudy.results.published.sheet import Line, Sheet

_ALWAYS = ("series", "experiment", "engine", "model", "device", "dataset", "sync", "epochs")
_IF_NEEDED = ("interconnect", "lr", REMARK)  # These may change along a series, as from one node to several.


def label_columns(sheet: Sheet, size_of: Callable[[Line], Hashable], taken: Sequence[int] = ()) -> dict[str, int]:
    """By name. An unknown column of text is one; one of numbers is, only if it parts rows that are otherwise equal."""
    found = {name: place for name in _ALWAYS if (place := sheet.column(name)) is not None}
    others = [place for place in sheet.columns(*_IF_NEEDED, OTHER) if place not in taken]

    def distinct(columns: list[int]) -> int:
        return len({(size_of(line), *(line.cells[place].casefold() for place in columns)) for line in sheet.lines})

    for place in sorted(others, key=lambda place: not _is_text(sheet, place)):
        is_known = sheet.meanings[place] != OTHER
        if (_is_text(sheet, place) and not is_known) or distinct([*found.values(), place]) > distinct(
            [*found.values()]
        ):
            found[sheet.header[place] if sheet.meanings[place] in (OTHER, REMARK) else sheet.meanings[place]] = place
        elif not is_known and any(line.cells[place] for line in sheet.lines):
            sheet.remarks.append(f'The column "{sheet.header[place]}" of {sheet.path.name} is not used.')
    return found


def _is_text(sheet: Sheet, column: int) -> bool:
    return any(re.search(r"[^\W\d_xeE]", line.cells[column]) for line in sheet.lines)


def labels_of(sheet: Sheet, columns: dict[str, int]) -> list[dict[str, str]]:
    """For each line. Letter case parts no names."""
    spellings: dict[tuple[str, str], str] = {}
    return [
        {
            name: spellings.setdefault((name, line.cells[place].casefold().rstrip(".")), line.cells[place])
            for name, place in columns.items()
        }
        for line in sheet.lines
    ]
