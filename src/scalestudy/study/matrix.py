"""Expands a study into its series, points and cells."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from scalestudy.config.schema import Experiment, Study
from scalestudy.core.cell import NETWORK
from scalestudy.core.errors import StudyError
from scalestudy.study import network, searches
from scalestudy.study.axes import TableAxis, other_params, series_axes, table_axes
from scalestudy.study.entry import Entry
from scalestudy.study.resolve import entry_at
from scalestudy.study.series import Series, series_of
from scalestudy.sync.catalogue import kind_of
from scalestudy.tasks.images.dataset import Dataset
from scalestudy.tasks.images.model_names import own_file

__all__ = ["TableAxis", "check_size", "expand", "table_axes"]

MOST_CELLS = 100_000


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
        lengths = {key: len(values) for key, values in series_axes(experiment, model).items()}
        syncs, scalings, rules, recipes = (lengths.pop(key) for key in ("sync", "scaling", "lr_rule", "recipe"))
        if experiment.is_command:
            lengths["params"] = math.prod(map(len, other_params(experiment).values()))
        else:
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
    for series in series_of(study, name):
        dataset = None if experiment.is_command else datasets.get(series.axes["dataset"])
        first_at = partial(entry_at, study, series, dataset)
        firsts = [first_at(devices, global_batch) for devices, global_batch in _points(experiment, series)]
        if experiment.tune:
            yield from searches.trials(experiment, firsts, first_at)
            firsts = searches.waiting(experiment, firsts, first_at)
        for first, repeat in itertools.product(firsts, range(experiment.repeats)):
            yield replace(first, repeat=repeat, cell=replace(first.cell, seed=experiment.seed + repeat))


def _points(experiment: Experiment, series: Series) -> list[tuple[int, int]]:
    """Device counts with their global batches, the baseline first."""
    batch = series.axes["batch"]
    baseline_total = batch * experiment.baseline_devices
    points = [(experiment.baseline_devices, baseline_total)]
    if experiment.devices_follow_batch:
        points += [(total // batch, total) for total in sorted(experiment.global_batch or [])]
    else:
        for devices in sorted(experiment.devices):
            scaled = batch * devices if series.axes["scaling"] == "weak" else baseline_total
            points += [(devices, total) for total in sorted(experiment.global_batch or [scaled])]
    return list(dict.fromkeys(points))
