"""Times scalestudy's cells beside plain Gluon and PyTorch scripts."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path
from typing import NamedTuple

from rounds import compared, interleaved, judged, main

from scalestudy.config.load import validate
from scalestudy.core.engines import TORCH
from scalestudy.installation import PACKAGE
from scalestudy.launch import attempt, processes
from scalestudy.launch.environments import Environment
from scalestudy.plan.state import Plan
from scalestudy.schedulers.choice import launcher_for
from scalestudy.schedulers.machine import Machine
from scalestudy.store.root import STORE_HERE

PLAIN_GLUON = Path(__file__).resolve().with_name("plain_gluon.py")
PLAIN_DDP = PLAIN_GLUON.with_name("plain_ddp.py")


class Case(NamedTuple):
    experiment: dict
    peer: str
    target: float  # The least ratio to the peer that is wanted.


ALEXNET = {"model": "alexnet", "batch": 16, "steps": 6}
RESNET20 = {"model": "resnet20", "batch": 32, "steps": 25}
SILENT_WORKERS = "workers that never communicate"
CASES = {
    "allreduce": Case(ALEXNET | {"devices": 2}, SILENT_WORKERS, 0.95),
    "sharded": Case(ALEXNET | {"devices": 2, "sync": "sharded"}, SILENT_WORKERS, 0.95),
    "alexnet": Case(ALEXNET, "a bare loop", 0.97),
    "resnet20": Case(RESNET20, "a bare loop", 0.97),
    "lenet": Case({"model": "lenet", "batch": 64, "steps": 400}, "a bare loop", 0.95),
    "torch-alexnet": Case(ALEXNET | {"engine": "torch", "devices": 2}, "bare DDP", 0.97),
    "torch-resnet20": Case(RESNET20 | {"engine": "torch", "devices": 2, "steps": 30}, "bare DDP", 0.97),
}


def planned(settings):
    experiment = {"measure": "throughput", "engine": "mxnet", "sync": "allreduce", "devices": 1, "repeats": 1}
    experiment |= settings
    experiment |= {"baseline_devices": experiment["devices"], "untimed_steps": max(2, experiment["steps"] // 10)}
    plan = Plan(validate({"name": "bench", "experiments": {"bench": experiment}}))
    plan.freeze()
    return plan.entries[0].cell


def ours(cell):
    attempt.train(STORE_HERE, cell.name, launcher_for)
    return STORE_HERE.cell(cell.name).result.outcome["samples_per_second"]


def slowest_of_ranks(cell, interpreter, command, variables, server_roles=()):
    """Run a plain script for each of the cell's workers, on the same cores, and return the least speed that is printed.

    As in a cell, the slowest sets the pace.
    """
    machine = Machine.detect("cpu")
    common = os.environ | interpreter.variables() | processes.thread_variables(1) | variables
    common |= {"PYTHONPATH": str(PACKAGE.parent), "GLOO_SOCKET_IFNAME": "lo"}
    started = []

    def start(arguments, devices, **more):
        cores = ",".join(map(str, machine.cores_for(devices, 1)))
        pinned = ["taskset", "--cpu-list", cores, interpreter.python, *arguments]
        started.append(subprocess.Popen(pinned, env=common | more, stdout=subprocess.PIPE))
        return started[-1]

    try:
        for role in server_roles:
            start(["-c", "import mxnet"], range(cell.devices), DMLC_ROLE=role)
        workers = [start(command, devices, RANK=str(rank)) for rank, devices in enumerate(cell.worker_devices)]
        return min(float(worker.communicate(timeout=600)[0]) for worker in workers)
    finally:
        for process in started:
            process.kill()
            process.wait()


def peer(cell, kvstore, port):
    interpreter = Environment.of(cell).ensure()
    sizes = (cell.batch_per_device, cell.channels, cell.image_size, cell.classes, cell.untimed_steps, cell.steps)
    command, variables, server_roles = [PLAIN_GLUON, cell.model, *map(str, sizes)], {}, ()
    if cell.engine_spec is TORCH:
        command = [PLAIN_DDP, json.dumps(cell.to_json()), Path(uuid.uuid4().hex).absolute()]
    elif kvstore:
        command += ["--kvstore", "dist_sync"]
        variables, server_roles = processes.ps_variables(cell, processes.LOOPBACK, port), ("scheduler", "server")
    return cell.devices * slowest_of_ranks(cell, interpreter, command, variables, server_roles)


def compare(case, rounds):
    """Print a line for each peer, and return whether the target was met."""
    settings, peer_name, target = CASES[case]
    cell = planned(settings)

    def measure(name):
        with processes.reserved_port() as port:
            return ours(cell) if name == "ours" else peer(cell, name == "dist_sync", port)

    names = [peer_name, "ours"]
    if peer_name == SILENT_WORKERS:  # The lead over MXNet's own sync follows the cores' speed, so it has no target.
        names.append("dist_sync")
    speeds = interleaved(names, measure, rounds)
    title = f"{cell.model} on {cell.engine}, {cell.devices} x {cell.batch_per_device}, {cell.sync}, against"
    met = judged(f"{title} {peer_name}", speeds["ours"], speeds[peer_name], target)
    if "dist_sync" in speeds:
        print(f"  against dist_sync: {compared(speeds['ours'], speeds['dist_sync'])}", flush=True)
    return met


if __name__ == "__main__":
    sys.exit(main(__doc__, CASES, compare))
