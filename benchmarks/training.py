"""Times scalestudy's cells beside plain Gluon and PyTorch scripts."""

import json
import operator
import os
import statistics
import subprocess
import sys
from pathlib import Path

from rounds import interleaved, judged, main

from scalestudy.config.load import validate
from scalestudy.core.engines import TORCH
from scalestudy.installation import PACKAGE
from scalestudy.launch import attempt, processes
from scalestudy.launch.environments import Environment
from scalestudy.plan.state import Plan
from scalestudy.schedulers.choice import launcher_for
from scalestudy.schedulers.machine import Machine
from scalestudy.store.root import STORE_HERE

PEER = Path(__file__).resolve().with_name("plain_gluon.py")
# The engine, the model, its batch, devices and timed steps; and for each peer the least ratio to it that is wanted.
CASES = {
    "allreduce": ("mxnet", "alexnet", 16, 2, 8, {"dist_sync": 2.2, "no communication": 0.9}),
    "sharded": ("mxnet", "alexnet", 16, 2, 8, {"dist_sync": 2.8}),
    "alexnet": ("mxnet", "alexnet", 16, 1, 6, {"bare loop": 0.97}),
    "resnet20": ("mxnet", "resnet20", 32, 1, 25, {"bare loop": 0.97}),
    "lenet": ("mxnet", "lenet", 64, 1, 400, {"bare loop": 0.9}),
    "torch-alexnet": ("torch", "alexnet", 16, 2, 6, {"bare DDP": 0.97}),
    "torch-resnet20": ("torch", "resnet20", 32, 2, 30, {"bare DDP": 0.97}),
}


def planned(sync, engine, model, batch, devices, steps):
    experiment = {"measure": "throughput", "model": model, "batch": batch, "steps": steps, "repeats": 1}
    experiment |= {
        "engine": engine,
        "sync": sync,
        "devices": devices,
        "baseline_devices": devices,
        "untimed_steps": max(2, steps // 10),
    }
    plan = Plan(validate({"name": "bench", "experiments": {"bench": experiment}}))
    plan.freeze()
    return plan.entries[0].cell


def ours(cell):
    attempt.train(STORE_HERE, cell.name, launcher_for)
    return STORE_HERE.cell(cell.name).result.outcome["samples_per_second"]


def peer(cell, kvstore, port):
    """A plain script for each of the cell's devices, on the same cores. As in a cell, the slowest sets the pace."""
    interpreter, machine = Environment.of(cell).ensure(), Machine.detect("cpu")
    sizes = (cell.batch_per_device, cell.channels, cell.image_size, cell.classes, cell.untimed_steps, cell.steps)
    command = [interpreter.python, PEER, cell.model, *map(str, sizes)]
    if kvstore:
        command += ["--kvstore", "dist_sync"]
    if cell.engine_spec is TORCH:
        command = [
            interpreter.python,
            PEER.with_name("plain_ddp.py"),
            json.dumps(cell.to_json()),
            Path(f"{port}").absolute(),
        ]
    variables = (
        os.environ | interpreter.variables() | processes.thread_variables(1) | {"PYTHONPATH": str(PACKAGE.parent)}
    )
    variables |= processes.ps_variables(cell, processes.LOOPBACK, port) if kvstore else {"GLOO_SOCKET_IFNAME": "lo"}
    started = []

    def start(command, devices, **more):
        cores = ",".join(map(str, machine.cores_for(devices, 1)))
        pinned = ["taskset", "--cpu-list", cores, *command]
        started.append(subprocess.Popen(pinned, env=variables | more, stdout=subprocess.PIPE))
        return started[-1]

    try:
        if kvstore:
            for role in ("scheduler", "server"):
                start([interpreter.python, "-c", "import mxnet"], range(cell.devices), DMLC_ROLE=role)
        workers = [start(command, devices, RANK=str(devices.start)) for devices in cell.worker_devices]
        return len(workers) * min(float(worker.communicate(timeout=600)[0]) for worker in workers)
    finally:
        for process in started:
            process.kill()
            process.wait()


def compare(case, rounds):
    """Print a line for each peer, and return whether every target was met."""
    *shape, targets = CASES[case]
    cell = planned("sharded" if case == "sharded" else "allreduce", *shape)

    def measure(name):
        with processes.reserved_port() as port:
            return ours(cell) if name == "ours" else peer(cell, name == "dist_sync", port)

    speeds = interleaved(["ours", *targets], measure, rounds)
    title = f"{cell.model} on {cell.engine}, {cell.devices} x {cell.batch_per_device}, {cell.sync}, against"
    met = [judged(f"{title} {name}", speeds["ours"], speeds[name], target) for name, target in targets.items()]
    if len(targets) == 2:
        ceiling = statistics.median(map(operator.truediv, speeds["no communication"], speeds["dist_sync"]))
        print(f"  a sync that cost nothing would be {ceiling:.2f}x dist_sync")
    return all(met)


if __name__ == "__main__":
    sys.exit(main(__doc__, CASES, compare))
