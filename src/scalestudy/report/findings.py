"""All that a report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from scalestudy.analysis.batches import BatchLimits
from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.forecast.predictions import Prediction
from scalestudy.analysis.network import NetworkPath
from scalestudy.analysis.recommendation import Option
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.analysis.syncs import Standing
from scalestudy.core.defaults import LEAST_EFFICIENCY
from scalestudy.results.columns import CONVERGENCE, TABLES
from scalestudy.results.published.score_runs import SCORE_AXES
from scalestudy.results.run import Run, TriedRecipe
from scalestudy.results.setup import Basis
from scalestudy.results.table import AxisColumn
from scalestudy.store.trace import CurvePoint


class Failure(NamedTuple):
    cell: str
    reason: str
    output: str


class CellPointers(NamedTuple):
    """How to look into a cell, and to run it again."""

    folder: str  # Of its latest attempt, from the study folder. Empty if it has none.
    log: str  # In that folder.
    command: str


class Claim(NamedTuple):
    """Someone else's figures."""

    files: list[str]
    remarks: list[str]  # On how they were read.


@dataclass(frozen=True, kw_only=True)
class Findings:
    name: str
    axes: Sequence[AxisColumn] = ()
    # Each of these has the rows of the table of its name.
    cells: Sequence[Run] = ()
    scaling: Sequence[ScalingPoint] = ()
    convergence: Sequence[ConvergencePoint] = ()
    syncs: Sequence[Standing] = ()
    tuning: Sequence[TriedRecipe] = ()
    batch: Sequence[BatchLimits] = ()
    network: Sequence[NetworkPath] = ()
    predictions: Sequence[Prediction] = ()
    recommendation: Sequence[Option] = ()

    least_efficiency: float = LEAST_EFFICIENCY
    focus_devices: int | None = None  # The answers are for this count, and not for the largest.
    claim: Claim | None = None

    # Only a study has the rest.
    runs: Sequence[Run] = ()  # A run for each cell of each series, without the trials.
    curves: Mapping[str, list[CurvePoint]] = field(default_factory=dict)
    failures: Sequence[Failure] = ()
    pointers: Mapping[str, CellPointers] = field(default_factory=dict)
    versions: Mapping[str, list[str]] = field(default_factory=dict)
    datasets: Mapping[str, dict[str, Any] | None] = field(default_factory=dict)  # What packing found, once it has run.
    credits: Sequence[str] = ()

    @cached_property
    def timed(self) -> list[ScalingPoint]:
        """The points of the scaling table that are no simulation."""
        return [point for point in self.scaling if point.setup.basis is Basis.MEASURED]

    def table(self, name: str) -> pd.DataFrame:
        axes = SCORE_AXES if self.claim and TABLES[name] is CONVERGENCE else self.axes
        return TABLES[name].frame(getattr(self, name), axes)
