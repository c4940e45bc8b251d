"""Expands a study into its series, points and cells."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from scalestudy.cell import NO_SYNC, PROTOCOL, SYNTHETIC, Cell
from scalestudy.data.catalogue import SOURCES, Dataset
from scalestudy.errors import StudyError
from scalestudy.study import schema
from scalestudy.study.catalogue import ENGINE_VERSIONS, MODELS
from scalestudy.study.checks import datasets_of
from scalestudy.study.schema import EVERY_MODEL, Experiment, Study

MOST_CELLS = 100_000
AXES = ("experiment", "hardware", "engine", "model", "dataset", "sync", "scaling", "devices", "global_batch")
FIXED = "fixed"  # The scaling of an experiment that sets `global_batch`.
# A throughput cell has nothing to learn. Its rate is small and unscaled, so that no batch makes it diverge.
DEFAULT_LR = {"throughput": 0.0001, "convergence": 0.01}
DEFAULT_CPUS = {"cpu": 1, "gpu": 4}
_LR_EXPONENTS = {"none": 0.0, "sqrt": 0.5, "linear": 1.0}


@dataclass(frozen=True)
class Entry:
    """A cell in its place in one series. A cell that several series share has an entry in each."""

    axes: dict[str, Any]
    series: str
    is_baseline: bool
    repeat: int
    cell: Cell
    dataset: Dataset | None  # None for synthetic data.

    @property
    def shown_axes(self) -> dict[str, Any]:
        """The axes as they hold for the cell itself: one device has no sync, whatever its series has."""
        return self.axes | {"sync": self.cell.sync}


def _series_axes(experiment: Experiment, model: str) -> dict[str, list[Any]]:
    """The axes that tell one series from another, under their column names."""

    def for_model(values: dict[str, list[Any]] | None) -> list[Any]:
        return (values or {}).get(model) or (values or {}).get(EVERY_MODEL) or []

    converges = experiment.measure == "convergence"
    return {
        "engine": experiment.engine,
        "model": [model],
        "dataset": experiment.dataset,
        "sync": experiment.sync,
        "scaling": [FIXED] if experiment.global_batch else experiment.scaling,
        "image_size": experiment.image_size or [None],
        "batch": for_model(experiment.batch),
        "base_lr": for_model(experiment.lr) or [DEFAULT_LR[experiment.measure]],
        "lr_rule": experiment.lr_rule if converges or experiment.lr else ["none"],
        "momentum": experiment.momentum,
        "weight_decay": experiment.weight_decay,
        "epochs": experiment.epochs or [None],
        "schedule": experiment.schedule if converges else [None],
        "warmup_epochs": experiment.warmup_epochs if converges else [None],
    }


def _varying(experiment: Experiment) -> list[str]:
    axes = [_series_axes(experiment, model) for model in experiment.model]
    return [key for key in axes[0] if any(len(one[key]) > 1 for one in axes)]


def axis_columns(study: Study) -> list[str]:
    """The axes that every table has, and any other that varies."""
    varying = (key for experiment in study.experiments.values() for key in _varying(experiment))
    return list(dict.fromkeys([*AXES, *varying]))


def check_size(study: Study) -> None:
    """Refuse a huge matrix by arithmetic, before it is expanded."""
    sizes = {name: _size(experiment) for name, experiment in study.experiments.items()}
    if (total := sum(sizes.values())) > MOST_CELLS:
        raise StudyError(
            f"experiments.{max(sizes, key=sizes.__getitem__)}: the study has {total:,} cells, over the limit of "
            f"{MOST_CELLS:,}; shorten the lists or lower `repeats`"
        )


def _size(experiment: Experiment) -> int:
    total = 0
    for model in experiment.model:
        lengths = {key: len(values) for key, values in _series_axes(experiment, model).items()}
        syncs, scalings, rules = (lengths.pop(key) for key in ("sync", "scaling", "lr_rule"))
        points = syncs if experiment.baseline_devices > 1 else 1
        for devices in experiment.devices:
            totals = len(experiment.global_batch or []) or scalings * (devices != experiment.baseline_devices)
            points += totals * rules * (syncs if devices > 1 else 1)
        total += math.prod(lengths.values()) * points
    return total * experiment.repeats


def expand(study: Study) -> list[Entry]:
    datasets = datasets_of(study)
    return [entry for name in study.experiments for entry in _entries(study, name, datasets)]


def _entries(study: Study, name: str, datasets: dict[str, schema.Dataset]) -> Iterator[Entry]:
    experiment = study.experiments[name]
    extra = [key for key in _varying(experiment) if key not in ("sync", "scaling")]
    for model in experiment.model:
        axes = _series_axes(experiment, model)
        for values in itertools.product(*axes.values()):
            series = {"experiment": name, "hardware": study.hardware.label or "local"}
            series |= dict(zip(axes, values, strict=True))
            words = [model, series["sync"], series["scaling"], *(f"{key}={series[key]}" for key in extra)]
            settings = datasets[series["dataset"]]
            dataset = None if settings.source == SYNTHETIC else Dataset(**settings.model_dump(exclude={"classes"}))
            shared = _shared_fields(study, experiment, series) | _input_fields(series, dataset, settings.classes)
            for number, (devices, global_batch) in enumerate(_points(experiment, series)):
                point = series | {"devices": devices, "global_batch": global_batch}
                own = _point_fields(study.hardware, experiment, point)
                for repeat in range(experiment.repeats):
                    cell = Cell(**shared, **own, seed=experiment.seed + repeat)
                    yield Entry(point, f"{name}: {', '.join(words)}", number == 0, repeat, cell, dataset)


def _points(experiment: Experiment, series: dict[str, Any]) -> list[tuple[int, int]]:
    """Device counts with their global batches, the baseline first."""
    base_total = series["batch"] * experiment.baseline_devices
    points = [(experiment.baseline_devices, base_total)]
    for devices in sorted(experiment.devices):
        scaled = series["batch"] * devices if series["scaling"] == "weak" else base_total
        points += [(devices, total) for total in sorted(experiment.global_batch or [scaled])]
    return list(dict.fromkeys(points))


def _shared_fields(study: Study, experiment: Experiment, series: dict[str, Any]) -> dict[str, Any]:
    engine = series["engine"]
    budget = ("epochs", "schedule", "warmup_epochs")
    return {
        "protocol": PROTOCOL,
        "measure": experiment.measure,
        "engine_version": study.engines.get(engine, schema.Engine()).version or ENGINE_VERSIONS[engine],
        "hardware_label": series["hardware"],
        "device": study.hardware.device,
        "cpus_per_device": study.hardware.cpus_per_device or DEFAULT_CPUS[study.hardware.device],
        "gpu_type": (study.slurm.gpu_type or "") if study.hardware.device == "gpu" else "",
        "constraint": study.slurm.constraint or "",
        "untimed_steps": experiment.untimed_steps,
        **{key: series[key] for key in ("engine", "model", "momentum", "weight_decay")},
        **({key: series[key] for key in budget} if experiment.epochs else {"steps": experiment.steps}),
    }


def _input_fields(series: dict[str, Any], dataset: Dataset | None, classes: int | None) -> dict[str, Any]:
    model = MODELS[series["engine"]][series["model"]]
    source = SOURCES[dataset.source] if dataset else None
    return {
        "dataset_digest": dataset.digest if dataset else SYNTHETIC,
        "image_size": series["image_size"] or model.image_size,
        "channels": source.channels if source and model.any_channels else model.channels,
        "classes": len(source.class_names) if source else classes or model.classes,
    }


def _point_fields(hardware: schema.Hardware, experiment: Experiment, point: dict[str, Any]) -> dict[str, Any]:
    devices = point["devices"]
    per_node = hardware.devices_per_node or devices
    full_nodes, rest = divmod(devices, per_node)
    sync = point["sync"] if devices > 1 else NO_SYNC
    ps_workers = experiment.ps_workers or ("per_node" if hardware.device == "gpu" else "per_device")
    growth = point["global_batch"] / (point["batch"] * experiment.baseline_devices)
    return {
        "layout": (per_node,) * full_nodes + (rest,) * bool(rest),
        "sync": sync,
        "worker_per_node": sync == "ps" and ps_workers == "per_node",
        "global_batch": point["global_batch"],
        # Rounded, so that 0.1 x 3 and 0.3 name one cell.
        "lr": float(f"{point['base_lr'] * growth ** _LR_EXPONENTS[point['lr_rule']]:.12g}"),
    }
