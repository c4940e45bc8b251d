"""Expands a study into its series, points and cells."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from scalestudy.config.schema import EVERY_MODEL, Experiment, Study
from scalestudy.config.sync_options import options_of
from scalestudy.core import own_code
from scalestudy.core.cell import NETWORK, NO_SYNC
from scalestudy.core.errors import StudyError
from scalestudy.study import network, searches
from scalestudy.study.entry import Entry
from scalestudy.study.resolve import cell_of, code_files
from scalestudy.sync.catalogue import kind_of
from scalestudy.tasks.images.dataset import Dataset
from scalestudy.tasks.images.model_names import own_file

MOST_CELLS = 100_000
AXES = ("experiment", "hardware", "engine", "model", "dataset", "sync", "scaling", "devices", "global_batch")
UNKNOWN = "unknown"  # The dataset and the sync of a command that names none.
FIXED = "fixed"  # The scaling of an experiment that sets `global_batch`.
# A throughput cell has nothing to learn. Its rate is small and unscaled, so that no batch makes it diverge.
DEFAULT_LR = {"throughput": 0.0001, "convergence": 0.01}
_OF_TASK = ("engine", "model", "dataset", "image_size", "precision", "channels_last", "compile", "optimizer")
_WITHIN_FAMILY = ("scaling", "lr_rule", "recipe")


def _series_axes(experiment: Experiment, model: str) -> dict[str, list[Any]]:
    """The axes that tell one series from another, under their column names."""

    def for_model(values: dict[str, list[Any]] | None) -> list[Any]:
        return (values or {}).get(model) or (values or {}).get(EVERY_MODEL) or []

    converges = experiment.measure == "convergence"
    unknown = {key: [UNKNOWN] for key in ("dataset", "sync") if key not in experiment.model_fields_set}
    axes: dict[str, list[Any]] = {
        "engine": experiment.engine,
        "model": [model],
        "dataset": experiment.dataset,
        "sync": experiment.sync,
        "scaling": [FIXED] if experiment.global_batch else experiment.scaling,
        "image_size": experiment.image_size or [None],
        "batch": for_model(experiment.batch),
        "base_lr": for_model(experiment.lr) or [DEFAULT_LR[experiment.measure]],
        "lr_rule": experiment.lr_rule if converges or experiment.lr else ["none"],
        "recipe": searches.recipes(experiment),
        "optimizer": experiment.optimizer,
        "momentum": experiment.momentum,
        "weight_decay": experiment.weight_decay,
        "label_smoothing": experiment.label_smoothing,
        "augmentation": experiment.augmentation,
        "precision": experiment.precision,
        "channels_last": experiment.channels_last,
        "compile": experiment.compile,
        "epochs": experiment.epochs or [None],
        "schedule": experiment.schedule if converges else [None],
        "warmup_epochs": experiment.warmup_epochs if converges else [None],
    }
    return axes | unknown | experiment.params if experiment.is_command else axes


def _varying(experiment: Experiment) -> list[str]:
    axes = [_series_axes(experiment, model) for model in experiment.model]
    options = [] if experiment.is_command else [key for key, values in experiment.params.items() if len(values) > 1]
    return [key for key in axes[0] if any(len(one[key]) > 1 for one in axes)] + options


def axis_columns(study: Study) -> list[str]:
    """The axes that every table has, and any other that varies."""
    varying = (key for one in study.experiments.values() if one.measure != NETWORK for key in _varying(one))
    tuned = any(experiment.tune for experiment in study.experiments.values())
    return list(dict.fromkeys([*AXES, *varying, *["recipe"] * tuned]))


def check_size(study: Study) -> None:
    """Refuse a huge matrix by arithmetic, before it is expanded."""
    sizes = {name: _size(experiment) for name, experiment in study.experiments.items()}
    if (total := sum(sizes.values())) > MOST_CELLS:
        raise StudyError(
            f"experiments.{max(sizes, key=sizes.__getitem__)}: the study has {total:,} cells, over the limit of "
            f"{MOST_CELLS:,}; shorten the lists or lower `repeats`"
        )


def _size(experiment: Experiment) -> int:
    if experiment.measure == NETWORK:
        return len(experiment.engine) * len(experiment.sync) * len(experiment.devices) * experiment.repeats
    total = 0
    for model in experiment.model:
        lengths = {key: len(values) for key, values in _series_axes(experiment, model).items()}
        syncs, scalings, rules, recipes = (lengths.pop(key) for key in ("sync", "scaling", "lr_rule", "recipe"))
        if not experiment.is_command:
            syncs = sum(_variants(experiment, sync) for sync in experiment.sync)
        points = syncs if experiment.baseline_devices > 1 else 1
        for devices in experiment.devices:
            totals = len(experiment.global_batch or []) or scalings * (devices != experiment.baseline_devices)
            points += totals * rules * (syncs if devices > 1 else 1)
        cells = points * recipes * experiment.repeats + searches.count_trials(experiment, points)
        total += math.prod(lengths.values()) * cells
    return total


def _variants(experiment: Experiment, sync: str) -> int:
    """At most. A user's class is not read before the config has been checked."""
    names = experiment.params if own_file(sync) else kind_of(sync).options
    return math.prod(len(experiment.params.get(name, [None])) for name in names)


