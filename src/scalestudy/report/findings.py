"""All that a report is made from."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from scalestudy.analysis.advice.for_imported import advice_for_imported
from scalestudy.analysis.batches import BatchLimits
from scalestudy.analysis.budget import BudgetRow, Terms
from scalestudy.analysis.budget_choice import budget, picks
from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.diagnosis.losses import Loss
from scalestudy.analysis.forecast.options import Option
from scalestudy.analysis.forecast.predictions import Prediction
from scalestudy.analysis.layout_runs import layout_runs
from scalestudy.analysis.network import NetworkPath
from scalestudy.analysis.nodes.standing import NodeStanding
from scalestudy.analysis.open_doubts import Doubted, OpenDoubt, open_doubts
from scalestudy.analysis.parity import Parity
from scalestudy.analysis.published_mfu import StatedMfu
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.analysis.syncs import Standing
from scalestudy.config.devices import shipped_devices
from scalestudy.config.schema import Study
from scalestudy.core.defaults import LEAST_EFFICIENCY
from scalestudy.core.keys import Role
from scalestudy.layouts.records import LayoutRun
from scalestudy.report.stated_mfu_table import STATED_MFUS
from scalestudy.results.columns import CELLS, CONVERGENCE, HEADERS, TABLES
from scalestudy.results.imported.listing import LeftOut
from scalestudy.results.layout_searches import BestLayout
from scalestudy.results.max_batches import MaxBatch
from scalestudy.results.published.score_runs import SCORE_AXES
from scalestudy.results.published.uses import ColumnUses
from scalestudy.results.run import Run, TriedRecipe
from scalestudy.results.setup import Setup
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
    uses: Sequence[ColumnUses] = ()


class Import(NamedTuple):
    """Where imported runs are from."""

    paths: Mapping[str, Path]  # By the run's name.
    files: Mapping[str, Sequence[str]]  # The names of those that were read in a folder, by the run's name.
    unread: list[LeftOut]
    copies: list[LeftOut]
    remarks: list[str]  # On how they were read, and sorted into series.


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
    diagnosis: Sequence[Loss] = ()
    nodes: Sequence[NodeStanding] = ()

    terms: Terms | None = None  # Those of the full run, if there is a goal.
    least_efficiency: float = LEAST_EFFICIENCY
    focus_devices: int | None = None  # The answers are for this count, and not for the largest.
    claim: Claim | None = None
    stated_mfus: Sequence[StatedMfu] = ()
    imported: Import | None = None
    stored_layouts: Sequence[LayoutRun] = ()  # Those of a report that was read back, which has no cells to give them.

    # Only a study has the rest, but for the runs and the curves, which an import has too.
    study: Study | None = None
    config_files: tuple[str, ...] = ()  # What a command must be given to mean this study. None for the default one.
    runs: Sequence[Run] = ()  # A run for each cell of each series, without the trials.
    max_batches: Sequence[MaxBatch] = ()
    best_layouts: Sequence[BestLayout] = ()
    curves: Mapping[str, list[CurvePoint]] = field(default_factory=dict)
    failures: Sequence[Failure] = ()
    pointers: Mapping[str, CellPointers] = field(default_factory=dict)
    versions: Mapping[str, list[str]] = field(default_factory=dict)
    datasets: Mapping[str, dict[str, Any] | None] = field(default_factory=dict)  # What packing found, once it has run.
    credits: Sequence[str] = ()

    @cached_property
    def timed(self) -> list[ScalingPoint]:
        """The points of the scaling table that are no simulation."""
        return [point for point in self.scaling if point.setup.basis.is_real]

    @cached_property
    def budget(self) -> list[BudgetRow]:
        """The rows of the table of that name. No count above those of `--devices` is recommended."""
        if self.terms is None:
            return []
        most_devices = None if self.study else max(self.terms.what_if.devices, default=None)
        return budget(self.terms, self.timed, self.predictions, self.batch, most_devices, self.convergence)

    @cached_property
    def picks(self) -> list[BudgetRow]:
        """The row of the budget to choose, for each model."""
        return picks(self.budget, self.least_efficiency)

    @cached_property
    def layouts(self) -> list[LayoutRun]:
        """The rows of the table of that name."""
        return list(self.stored_layouts) or layout_runs(self.timed, self.cells)

    @property
    def only_judges_nodes(self) -> bool:
        """Whether the study only visits `hosts`, and so asks none of the questions about scaling."""
        return bool(self.nodes) and not (self.runs or self.network)

    @cached_property
    def is_of_language(self) -> bool:
        """Whether all that was trained are built-in language models, so that the headings speak of tokens."""
        points = [*self.scaling, *self.convergence]
        return bool(points) and all(point.setup.is_language_model for point in points)

    @cached_property
    def counts_tokens(self) -> bool:
        """Whether the questions are put in tokens. That also suits anyone's speeds that are all in tokens."""
        are_in_tokens = bool(self.scaling) and all(point.setup.unit.name == "tokens" for point in self.scaling)
        return self.is_of_language or (are_in_tokens and not self.convergence)

    @cached_property
    def device_models(self) -> list[str]:
        models = {run.place.device_model for run in self.cells} | {point.device_model for point in self.scaling}
        return sorted(models - {""})

    @cached_property
    def device_noun(self) -> str:
        if self.study:
            return "GPU" if self.study.hardware.device == "gpu" else "device"
        named = [shipped_devices().keys() & re.split(r"\W", model.upper()) for model in self.device_models]
        return "GPU" if named and all(named) else "device"

    @cached_property
    def is_unfinished(self) -> bool:
        return any(run.status.is_to_come or run.role is Role.WAITING for run in (*self.cells, *self.runs))

    def parity_at(self, setup: Setup) -> set[Parity]:
        """The verdicts on its model at its global batch."""
        alike = (point for point in self.convergence if point.setup.model == setup.model)
        return {point.parity for point in alike if point.setup.global_batch == setup.global_batch}

    @cached_property
    def doubts(self) -> list[OpenDoubt]:
        doubted = (self.scaling, self.convergence, self.batch, self.network, self.predictions, self.recommendation)
        return self.doubts_of(itertools.chain[Doubted](*doubted, self.budget))

    def doubts_of(self, figures: Iterable[Doubted]) -> list[OpenDoubt]:
        """Each with what would settle it."""
        doubts = open_doubts(figures, self.study, self.config_files)
        return (
            [replace(doubt, advice=advice_for_imported(doubt.doubts)) for doubt in doubts] if self.imported else doubts
        )

    def table(self, name: str) -> pd.DataFrame:
        if name == STATED_MFUS.name:  # Only an audit has it.
            return STATED_MFUS.frame(self.stated_mfus)
        axes = SCORE_AXES if self.claim and TABLES[name] is CONVERGENCE else self.axes
        own_columns = ["path"] if self.imported else []
        table = TABLES[name].frame(getattr(self, name), axes, reserved={*HEADERS, *own_columns})
        if self.imported and TABLES[name] is CELLS:
            table["path"] = [str(self.imported.paths[run.cell]) for run in self.cells]
        return table
