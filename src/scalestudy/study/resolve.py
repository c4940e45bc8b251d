"""Turns one point of the matrix into the cell that trains it."""

import json
from typing import Any

from scalestudy.config import schema
from scalestudy.config.schema import Experiment, Study
from scalestudy.core.cell import NETWORK, NO_SYNC, PROTOCOL, SERVER_SYNCS, SYNTHETIC, Cell
from scalestudy.engines.command.placeholders import LABELS, used_in
from scalestudy.tasks.images.dataset import Dataset
from scalestudy.tasks.images.model_names import ENGINE_VERSIONS, MODELS, Model, own_file

DEFAULT_CPUS = {"cpu": 1, "gpu": 4}
DEFAULT_DECAYS = (0.5, 0.75)  # Of the epochs.
_LR_EXPONENTS = {"none": 0.0, "sqrt": 0.5, "linear": 1.0}
_AS_GIVEN = ("optimizer", "momentum", "weight_decay", "label_smoothing", "precision")


def cell_of(study: Study, point: dict[str, Any], dataset: Dataset | None) -> Cell:
    """With the experiment's first seed. A setting that has no effect stays neutral, so that it renames no cell."""
    experiment = study.experiments[point["experiment"]]
    if experiment.measure == NETWORK:
        own = _network_fields(study, experiment, point)
    elif experiment.is_command:
        own = _command_fields(study, experiment, point)
    else:
        own = _engine_fields(study, point, dataset)
    layout = _layout_fields(study.hardware, experiment, point)
    if layout["sync"] != NO_SYNC and not experiment.is_command:
        own["params"] = tuple(f"{key}={json.dumps(point[key])}" for key in sorted(point["options"]))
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
        code_digest=point["code_digests"][layout["sync"] != NO_SYNC],
        **{key: point[key] for key in ("engine", "global_batch")},
        **layout,
        **own,
    )


def code_files(experiment: Experiment, model: str, sync: str) -> list[str]:
    """The user's files that a cell runs: the model's own first, and the sync's next."""
    if experiment.is_command:
        return experiment.code
    own = [path for name in (model, sync) if (path := own_file(name))]
    return [*own, *experiment.code] if own else []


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


def _command_fields(study: Study, experiment: Experiment, point: dict[str, Any]) -> dict[str, Any]:
    used, borrowed = used_in(experiment.command or []), experiment.environment
    budget = {"steps": experiment.steps, "epochs": point["epochs"], "warmup_epochs": point["warmup_epochs"]}
    return {
        "engine_version": f"{borrowed} {_version(study, borrowed)}" if borrowed else "",
        "model": point["model"],
        "dataset_digest": point["dataset"],
        "lr": scaled_lr(point["base_lr"], point["lr_rule"], point, experiment) if "lr" in used else 0,
        "command": tuple(experiment.command or []),
        "params": tuple(f"{name}={point[name]}" for name in sorted(used & {*LABELS, *experiment.params})),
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


def _layout_fields(hardware: schema.Hardware, experiment: Experiment, point: dict[str, Any]) -> dict[str, Any]:
    devices = asked = point["devices"]
    if experiment.simulate:  # Each real device must stand in for equally many.
        devices = next(count for count in range(min(asked, experiment.real_devices), 0, -1) if asked % count == 0)
    per_node = hardware.devices_per_node or devices
    full_nodes, rest = divmod(devices, per_node)
    sync = point["sync"] if devices > 1 else NO_SYNC
    sync = sync if experiment.is_command else sync.rpartition("/")[2]  # A file may move.
    ps_workers = experiment.ps_workers or ("per_node" if hardware.device == "gpu" else "per_device")
    return {
        "layout": (per_node,) * full_nodes + (rest,) * bool(rest),
        "sync": sync,
        "worker_per_node": experiment.processes == "per_node"
        if experiment.is_command
        else sync in SERVER_SYNCS and ps_workers == "per_node",
        "simulated_devices": asked * experiment.simulate,
    }
