"""Turns one point of a series into the cell that trains it."""

import dataclasses
import json
from functools import cache
from typing import Any

from scalestudy.config.experiments import (
    BuiltInConvergence,
    BuiltInExperiment,
    CommandExperiment,
    Experiment,
    NetworkExperiment,
    TrainingExperiment,
)
from scalestudy.config.recipe_keys import SCHEDULE_OF_KEY
from scalestudy.config.schema import Hardware, Study
from scalestudy.core.cell import NETWORK, NO_SYNC, PROTOCOL, SYNTHETIC, Cell
from scalestudy.core.engines import ENGINES, SWITCHES
from scalestudy.engines.command.placeholders import LABELS, used_in
from scalestudy.study.entry import Entry
from scalestudy.study.series import Series
from scalestudy.tasks.interfaces import Dataset
from scalestudy.tasks.registry import task_of_model

DEFAULT_CPUS = {"cpu": 1, "gpu": 4}
DEFAULT_DECAYS = (0.5, 0.75)  # A `step` schedule decays after these shares of the epochs.
_NO_INPUT = {"image_size": 0, "channels": 0, "classes": 0}  # For a cell that builds no model.
_LR_EXPONENTS = {"none": 0.0, "sqrt": 0.5, "linear": 1.0}

Point = dict[str, Any]  # The axes of a series, with `devices` and `global_batch`.
CellFields = dict[str, Any]


def entry_at(study: Study, series: Series, dataset: Dataset | None, devices: int, global_batch: int) -> Entry:
    """The series' first repeat at a device count and a global batch."""
    experiment = study.experiments[series.key.experiment]
    point = series.axes | {"devices": devices, "global_batch": global_batch}
    is_baseline = (
        not isinstance(experiment, NetworkExperiment)
        and devices == experiment.baseline_devices
        and global_batch == point["batch"] * devices
    )
    return Entry(
        axes=point,
        params=series.params,
        series=series.key,
        family=series.family,
        contest=series.contest,
        race=series.race,
        algorithm=series.algorithm,
        model_digest=series.model_digest,
        cell=_cell_of(study, experiment, series, point, dataset),
        dataset=dataset,
        is_baseline=is_baseline,
        is_time_baseline=is_baseline,
    )


def scaled_lr(lr: float, rule: str, point: Point, experiment: TrainingExperiment) -> float:
    growth = point["global_batch"] / (point["batch"] * experiment.baseline_devices)
    return float(f"{lr * growth ** _LR_EXPONENTS[rule]:.12g}")  # Rounded, so that 0.1 x 3 and 0.3 name one cell.


def _cell_of(study: Study, experiment: Experiment, series: Series, point: Point, dataset: Dataset | None) -> Cell:
    """The cell with the experiment's first seed. Each step below may replace a field that an earlier one set."""
    fields = _declared_fields(experiment, point)
    fields |= _hardware_fields(study, point)
    fields |= _layout_fields(study.hardware, experiment, point["devices"])
    fields |= _sync_fields(experiment, series, has_several_devices=sum(fields["layout"]) > 1)
    if isinstance(experiment, NetworkExperiment):
        fields |= _network_fields(study, experiment, point)
    elif isinstance(experiment, CommandExperiment):
        fields |= _command_fields(study, experiment, point, series.params)
    else:
        fields |= _built_in_fields(study, experiment, point, dataset)
    return Cell(protocol=PROTOCOL, **fields)


def _declared_fields(experiment: Experiment, point: Point) -> CellFields:
    """Each key of the experiment sets the field of `Cell` that has its name. An axis gives the point's value.

    A key that is unset, or has no effect on this point, leaves its field neutral, and so renames no cell.
    """
    idle_keys = _idle_keys(experiment, point)
    fields = {}
    for name in _keys_with_a_field(type(experiment)):
        value = point[name] if name in point else getattr(experiment, name)
        if value is not None and name not in idle_keys:
            fields[name] = tuple(value) if isinstance(value, list) else value
    return fields


@cache
def _keys_with_a_field(kind: type[Experiment]) -> list[str]:
    """A cell's `lr` and `params` are worked out from the keys with those names, and never copied."""
    names = [field.name for field in dataclasses.fields(Cell) if field.name not in ("lr", "params")]
    return [name for name in names if name in kind.model_fields]


