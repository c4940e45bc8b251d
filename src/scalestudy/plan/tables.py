"""Joins a study's matrix with its stored results."""

from collections import defaultdict
from typing import Any

import pandas as pd

from scalestudy.analysis.convergence import convergence_table, seconds_to_target
from scalestudy.analysis.scaling import scaling_table
from scalestudy.data.catalogue import SOURCES
from scalestudy.plan.queue import USES_SLURM
from scalestudy.plan.state import Plan
from scalestudy.report.findings import Failure, Findings
from scalestudy.store.tables import learning_curve, result_row
from scalestudy.study.matrix import Entry, axis_columns
from scalestudy.study.schema import Experiment

_WHOLE = ("test_images", "parameters", "peak_host_bytes", "peak_device_bytes", "attempt")
_ONLY_FOR_POINTS = (
    "series",
    "is_baseline",
    "synthetic",
    "parity_margin",
    "target",
    "target_metric",
    "target_value",
    "met_at_once",
)


def gather(plan: Plan, driver_running: bool | None = None) -> Findings:
    axes = axis_columns(plan.study)
    statuses = plan.statuses(driver_running)
    results = {name: result_row(stored, plan.failure(name)) for name, stored in plan.stored.items()}
    curves = {
        name: learning_curve(stored)
        for name, stored in plan.stored.items()
        if plan.cells[name].cell.measure == "convergence"
    }
    rows = []
    for entry in plan.entries:
        name = entry.cell.name
        row = {axis: entry.axes[axis] for axis in axes} | {"cell": name, "status": statuses[name]} | _planned(entry)
        experiment = plan.study.experiments[entry.axes["experiment"]]
        rows.append(row | _judged(experiment, curves.get(name), statuses[name]) | results[name])
    runs = _table(rows)
    on_slurm = USES_SLURM.exists()
    return Findings(
        name=plan.study.name,
        runs=runs,
        cells=_table(_one_row_per_cell(plan.entries, rows, axes)).drop(columns=list(_ONLY_FOR_POINTS)),
        scaling=scaling_table(runs, axes),
        convergence=convergence_table(runs[runs["measure"] == "convergence"], axes),
        curves=curves,
        failures=[
            Failure(name, reason, last.outcome.get("output", ""), str(last.folder), stored.repeat_command(on_slurm))
            for name, stored in plan.stored.items()
            if (reason := plan.failure(name))
            for last in stored.attempts[-1:]
        ],
        versions=_versions(plan),
        credits=sorted({SOURCES[entry.dataset.source].credit for entry in plan.cells.values() if entry.dataset}),
    )


def _table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    empty = [column for column in table if table[column].isna().all()]
    return table.astype(dict.fromkeys(empty, float)).astype(dict.fromkeys(_WHOLE, "Int64"))


def _planned(entry: Entry) -> dict[str, Any]:
    cell = entry.cell
    return {
        "measure": cell.measure,
        "nodes": len(cell.layout),
        "batch_per_device": cell.batch_per_device,
        "lr": cell.lr,
        "seed": cell.seed,
        "series": entry.series,
        "is_baseline": entry.is_baseline,
        "synthetic": entry.dataset is None,
    }


def _judged(experiment: Experiment, curve: pd.DataFrame | None, status: str) -> dict[str, Any]:
    """The target is no part of a cell. It is looked up in the stored curve, so a new one retrains nothing."""
    targets = experiment.target.model_dump(exclude_none=True) if experiment.target else {}
    metric, value = next(iter(targets.items()), ("", None))
    finished = curve if status == "done" else None  # A run that diverged has not reached it, whatever it passed.
    seconds = None if finished is None or value is None else seconds_to_target(finished, metric, value)
    return {
        "parity_margin": experiment.parity_margin,
        "target": metric and f"{metric} {'<=' if metric == 'val_loss' else '>='} {value:g}",
        "target_metric": metric,
        "target_value": value,
        "val_accuracy": None if finished is None else finished["val_accuracy"].iloc[-1],
        "val_loss": None if finished is None else finished["val_loss"].iloc[-1],
        "seconds_to_target": seconds,
        "met_at_once": finished is not None and seconds == finished["train_seconds"].iloc[0],
    }


def _one_row_per_cell(entries: list[Entry], rows: list[dict[str, Any]], axes: list[str]) -> list[dict[str, Any]]:
    """Where the series that share a cell differ in an axis, it shows all their values, as `weak|strong`."""
    shared = defaultdict(list)
    for entry, row in zip(entries, rows, strict=True):
        shared[row["experiment"], row["cell"]].append(row | {"sync": entry.shown_axes["sync"]})
    merged = []
    for group in shared.values():
        found = {axis: list(dict.fromkeys(row[axis] for row in group)) for axis in axes}
        merged.append(group[0] | {axis: "|".join(map(str, values)) for axis, values in found.items() if values[1:]})
    return merged


def _versions(plan: Plan) -> dict[str, list[str]]:
    found = defaultdict(set)
    for stored in plan.stored.values():
        if stored.result:
            recorded = {key: stored.result.provenance.get(key) for key in ("scalestudy", "commit")}
            for worker in stored.result.outcome.get("workers", []):
                recorded |= worker["versions"]
            for key, version in recorded.items():
                if version:
                    found[key].add(version)
    return {key: sorted(versions) for key, versions in found.items()}
