"""The first screen's small table. The page and the terminal show the same one."""

from collections.abc import Sequence
from typing import NamedTuple

from scalestudy.report.numbers import ABSENT
from scalestudy.report.plots import shortened

_MOST_LETTERS = 170  # Of a group's label.


class Entry(NamedTuple):
    text: str
    exact: str = ""  # It shows on hover.


class Row(NamedTuple):
    entries: list[Entry]
    is_chosen: bool = False
    is_predicted: bool = False
    is_doubted: bool = False


class Table(NamedTuple):
    head: list[str]
    groups: list[tuple[str, list[Row]]]  # Each has a label.
    key: str  # What its marks mean.


def table_of(head: Sequence[str], groups: list[tuple[str, list[Row]]]) -> Table:
    rows = [row for _, group in groups for row in group]
    kept = [place for place in range(len(head)) if any(row.entries[place].text != ABSENT for row in rows)]
    all_doubted = all(row.is_doubted for row in rows)  # A mark on every row would say nothing.
    marks = {
        "~ predicted": any(row.is_predicted for row in rows),
        "all in doubt" if all_doubted else "* in doubt": any(row.is_doubted for row in rows),
    }

    def narrowed(row: Row) -> Row:
        return row._replace(
            entries=[row.entries[place] for place in kept], is_doubted=row.is_doubted and not all_doubted
        )

    return Table(
        [head[place] for place in kept],
        [(shortened(label, _MOST_LETTERS), list(map(narrowed, group))) for label, group in groups],
        "; ".join(mark for mark, is_used in marks.items() if is_used),
    )
