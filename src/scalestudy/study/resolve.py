"""Turns one point of the matrix into the cell that trains it."""

import json
from typing import Any

from scalestudy.config import schema
from scalestudy.config.schema import Experiment, Study
from scalestudy.core.cell import NETWORK, NO_SYNC, PROTOCOL, SYNTHETIC, Cell
from scalestudy.engines.command.placeholders import LABELS, used_in
from scalestudy.study.entry import Entry
from scalestudy.study.series import Series, code_files
from scalestudy.tasks.images.dataset import Dataset
from scalestudy.tasks.images.model_names import ENGINE_VERSIONS, MODELS, Model

__all__ = ["code_files", "entry_at", "scaled_lr"]

DEFAULT_CPUS = {"cpu": 1, "gpu": 4}
DEFAULT_DECAYS = (0.5, 0.75)  # Of the epochs.
_LR_EXPONENTS = {"none": 0.0, "sqrt": 0.5, "linear": 1.0}
_AS_GIVEN = ("optimizer", "momentum", "weight_decay", "label_smoothing", "precision")


def entry_at(study: Study, series: Series, dataset: Dataset | None, devices: int, global_batch: int) -> Entry:
    """The series' first repeat at a device count and a global batch."""
    experiment = study.experiments[series.key.experiment]
    point = series.axes | {"devices": devices, "global_batch": global_batch}
    is_baseline = (
        experiment.measure != NETWORK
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
        cell=_cell_of(study, series, point, dataset),
        dataset=dataset,
        is_baseline=is_baseline,
        is_time_baseline=is_baseline,
    )


def _cell_of(study: Study, series: Series, point: dict[str, Any], dataset: Dataset | None) -> Cell:
    """With the experiment's first seed. A setting that has no effect stays neutral, so that it renames no cell."""
    experiment = study.experiments[point["experiment"]]
    if experiment.measure == NETWORK:
        own = _network_fields(study, experiment, point)
    elif experiment.is_command:
        own = _command_fields(study, experiment, point, series.params)
    else:
        own = _engine_fields(study, point, dataset)
    layout = _layout_fields(study.hardware, experiment, series, point)
    if layout["sync"] != NO_SYNC and not experiment.is_command:
        own["params"] = tuple(f"{key}={json.dumps(value)}" for key, value in sorted(series.algorithm.options))
    return Cell(
        protocol=PROTOCOL,
        measure=experiment.measure,
        hardware_label=point["hardware"],
        device=study.hardware.device,
        cpus_per_device=study.hardware.cpus_per_device or DEFAULT_CPUS[study.hardware.device],
        gpu_type=(study.slurm.gpu_type or "") if study.hardware.device == "gpu" else "",
        constraint=study.slurm.constraint or "",
        seed=experiment.seed,
        untimed_steps=experiment.untimed_steps,
        code_digest=series.model_digest if layout["sync"] == NO_SYNC else series.code_digest,
        **{key: point[key] for key in ("engine", "global_batch")},
        **layout,
        **own,
    )


def _version(study: Study, engine: Any) -> str:
    return study.engines.get(engine, schema.Engine()).version or ENGINE_VERSIONS[engine]


def _engine_fields(study: Study, point: dict[str, Any], dataset: Dataset | None) -> dict[str, Any]:
    experiment = study.experiments[point["experiment"]]
    return {
        "engine_version": _version(study, point["engine"]),
        "model": point["model"].rpartition("/")[2],  # A file may move.
        "lr": scaled_lr(point["base_lr"], point["lr_rule"], point, experiment),
        "weight_decay_on": experiment.weight_decay_on if point["weight_decay"] else "all",
        "augmentation": point["augmentation"] if dataset else "none",
        **{key: point[key] for key in _AS_GIVEN},
        **{key: point[key] for key in ("channels_last", "compile") if point["engine"] == "torch"},
        **_budget_fields(experiment, point),
        **_input_fields(point, dataset, study.datasets.get(point["dataset"])),
    }


