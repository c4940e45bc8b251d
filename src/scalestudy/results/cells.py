"""A row for each planned cell, with its stored result."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import pandas as pd

from scalestudy.config.schema import Experiment
from scalestudy.core.cell import COMMAND, SYNTHETIC, TUNABLE, Cell
from scalestudy.core.keys import Role
from scalestudy.plan.state import Plan
from scalestudy.plan.tuning import arrival
from scalestudy.results.stored_figures import result_row
from scalestudy.results.trials import recipe_of
from scalestudy.store.trace import CurvePoint
from scalestudy.study.entry import Entry
from scalestudy.sync.catalogue import kind_of

_WHOLE = (
    *("test_images", "parameters", "peak_host_bytes", "peak_device_bytes", "attempt", "slowest_rank"),
    *("steps_to_target", "samples_to_target"),
)
_OF_ENTRY = ("series", "family", "contest", "task", "is_baseline", "is_time_baseline", "listed", "tuned", "tuning_note")
_ONLY_FOR_POINTS = (
    *_OF_ENTRY,
    *(
        "algorithm",
        "workload",
        "data_kind",
        "devices_per_node",
        "splits_update",
        "synthetic",
        "classes",
        "parity_margin",
        "target",
        "target_metric",
        "target_value",
        "met_at_once",
        "has_reached",
        "noise_probes",
        "work",
        "channels",
    ),
)


def cell_tables(
    plan: Plan, axes: list[str], statuses: dict[str, str], curves: dict[str, list[CurvePoint]]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each experiment's cells; and the cells of each series, without trials and network cells."""
    results = {name: result_row(stored, plan.failure(name)) for name, stored in plan.stored.items()}
    results[""] = result_row(None, "")
    # A point whose recipe is not yet chosen has its rows, without a cell. The time baseline has not even a batch.
    entries = [entry for entry in plan.entries if entry.listed or entry.role != Role.WAITING]
    rows = []
    for entry in entries:
        name = "" if entry.role == Role.WAITING else entry.cell.name
        row = (
            {axis: (entry.params | entry.axes).get(axis) for axis in axes}
            | {"cell": name, "status": statuses[name]}
            | _planned(entry)
        )
        curve = curves.get(name, []) if statuses[name] == "done" else []  # What diverged has not reached a target.
        rows.append(row | _judged(plan.study.experiments[entry.axes["experiment"]], curve) | results[name])
    cells = _table(_one_row_per_cell(entries, rows, axes)).drop(columns=list(_ONLY_FOR_POINTS))
    runs = _table(rows).query("role != 'trial' and measure != 'network'")
    return cells, runs


def _table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    empty = [column for column in table if table[column].isna().all()]
    return table.astype(dict.fromkeys(empty, float)).astype(dict.fromkeys(_WHOLE, "Int64"))


def _planned(entry: Entry) -> dict[str, Any]:
    cell = entry.cell
    return {
        "measure": cell.measure,
        "role": entry.role.value,
        "basis": "simulated" if cell.simulated_devices else "measured",
        "nodes": len(cell.layout),
        "batch_per_device": cell.batch_per_device,
        "devices_per_node": cell.layout[0],
        "workload": _workload(cell),
        "data_kind": _data_kind(entry),
        **(dict.fromkeys(TUNABLE) if entry.role == Role.WAITING else recipe_of(cell)),
        "seed": cell.seed,
        **{key: str(getattr(entry, key)) for key in ("series", "family", "contest")},
        "task": str(entry.race),
        **{key: getattr(entry, key) for key in ("is_baseline", "is_time_baseline", "listed")},
        "tuned": entry.tuning.value,
        "tuning_note": entry.tuning_note,
        "algorithm": str(entry.algorithm),
        "splits_update": cell.engine != COMMAND and kind_of(cell.sync).splits_update,
        "synthetic": cell.engine != COMMAND and cell.dataset_digest == SYNTHETIC,
        "classes": cell.classes,
        "channels": cell.channels,
        # Equal for the cells that do the same arithmetic, whatever their data.
        "work": replace(cell, dataset_digest="", augmentation="none", classes=0, channels=0, seed=0, steps=0).name,
    }


def _workload(cell: Cell) -> str:
    """All that decides one device's speed at a batch, apart from its data and its hardware."""
    if cell.engine == COMMAND:
        return " ".join([cell.model, *cell.command, *cell.params])
    switches = [name for name in ("channels_last", "compile") if getattr(cell, name)]
    return " ".join([cell.engine, cell.model, f"{cell.image_size}px", cell.precision, cell.optimizer, *switches])


def _data_kind(entry: Entry) -> str:
    if entry.cell.engine == COMMAND:
        return f"the program's own data ({entry.axes['dataset']})"
    if entry.dataset:
        is_augmented = entry.cell.measure == "throughput" and entry.cell.augmentation != "none"
        return f"real data ({entry.axes['dataset']}{f', {entry.cell.augmentation} augmentation' * is_augmented})"
    name = entry.axes.get("dataset", SYNTHETIC)
    return "synthetic data" if name == SYNTHETIC else f"synthetic data ({name})"


def _judged(experiment: Experiment, curve: list[CurvePoint]) -> dict[str, Any]:
    """The target is no part of a cell. It is looked up in the stored curve, so a new one retrains nothing."""
    targets = experiment.target.model_dump(exclude_none=True) if experiment.target else {}
    metric, value = next(iter(targets.items()), ("", None))
    met = arrival(curve, experiment.target)
    # The noise scale grows as a model learns. What bears on the critical batch is its size on the way to the target.
    probes = [(one.gradient_variance, one.gradient_square) for one in curve if not met or one.step <= met.step]
    return {
        "unit": experiment.unit,
        "has_reached": bool(met),
        "parity_margin": experiment.parity_margin,
        "target": metric and f"{metric} {'<=' if metric == 'val_loss' else '>='} {value:g}",
        "target_metric": metric,
        "target_value": value,
        "val_accuracy": curve[-1].val_accuracy if curve else None,
        "val_loss": curve[-1].val_loss if curve else None,
        "steps_to_target": round(met.step) if met and met.step > 0 else None,
        "samples_to_target": round(met.samples) if met and met.samples > 0 else None,
        "seconds_to_target": met and met.train_seconds,
        "met_at_once": bool(met and met is curve[0]),
        "noise_probes": [probe for probe in probes if math.isfinite(sum(probe))],
    }


def _one_row_per_cell(entries: list[Entry], rows: list[dict[str, Any]], axes: list[str]) -> list[dict[str, Any]]:
    """Where the series that share a cell differ in an axis, it shows all their values, as `weak|strong`."""
    shared = defaultdict(list)
    for entry, row in zip(entries, rows, strict=True):
        if row["cell"]:
            shared[row["experiment"], row["cell"]].append(
                row | {key: (entry.shown_params | entry.shown_axes).get(key) for key in axes}
            )
    merged = []
    for group in shared.values():
        found = {axis: list(dict.fromkeys(row[axis] for row in group)) for axis in axes}
        merged.append(group[0] | {axis: "|".join(map(str, values)) for axis, values in found.items() if values[1:]})
    return merged
