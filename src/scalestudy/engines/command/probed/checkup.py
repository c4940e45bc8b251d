"""A command's `checkup`, its slowest rank and its transport, from the probe's records."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from scalestudy.core.checkup import GpuClock, RankCheckup
from scalestudy.core.fabrics import transport
from scalestudy.core.grouping import by_key
from scalestudy.engines.command.probed.measurement import Measurement
from scalestudy.engines.command.probed.records import Process
from scalestudy.store.rank_trace import Record
from scalestudy.training.adapters import adapter_figures
from scalestudy.training.checkup_summary import TimedSteps, slowest_figures, summarise
from scalestudy.training.usage.clocks import gpu_clock

Workers = Sequence[dict[str, Any]]  # The cell's processes, each of which may have started several ranks.
Loads = Sequence[Sequence[Record]]  # For each of those, its `load` records of the timed steps.
NOT_MEASURED = "not measured"


def checkup_figures(measurement: Measurement, workers: Workers, loads: Loads, taken_seconds: float) -> dict[str, Any]:
    """The keys that they add to its outcome."""
    timeline, syncs = measurement.timeline, measurement.syncs
    by_step = timeline.training_seconds, timeline.column("input_seconds"), syncs.wait_seconds, syncs.sent_bytes
    timed = TimedSteps(*(values[:, timeline.timed] for values in by_step))
    ranks = _ranks(timeline.processes, workers, loads)
    checkup = summarise(timed, ranks, _measured(timeline.processes) | {"taken_seconds": taken_seconds})
    checkup = replace(checkup, are_alike=_are_alike(measurement))
    figures: dict[str, Any] = {"bytes_per_step": checkup.sent_bytes}
    figures["checkup"] = asdict(checkup) | adapter_figures(workers, transport_of(measurement, workers))
    if checkup.are_alike:
        work_seconds = (timed.step_seconds - timed.wait_seconds).mean(axis=1)
        figures |= slowest_figures(work_seconds, [rank.node for rank in ranks])
    return figures


def _ranks(processes: Sequence[Process], workers: Workers, loads: Loads) -> list[RankCheckup]:
    by_supervisor = by_key(processes, lambda process: process.supervisor)
    ranks = []
    for process in processes:
        worker, siblings = workers[process.supervisor], by_supervisor[process.supervisor]
        devices = _devices(process, siblings, worker)
        clock = _clock(devices, worker, loads[process.supervisor])
        ranks.append(RankCheckup(node=worker["node"], devices=devices, clock=clock))
    return ranks


def _clock(devices: tuple[int, ...], worker: dict[str, Any], loads: Sequence[Record]) -> GpuClock | None:
    """Under a launcher, a worker's records have the clocks of all its node's GPUs."""
    name_of = dict(zip(worker["devices"], worker.get("gpu_names", []), strict=False))
    names = {name_of.get(device) for device in devices}
    all_clocks = (load.get("gpu_clocks", {}) for load in loads)
    return gpu_clock({"gpu_clocks": {name: clocks[name] for name in names & clocks.keys()}} for clocks in all_clocks)


def _devices(process: Process, siblings: Sequence[Process], worker: dict[str, Any]) -> tuple[int, ...]:
    """`siblings` are all the ranks under that worker. Empty where nothing tells which devices were this one's."""
    devices = worker["devices"]
    if len(siblings) == 1:
        return tuple(devices)
    # A launcher's rank may take any of the node's GPUs, and hide the others from itself.
    gpu, visible = process.facts.get("gpu"), worker.get("program_gpus", [])
    if gpu in visible[: len(devices)]:
        return (devices[visible.index(gpu)],)
    if gpu is None and len(siblings) == len(devices):
        return (devices[[sibling is process for sibling in siblings].index(True)],)
    return ()


def _are_alike(measurement: Measurement) -> bool:
    """Ranks that share a batch are the stages of a pipeline, unless they are seen to use collectives alone."""
    processes = measurement.timeline.processes
    if len({process.facts["parameters"] for process in processes}) > 1:
        return False
    if measurement.sharing.replicas == len(processes):
        return True
    return not (measurement.syncs.why_unseen or any(process.facts["sends_to_peers"] for process in processes))


def _measured(processes: Sequence[Process]) -> dict[str, Any]:
    """What was measured after the timed steps, with the keys of a checkup.json."""
    measured = {"links": processes[0].facts["links"]} if "links" in processes[0].facts else {}
    loaders = [process.facts.get("loader") or {} for process in processes]
    if any(loaders):
        busy_shares = [loader["busy_share"] for loader in loaders if loader.get("busy_share") is not None]
        measured["loader"] = {
            "seconds": [loader.get("seconds") for loader in loaders],
            "busy_share": float(np.mean(busy_shares)) if busy_shares else None,
            "place": next((loader["place"] for loader in loaders if loader.get("place")), ""),
        }
    return measured


def transport_of(measurement: Measurement, workers: Workers) -> str:
    """How its gradients went between nodes, if it had several."""
    if not all("tcp_bytes" in worker for worker in workers):
        return NOT_MEASURED
    timeline = measurement.timeline
    step_bytes = measurement.syncs.sent_bytes[:, timeline.timed].mean()
    if not math.isnan(step_bytes):
        return transport(workers, step_bytes * len(timeline))
    # A byte for each weight in each step is far more than set-up sends. Less than that proves nothing.
    guess = transport(workers, timeline.processes[0].facts["parameters"] * len(timeline))
    return guess if guess.startswith("tcp") else NOT_MEASURED
