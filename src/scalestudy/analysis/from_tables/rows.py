"""A row of a report's table. It keeps no runs, so a speed's interval gives back its standard error."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from scalestudy.results.doubts import Doubt, kinds_in
from scalestudy.stats.estimate import NAN, Estimate
from scalestudy.stats.intervals import t_value


class TableRow:
    """One row of a table, whose empty fields read as None, or as the empty text or NaN."""

    def __init__(self, values: Mapping[Any, Any]) -> None:
        self._values = {name: value for name, value in values.items() if not pd.isna(value)}

    def get(self, column: str) -> Any:
        return self._values.get(column)

    def text(self, column: str) -> str:
        return str(self._values.get(column, ""))

    def number(self, column: str) -> float:
        return float(self._values.get(column, NAN))

    def whole(self, column: str) -> int | None:
        return int(self._values[column]) if column in self._values else None

    def count(self, column: str) -> int:
        return self.whole(column) or 0

    def flag(self, column: str) -> bool:
        return bool(self._values.get(column))

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        """A table keeps only their kinds."""
        return tuple(Doubt(kind, "") for kind in kinds_in(self.text("doubts")))

    def estimate(self, column: str) -> Estimate:
        return Estimate(self.number(column), self.number(f"{column}_low"), self.number(f"{column}_high"))

    def level(self, column: str) -> Estimate:
        """A mean over the row's repeats, whose interval is Student's on logarithms."""
        stored, freedom = self.estimate(column), self.count("repeats") - 1
        if not stored.has_interval:
            return stored
        log_error = math.log(stored.high / stored.value) / t_value(freedom)
        return Estimate(stored.value, stored.low, stored.high, log_error, freedom)

    def at_target(self, column: str) -> Estimate:
        """A figure at the target, whose interval also has the bracket between two validations."""
        if self.get(f"{column}_log_bracket") is None:  # The table is from before brackets.
            return self.level(column)
        stored = self.estimate(column)
        return replace(
            stored,
            log_error=self.number(f"{column}_log_error"),
            freedom=self.count("reached") - 1 if stored.has_interval else NAN,
            log_below=self.number(f"{column}_log_bracket"),
        )


def rows_of(frame: pd.DataFrame) -> Iterator[TableRow]:
    return map(TableRow, frame.to_dict("records"))
