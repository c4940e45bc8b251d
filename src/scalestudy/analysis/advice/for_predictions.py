"""What settles a doubt about a prediction or a budget: an experiment that measures what it had to guess."""

import math
from dataclasses import replace

from scalestudy.analysis.advice import own_values
from scalestudy.analysis.advice.case import Case
from scalestudy.analysis.advice.changes import Advice, fitted_to, in_experiment
from scalestudy.analysis.advice.own_values import hears_batch, one_or_list
from scalestudy.config.experiments import (
    BuiltInThroughput,
    NetworkExperiment,
)
from scalestudy.core.cell import SERVER_SYNCS
from scalestudy.core.engines import ENGINES
from scalestudy.results.doubts import what_settles


def time_it(case: Case) -> Advice:
    """For a prediction: a throughput experiment at the devices, the batch or the data that it had to guess at."""
    experiment, cells = case.experiment, what_settles(case.doubts)
    words = f"Run {cells[0]}." if len(cells) == 1 else "Time what the prediction has to guess."
    wanted = {key: one_or_list(case.wanted(key)) for key in ("devices", "batch", "dataset") if case.wanted(key)}
    if isinstance(experiment, NetworkExperiment) or not wanted or ("batch" in wanted and not hears_batch(experiment)):
        return Advice(words)
    # A command that trains cannot be told only to time itself, so a copy would be no cheaper.
    if (isinstance(experiment, BuiltInThroughput) or experiment.is_command) and wanted.keys() == {"devices"}:
        more_devices = case.set(words, devices=sorted({*experiment.devices, *case.wanted("devices")}))
        if fitted_to(case.study, more_devices).changes:  # Under strong scaling, the batch may not divide.
            return more_devices
    keys = own_values.throughput_copy(experiment) | {"devices": experiment.devices} | wanted
    name = own_values.free_name(case.study, f"{case.name}-{case.of_kind[0].kind.replace('_', '-')}")
    return Advice(words, in_experiment(name, **keys))


def smaller_global_batch(case: Case) -> Advice:
    """A throughput experiment on the doubted counts, at the largest sound batch that they can share."""
    experiment, counts, most = case.experiment, case.wanted("devices"), min(case.wanted("global_batch"))
    words = f"Keep the global batch at {most:,} samples or fewer, or use fewer devices."
    if isinstance(experiment, NetworkExperiment) or not hears_batch(experiment):
        return Advice(words)
    counts = [count for count in counts if count <= most]
    shared = math.lcm(*counts)
    if not counts or shared > most:
        return Advice(words)
    batch = shared * 2 ** int(math.log2(most // shared))  # A power of two also divides into micro-batches.
    keys = own_values.throughput_copy(experiment) | {"devices": one_or_list(counts), "global_batch": batch}
    return Advice(words, in_experiment(own_values.free_name(case.study, f"{case.name}-smaller-batch"), **keys))


def time_network(case: Case) -> Advice:
    """One network experiment serves all the study's experiments on built-in engines."""
    study = case.study
    if case.experiment.is_command:  # A command's sync cannot be timed alone.
        return replace(time_it(case), words="Time it on more than one node.")
    doubts = [doubt for doubt in case.of_kind if not study.experiments[doubt.experiment].is_command]
    experiments = [study.experiments[doubt.experiment] for doubt in doubts]
    counts = sorted({max(2, int(str(dict(doubt.wanted)["devices"]))) for doubt in doubts})
    engines = sorted({engine for experiment in experiments for engine in experiment.engine})
    has_servers = any(sync in SERVER_SYNCS for experiment in experiments for sync in experiment.sync)
    paths = (
        ["allreduce", "ps"] if has_servers and all(ENGINES[name].server_module for name in engines) else ["allreduce"]
    )
    keys = {"engine": one_or_list(engines), "sync": one_or_list(paths), "devices": one_or_list(counts)}
    changes = in_experiment(own_values.free_name(study, "links"), measure="network", **keys)
    # Without a node size, any number of devices would be put on one node.
    real_counts = (max(experiment.devices) for experiment in study.experiments.values() if not experiment.simulate)
    most_so_far = max(real_counts, default=1)
    if not study.hardware.devices_per_node and counts[-1] > most_so_far:
        changes["hardware"] = {"devices_per_node": most_so_far}
    return Advice("Time the network.", changes)