def expand(study: Study, datasets: dict[str, Dataset]) -> list[Entry]:
    """A tuned experiment gives its trials, and repeats that wait for them. `datasets` has all but synthetic ones."""
    return [entry for name in study.experiments for entry in _entries(study, name, datasets)]


def _entries(study: Study, name: str, datasets: dict[str, Dataset]) -> Iterator[Entry]:
    experiment = study.experiments[name]
    if experiment.measure == NETWORK:
        yield from network.entries(study, name)
        return
    varying = _varying(experiment)
    for series in _series(study, name):
        dataset = None if experiment.is_command else datasets.get(series["dataset"])
        first_at = _first_repeats(study, series, dataset, varying)
        firsts = list(itertools.starmap(first_at, _points(experiment, series)))
        if experiment.tune:
            yield from searches.trials(experiment, firsts, first_at)
            firsts = searches.waiting(experiment, firsts, first_at)
        for first, repeat in itertools.product(firsts, range(experiment.repeats)):
            yield replace(first, repeat=repeat, cell=replace(first.cell, seed=experiment.seed + repeat))


def _series(study: Study, name: str) -> Iterator[dict[str, Any]]:
    """Each has its axes; the names of its sync's `options`; and `code_digests`, without its sync's file and with it."""
    experiment = study.experiments[name]
    for model in experiment.model:
        axes = _series_axes(experiment, model)
        options = {sync: {} if experiment.is_command else options_of(experiment, sync) for sync in axes["sync"]}
        try:
            digests = {sync: own_code.digest(code_files(experiment, model, sync)) for sync in (NO_SYNC, *options)}
        except StudyError as error:
            raise StudyError(f"experiments.{name}: {error}") from error
        for values in itertools.product(*axes.values()):
            series: dict[str, Any] = {"experiment": name, "hardware": study.hardware.label or "local"}
            series |= dict(zip(axes, values, strict=True))
            own = options[series["sync"]]
            series |= {"options": tuple(own), "code_digests": (digests[NO_SYNC], digests[series["sync"]])}
            yield from (series | dict(zip(own, chosen, strict=True)) for chosen in itertools.product(*own.values()))


def algorithm_of(axes: dict[str, Any]) -> str:
    """A sync with its options."""
    return " ".join([axes["sync"], *(f"{key}={axes[key]}" for key in axes["options"])])


def _first_repeats(
    study: Study, series: dict[str, Any], dataset: Dataset | None, varying: list[str]
) -> Callable[[int, int], Entry]:
    """Gives the series' entry at a device count and a global batch."""
    experiment = study.experiments[series["experiment"]]
    words = {key: series[key] for key in ("model", "sync", "scaling") if key == "model" or series[key] != UNKNOWN}
    words |= {"sync": algorithm_of(series)} if series["options"] else {}
    words |= {key: f"{key}={series[key]}" for key in varying if key in series.keys() - {*words, *series["options"]}}
    name, family, contest, task = (
        f"{series['experiment']}: {', '.join(word for key, word in words.items() if key not in left_out)}"
        for left_out in (
            (),
            _WITHIN_FAMILY,
            ("sync",),
            words.keys() - {*_OF_TASK, *(experiment.params if experiment.is_command else ())},
        )
    )

    def first_at(devices: int, global_batch: int) -> Entry:
        point = series | {"devices": devices, "global_batch": global_batch}
        is_baseline = (devices, global_batch) == _baseline(experiment, series)
        return Entry(
            point, name, family, contest, task, is_baseline, is_baseline, 0, cell_of(study, point, dataset), dataset
        )

    return first_at


def _baseline(experiment: Experiment, series: dict[str, Any]) -> tuple[int, int]:
    return experiment.baseline_devices, series["batch"] * experiment.baseline_devices


def _points(experiment: Experiment, series: dict[str, Any]) -> list[tuple[int, int]]:
    """Device counts with their global batches, the baseline first."""
    points = [_baseline(experiment, series)]
    if experiment.devices_follow_batch:
        points += [(total // series["batch"], total) for total in sorted(experiment.global_batch or [])]
    else:
        for devices in sorted(experiment.devices):
            scaled = series["batch"] * devices if series["scaling"] == "weak" else points[0][1]
            points += [(devices, total) for total in sorted(experiment.global_batch or [scaled])]
    return list(dict.fromkeys(points))
