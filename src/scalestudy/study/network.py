"""`measure: network`: cells that time a sync's path alone. They have no model and no baseline."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from scalestudy.config.schema import Experiment, Study
from scalestudy.core.cell import NETWORK
from scalestudy.core.keys import SeriesKey
from scalestudy.study.entry import Entry
from scalestudy.study.resolve import entry_at
from scalestudy.study.series import Series, algorithm_of, place_of

_KEYS = {
    *("measure", "engine", "sync", "ps_workers", "devices", "message_bytes", "steps", "untimed_steps", "repeats"),
    *("stall_seconds", "startup_seconds", "time_limit_minutes", "memory_gb"),
}


def network_problems(experiment: Experiment) -> Iterator[str]:
    for key in sorted(experiment.model_fields_set - _KEYS):
        yield f"{key}: has no effect on `measure: network`; remove it"
    if experiment.is_command:
        yield "engine: a command's sync cannot be timed alone; use mxnet or torch"
    for sync in experiment.sync:
        if sync not in ("allreduce", "ps"):
            yield f"sync: the paths are allreduce and ps, and the other syncs use one of them; remove {sync}"
    if "ps" in experiment.sync and "torch" in experiment.engine:
        yield "sync: ps runs only on mxnet, not on torch; give it an experiment of its own"
    if "devices" in experiment.model_fields_set and 1 in experiment.devices:
        yield "devices: one device sends nothing; list counts of 2 or more"
    if max(experiment.message_bytes) < 4 * min(experiment.message_bytes):
        yield "message_bytes: latency and bandwidth need a small size and a large one, such as [1024, 16777216]"


def entries(study: Study, name: str) -> Iterator[Entry]:
    experiment = study.experiments[name]
    counts = experiment.devices
    if "devices" not in experiment.model_fields_set:  # Inside a node, and between two.
        node = study.hardware.devices_per_node
        counts = [count for count in (node, 2 * node) if count > 1] if node else [2]
    for engine, sync, devices in itertools.product(experiment.engine, experiment.sync, counts):
        axes = {"engine": engine, "model": NETWORK, "sync": sync}
        key = SeriesKey(name, tuple(axes.items()), label=f"{name}: {engine}, {sync}")
        algorithm = algorithm_of(study, experiment, sync, {})
        series = Series(
            axes=place_of(study, name) | axes,
            params={},
            key=key,
            family=key,
            contest=key,
            race=key,
            algorithm=algorithm,
        )
        first = entry_at(study, series, None, devices, 0)
        for repeat in range(experiment.repeats):
            yield replace(first, repeat=repeat, cell=replace(first.cell, seed=repeat))