def _idle_keys(experiment: Experiment, point: Point) -> set[str]:
    """The keys that have no effect on this point."""
    if isinstance(experiment, NetworkExperiment):
        return set()
    if isinstance(experiment, CommandExperiment):
        return {"steps", "epochs", "warmup_epochs"} - used_in(experiment.command or [])
    idle_keys = set(SWITCHES) - set(ENGINES[point["engine"]].switches)
    idle_keys |= {key for key, schedule in SCHEDULE_OF_KEY.items() if schedule != point["schedule"]}
    if not point["weight_decay"]:
        idle_keys.add("weight_decay_on")
    return idle_keys


def _hardware_fields(study: Study, point: Point) -> CellFields:
    device = study.hardware.device
    return {
        "hardware_label": point["hardware"],
        "device": device,
        "cpus_per_device": study.hardware.cpus_per_device or DEFAULT_CPUS[device],
        "gpu_type": (study.slurm.gpu_type or "") if device == "gpu" else "",
        "constraint": study.slurm.constraint or "",
    }


def _layout_fields(hardware: Hardware, experiment: Experiment, devices: int) -> CellFields:
    simulated_devices = 0
    if isinstance(experiment, BuiltInConvergence) and experiment.simulate:
        simulated_devices = devices
        # Each real device must stand in for equally many.
        counts = range(min(simulated_devices, experiment.real_devices), 0, -1)
        devices = next(count for count in counts if simulated_devices % count == 0)
    per_node = hardware.devices_per_node or devices
    full_nodes, rest = divmod(devices, per_node)
    layout = [per_node] * full_nodes
    if rest:
        layout.append(rest)
    return {"layout": tuple(layout), "simulated_devices": simulated_devices}


def _sync_fields(experiment: Experiment, series: Series, has_several_devices: bool) -> CellFields:
    """One device has no sync, so that the series of all syncs share its cell."""
    algorithm = series.algorithm
    if not has_several_devices:
        # A command is started as `processes` says on any number of devices.
        worker_per_node = experiment.is_command and algorithm.worker_per_node
        return {"sync": NO_SYNC, "worker_per_node": worker_per_node, "code_digest": series.model_digest}
    return {
        "sync": algorithm.sync if experiment.is_command else _without_folder(algorithm.sync),
        "params": tuple(f"{name}={json.dumps(value)}" for name, value in sorted(algorithm.options)),
        "worker_per_node": algorithm.worker_per_node,
        "code_digest": series.code_digest,
    }


def _built_in_fields(study: Study, experiment: BuiltInExperiment, point: Point, dataset: Dataset | None) -> CellFields:
    settings = study.datasets.get(point["dataset"])
    fields = {
        "engine_version": _version(study, point["engine"]),
        "model": _without_folder(point["model"]),
        "lr": scaled_lr(point["base_lr"], point["lr_rule"], point, experiment),
        **task_of_model(point["model"]).cell_fields(point, dataset, dict(settings or {})),
    }
    if isinstance(experiment, BuiltInConvergence) and point["schedule"] == "step":
        decay_epochs = experiment.decay_epochs or [share * point["epochs"] for share in DEFAULT_DECAYS]
        fields["decay_epochs"] = tuple(sorted(decay_epochs))
    return fields


def _command_fields(study: Study, experiment: CommandExperiment, point: Point, params: dict[str, Any]) -> CellFields:
    used = used_in(experiment.command or [])
    texts = {label: point[label] for label in LABELS} | params
    borrowed = experiment.environment
    return {
        "engine_version": f"{borrowed} {_version(study, borrowed)}" if borrowed else "",
        "dataset_digest": point["dataset"],
        "lr": scaled_lr(point["base_lr"], point["lr_rule"], point, experiment) if "lr" in used else 0,
        "params": tuple(f"{name}={texts[name]}" for name in sorted(used & texts.keys())),
        **_NO_INPUT,
    }


def _network_fields(study: Study, experiment: NetworkExperiment, point: Point) -> CellFields:
    return {
        "engine_version": _version(study, point["engine"]),
        "model": NETWORK,
        "dataset_digest": SYNTHETIC,
        "global_batch": 0,
        "lr": 0,
        "seed": experiment.seed,
        "message_bytes": tuple(sorted(experiment.message_bytes)),
        **_NO_INPUT,
    }


def _version(study: Study, engine: str) -> str:
    """The version of a site's own build, or else the locked one."""
    build = study.engines.get(engine)
    return build.version if build and build.version else ENGINES[engine].version


def _without_folder(name: str) -> str:
    """A user's own model or sync is known by its file's name and content, so that the file may move."""
    return name.rpartition("/")[2]
