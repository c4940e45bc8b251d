"""The Python API: a report's tables, steps, curves, plots and predictions. docs/python.md is its manual."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from scalestudy.analysis.forecast.workloads import workloads
from scalestudy.config.refusals import unknown
from scalestudy.core.errors import StudyError
from scalestudy.report.budget_terms import predictions_table, terms_of
from scalestudy.report.findings import Findings
from scalestudy.report.questions import full_run_of, predict_or_refuse, priced_as_asked, what_if_of
from scalestudy.report.stored_findings import findings_of
from scalestudy.results.stored import StoredReport, as_loaded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Results", "StudyError", "load"]

_SECTION_OF_PLOT = {"scaling": "throughput", "diagnosis": "diagnosis", "steps": "steps", "batch": "batch"}


def load(path: str | os.PathLike[str]) -> "Results":
    """Open a report's folder such as `results/demo`, a `study.h5`, or the folder that `audit` or `import` wrote.

    It reads only what is there, and needs neither the study's config nor its cells.
    """
    return Results(StoredReport.read(Path(path).expanduser()))


class Results:
    """Each table is a DataFrame with the columns of its CSV file. A table that the report lacks is empty."""

    def __init__(self, report: StoredReport) -> None:
        self._report = report
        # Copies, so that a caller's edits do not change what is plotted and predicted.
        tables = {name: table.copy() for name, table in report.tables.items()}
        self.cells: pd.DataFrame = tables["cells"]
        self.scaling: pd.DataFrame = tables["scaling"]
        self.convergence: pd.DataFrame = tables["convergence"]
        self.syncs: pd.DataFrame = tables["syncs"]
        self.tuning: pd.DataFrame = tables["tuning"]
        self.batch: pd.DataFrame = tables["batch"]
        self.network: pd.DataFrame = tables["network"]
        self.predictions: pd.DataFrame = tables["predictions"]
        self.recommendation: pd.DataFrame = tables["recommendation"]
        self.doubts: pd.DataFrame = tables["doubts"]
        self.budget: pd.DataFrame = tables["budget"]
        self.layouts: pd.DataFrame = tables["layouts"]
        self.diagnosis: pd.DataFrame = tables["diagnosis"]
        self.nodes: pd.DataFrame = tables["nodes"]

    def __repr__(self) -> str:
        sizes = [f"{name} ({len(table):,})" for name, table in self._report.tables.items() if len(table)]
        return f"<Results of {self._report.path}, with rows in {', '.join(sizes) or 'no table'}>"

    @cached_property
    def _findings(self) -> Findings:
        return findings_of(self._report, self._report.config.get("experiments"))

    def steps(self, cell: str) -> pd.DataFrame:
        """A row for each step of each worker of a cell, which is given by its name or the start of that."""
        return self._report.steps(cell)

    def curve(self, cell: str) -> pd.DataFrame:
        """A row for each validation of a cell, which is given by its name or the start of that."""
        return self._report.curve(cell)

    def plot(self, name: str = "scaling", number: int = 1) -> "Figure":
        """One of the report's plots: `scaling`, `diagnosis`, `steps` or `batch`.

        Where there are several of a kind, such as one for each model, `number` counts them as `figures/` does.
        """
        from scalestudy.report.plots import report_style
        from scalestudy.report.sections import SECTIONS

        if name not in _SECTION_OF_PLOT:
            raise StudyError(unknown("plot", str(name), _SECTION_OF_PLOT))
        # The page leaves out the steps of a series that has a diagnosis. Here they are given all the same.
        findings = replace(self._findings, diagnosis=()) if name == "steps" else self._findings
        plots = list(SECTIONS[_SECTION_OF_PLOT[name]].plots(findings))
        if not plots and name == "diagnosis":
            raise StudyError(f"{self._report.path} has no diagnosis to draw: no point above a baseline has a checkup")
        if not plots:
            raise StudyError(f"{self._report.path} has no results to draw a {name} plot from")
        by_number = dict(enumerate(plots, start=1))
        if number not in by_number:
            titles = "; ".join(f"{place} is {plot.title}" for place, plot in by_number.items())
            raise StudyError(f"there is no {name} plot number {number!r}: {titles}")
        with report_style():
            figure: Figure = by_number[number].draw()
            figure.suptitle(by_number[number].title)
        return figure

    def predict(
        self,
        devices: int | Sequence[int] = (),
        *,
        compute_speedup: float | Sequence[float] = (),
        device: str | Sequence[str] = (),
        network_speedup: float | Sequence[float] = (),
        network_gbits: float | Sequence[float] = (),
        batch: int | Sequence[int] = (),
        devices_per_node: int | None = None,
        measured_on: str | None = None,
        devices_file: str | os.PathLike[str] | None = None,
        tokens: float | str | None = None,
        samples: float | str | None = None,
        epochs: float | None = None,
        dataset_samples: float | str | None = None,
        dataset_tokens: float | str | None = None,
        price: float | None = None,
        runs: int | None = None,
    ) -> pd.DataFrame:
        """What `scalestudy predict` prints for the flags of these names, with the columns of predictions.csv.

        With a full run's length, or a study's own goal, the rows end with its days, device-hours, cost and energy.
        """
        lengths = {"tokens": tokens, "samples": samples, "epochs": epochs}
        full_run = full_run_of(
            lengths | {"dataset_samples": dataset_samples, "dataset_tokens": dataset_tokens, "runs": runs}
        )
        what_if = what_if_of(
            {
                "devices": devices,
                "compute_speedup": compute_speedup,
                "device": device,
                "network_speedup": network_speedup,
                "network_gbits": network_gbits,
                "batch": batch,
                "devices_per_node": self._report.devices_per_node if devices_per_node is None else devices_per_node,
                "measured_on": measured_on,
                "price_per_device_hour": price,
            },
            Path(devices_file) if devices_file else None,
        )
        findings = self._findings
        if findings.convergence and not findings.scaling:
            raise StudyError(f"{self._report.path} has accuracies, but no speeds to predict from")
        predicted = predict_or_refuse(workloads(findings.scaling, findings.network, findings.layouts), what_if)
        terms = terms_of(self._report.config, priced_as_asked(what_if), self._report.epoch_sizes, full_run)
        if price is not None and terms is None:
            raise StudyError("a price needs the length of the full run; give tokens, samples or epochs")
        return as_loaded(predictions_table(predicted, findings, terms, needs_bill=full_run is not None))
