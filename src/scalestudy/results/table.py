"""What a column and a table are, and how records become a DataFrame. `columns/` declares them all."""

import math
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from scalestudy.results.setup import Setup

if TYPE_CHECKING:
    import pandas as pd

FIGURE_PREFIX = "logged_"  # Tells a figure that a command printed from a column of the same name.


class Kind(Enum):
    """What a column holds. The values are the words of the reference."""

    TEXT = "text"
    NUMBER = "number"
    WHOLE = "whole number"
    FLAG = "true or false"
    ESTIMATE = "number, low and high"


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    text: str
    unit: str = ""
    attribute: str = ""  # Where a record has its value, if that is not under the column's name.
    ends: tuple[str, ...] = ()  # The names of an estimate's low and high, if they are not <name>_low and <name>_high.

    @property
    def headers(self) -> tuple[str, ...]:
        if self.kind is not Kind.ESTIMATE:
            return (self.name,)
        return (self.name, *(self.ends or (f"{self.name}_low", f"{self.name}_high")))

    def but(self, **changes: Any) -> "Column":
        """The same column as another table has it."""
        return replace(self, **changes)


class AxisColumn(NamedTuple):
    """A column of settings. A command's param shares one with the built-in axis of its name, such as `optimizer`."""

    header: str
    axis: str | None
    param: str | None

    def value(self, setup: Setup) -> Hashable:
        if self.param is not None and self.param in setup.params:
            return setup.params[self.param]
        return None if self.axis is None else setup.axes.get(self.axis)


@dataclass(frozen=True)
class Table:
    """Its rows are records with a `setup`. It starts with their axes, and goes on with its own columns."""

    name: str
    text: str
    columns: tuple[Column, ...]
    parts: tuple[str, ...] = ("setup",)  # Where to look for a value that is no attribute of the record itself.
    has_axes: bool = True
    has_figures: bool = False  # Whether it ends with the other figures that a command printed.
    axes_left_out: Container[str] = ()

    def frame(
        self, records: Sequence[Any], axes: Sequence[AxisColumn] = (), reserved: Iterable[str] = ()
    ) -> "pd.DataFrame":
        """A figure takes none of the `reserved` headers, so that it has the same one in every table."""
        import pandas as pd  # `scalestudy status` needs the tables' names, and no pandas.

        columns: dict[str, pd.Series[Any]] = {}
        for axis in axes if self.has_axes else ():
            if axis.header not in self.axes_left_out:
                dtype = "Int64" if axis.header in ("devices", "global_batch") else None
                columns[axis.header] = pd.Series([axis.value(record.setup) for record in records], dtype=dtype)
        for column in self.columns:
            if column.name not in columns:  # A setting such as `augmentation` may be among the axes.
                values = list(map(self._reader(column, records[0]), records)) if records else []
                for header, cells, dtype in _typed(column, values):
                    columns[header] = pd.Series(cells, dtype=dtype)
        if self.has_figures:
            for header, figures in self._figures(records, taken={*columns, *reserved}).items():
                columns[header] = pd.Series(figures, dtype="float64")
        return pd.DataFrame(columns)

    def _figures(self, records: Sequence[Any], taken: Container[str]) -> dict[str, list[float]]:
        """The records' `figures`, by header. A name that is `taken` gets a prefix."""
        names = dict.fromkeys(name for record in records for name in record.figures)
        columns = {}
        for name in names:
            header = name
            while header in taken or header in columns or (header != name and header in names):
                header = FIGURE_PREFIX + header
            columns[header] = [record.figures.get(name, math.nan) for record in records]
        return columns

    def axes_in(self, headers: Iterable[str]) -> list[str]:
        """The axes among the headers of a table that was written: the others before its last own column."""
        declared = {header for column in self.columns for header in column.headers}
        headers = list(headers)
        end = max((place for place, header in enumerate(headers) if header in declared), default=len(headers))
        return [header for header in headers[:end] if header not in declared]

    def _reader(self, column: Column, example: object) -> Callable[[Any], Any]:
        attribute = column.attribute or column.name
        first_name = attribute.partition(".")[0]
        if hasattr(example, first_name):
            return attrgetter(attribute)
        for part in self.parts:
            if hasattr(attrgetter(part)(example), first_name):
                return attrgetter(f"{part}.{attribute}")
        raise AttributeError(f"the column {column.name} of {self.name} has no value in a {type(example).__name__}")


def _typed(column: Column, values: list[Any]) -> Iterator[tuple[str, list[Any], str | None]]:
    """For each of the column's headers, its values and their pandas dtype."""
    match column.kind:
        case Kind.ESTIMATE:
            for header, end in zip(column.headers, ("value", "low", "high"), strict=True):
                yield header, [getattr(estimate, end) for estimate in values], "float64"
        case Kind.TEXT:
            yield column.name, [None if value is None else str(value) for value in values], None
        case Kind.NUMBER:
            yield column.name, values, "float64"
        case Kind.WHOLE:
            yield column.name, values, "Int64"
        case Kind.FLAG:
            yield column.name, values, None if None in values else "bool"
