"""All that a report is made from."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from scalestudy.analysis.points import Row
from scalestudy.core.defaults import LEAST_EFFICIENCY


class Failure(NamedTuple):
    cell: str
    reason: str
    output: str


class Repeat(NamedTuple):
    """How to look into a cell, and to run it again."""

    folder: str  # Of its latest attempt, from the study folder. Empty if it has none.
    log: str  # In that folder.
    command: str


class Claim(NamedTuple):
    """Someone else's figures."""

    files: list[str]
    remarks: list[str]  # On how they were read.


@dataclass(frozen=True)
class Findings:
    name: str
    scaling: pd.DataFrame
    convergence: pd.DataFrame
    syncs: pd.DataFrame
    batch: pd.DataFrame
    network: pd.DataFrame
    predictions: pd.DataFrame
    recommendation: pd.DataFrame
    least_efficiency: float = LEAST_EFFICIENCY
    focus_devices: int | None = None  # The answers are for this count, and not for the largest.
    claim: Claim | None = None
    # Only a study has the rest.
    runs: pd.DataFrame = field(default_factory=pd.DataFrame)  # A row for each cell of each series, without the trials.
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    tuning: pd.DataFrame = field(default_factory=pd.DataFrame)
    curves: dict[str, pd.DataFrame] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    repeats: dict[str, Repeat] = field(default_factory=dict)
    versions: dict[str, list[str]] = field(default_factory=dict)
    datasets: dict[str, dict[str, Any] | None] = field(default_factory=dict)  # What packing found, once it has run.
    credits: list[str] = field(default_factory=list)

    @cached_property
    def _rows(self) -> dict[str, list[Row]]:
        return {}

    def rows(self, table: str) -> list[Row]:
        if table not in self._rows:
            self._rows[table] = getattr(self, table).to_dict("records")
        return self._rows[table]

    @cached_property
    def timed(self) -> list[Row]:
        """The points of the scaling table that are no simulation."""
        return [row for row in self.rows("scaling") if row["basis"] == "measured"]