def _network_fields(study: Study, experiment: Experiment, point: dict[str, Any]) -> dict[str, Any]:
    return {
        "engine_version": _version(study, point["engine"]),
        "model": NETWORK,
        "dataset_digest": SYNTHETIC,
        "steps": experiment.steps,
        "message_bytes": tuple(sorted(experiment.message_bytes)),
        **dict.fromkeys(("image_size", "channels", "classes", "lr"), 0),
    }


def _command_fields(
    study: Study, experiment: Experiment, point: dict[str, Any], params: dict[str, Any]
) -> dict[str, Any]:
    used, borrowed = used_in(experiment.command or []), experiment.environment
    budget = {"steps": experiment.steps, "epochs": point["epochs"], "warmup_epochs": point["warmup_epochs"]}
    return {
        "engine_version": f"{borrowed} {_version(study, borrowed)}" if borrowed else "",
        "model": point["model"],
        "dataset_digest": point["dataset"],
        "lr": scaled_lr(point["base_lr"], point["lr_rule"], point, experiment) if "lr" in used else 0,
        "command": tuple(experiment.command or []),
        "params": tuple(f"{name}={(point | params)[name]}" for name in sorted(used & {*LABELS, *experiment.params})),
        "metrics": tuple(experiment.metrics),
        "metrics_scope": experiment.metrics_scope or "",
        "accuracy_unit": experiment.accuracy_unit,
        "tokens_per_sample": experiment.tokens_per_sample or 0,
        **dict.fromkeys(("image_size", "channels", "classes"), 0),
        **{key: value for key, value in budget.items() if key in used and value},
    }


def scaled_lr(lr: float, rule: str, point: dict[str, Any], experiment: Experiment) -> float:
    growth = point["global_batch"] / (point["batch"] * experiment.baseline_devices)
    return float(f"{lr * growth ** _LR_EXPONENTS[rule]:.12g}")  # Rounded, so that 0.1 x 3 and 0.3 name one cell.


def _budget_fields(experiment: Experiment, point: dict[str, Any]) -> dict[str, Any]:
    if experiment.measure == "throughput":
        return {"steps": experiment.steps}
    fields = {key: point[key] for key in ("epochs", "schedule", "warmup_epochs")}
    if point["schedule"] == "step":
        epochs = experiment.decay_epochs or [share * point["epochs"] for share in DEFAULT_DECAYS]
        fields |= {"decay_epochs": tuple(sorted(epochs)), "decay_factor": experiment.decay_factor}
    elif point["schedule"] == "polynomial":
        fields["decay_power"] = experiment.decay_power
    return fields | {"validations_per_epoch": experiment.validations_per_epoch}


def _input_fields(point: dict[str, Any], dataset: Dataset | None, settings: schema.Dataset | None) -> dict[str, Any]:
    own = Model((dataset and dataset.side) or Model.image_size, any_channels=True)
    model = MODELS[point["engine"]].get(point["model"], own)
    given = dataset.facts if dataset else settings
    return {
        "dataset_digest": dataset.digest if dataset else SYNTHETIC,
        "image_size": point["image_size"] or model.image_size,
        "channels": (given and model.any_channels and given.channels) or model.channels,
        "classes": (given and given.classes) or model.classes,
    }


def _layout_fields(
    hardware: schema.Hardware, experiment: Experiment, series: Series, point: dict[str, Any]
) -> dict[str, Any]:
    devices = asked = point["devices"]
    if experiment.simulate:  # Each real device must stand in for equally many.
        devices = next(count for count in range(min(asked, experiment.real_devices), 0, -1) if asked % count == 0)
    per_node = hardware.devices_per_node or devices
    full_nodes, rest = divmod(devices, per_node)
    sync = point["sync"] if devices > 1 else NO_SYNC
    sync = sync if experiment.is_command else sync.rpartition("/")[2]  # A file may move.
    return {
        "layout": (per_node,) * full_nodes + (rest,) * bool(rest),
        "sync": sync,
        "worker_per_node": series.algorithm.worker_per_node and (experiment.is_command or sync != NO_SYNC),
        "simulated_devices": asked * experiment.simulate,
    }
