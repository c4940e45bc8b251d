"""Starts a cell's processes on this machine, and leaves none behind."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import psutil

from scalestudy.cell import Cell
from scalestudy.launch import shim
from scalestudy.launch.environments import Interpreter
from scalestudy.launch.machine import Machine
from scalestudy.store import live
from scalestudy.store.attempts import Attempt

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Process:
    command: list[str]
    variables: dict[str, str]
    cores: list[int]


def thread_variables(threads: int) -> dict[str, str]:
    return dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))


def inherited_variables() -> dict[str, str]:
    # With DMLC_ROLE left over in the user's shell, importing MXNet would start a server.
    return {key: value for key, value in os.environ.items() if not key.startswith("DMLC_")}


def plan_processes(cell: Cell, worker: list[str], interpreter: Interpreter, machine: Machine) -> dict[str, Process]:
    shared = interpreter.variables()
    # Left to itself, UCX listens on every interface. One machine needs only shared memory.
    shared["UCX_TLS"] = "sm,self,cuda" if cell.device == "gpu" else "sm,self"
    processes = {}
    if cell.sync == "ps":
        shared |= ps_variables(cell)
        # The servers get no cores beyond the cell's own, or `ps` would be timed on more hardware than `allreduce`.
        cores = machine.cores_for(range(cell.devices), cell.cpus_per_device)
        command = interpreter.command("scalestudy.engines.mxnet.server")
        roles = {"scheduler": "scheduler"} | {f"server-{node}": "server" for node in range(len(cell.layout))}
        for name, role in roles.items():
            variables = shared | thread_variables(cell.cpus_per_device) | {"DMLC_ROLE": role}
            processes[name] = Process(command, variables, cores)
    for rank, devices in enumerate(cell.worker_devices):
        cores = machine.cores_for(devices, cell.cpus_per_device)
        numbers = ",".join(str(device % machine.gpus if machine.gpus else device) for device in devices)
        variables = shared | thread_variables(len(cores)) | {"SCALESTUDY_DEVICES": numbers}
        processes[f"{shim.RANK}-{rank}"] = Process(worker, variables, cores)
    return processes


def ps_variables(cell: Cell) -> dict[str, str]:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        port = probe.getsockname()[1]
    return {
        "DMLC_ROLE": "worker",
        "DMLC_NUM_WORKER": str(len(cell.worker_devices)),
        "DMLC_NUM_SERVER": str(len(cell.layout)),
        "DMLC_PS_ROOT_URI": LOOPBACK,
        "DMLC_PS_ROOT_PORT": str(port),
        # Without it workers and servers listen on a public interface, and a server unpickles what it is sent.
        "DMLC_NODE_HOST": LOOPBACK,
    }


@contextlib.contextmanager
def started(
    processes: dict[str, Process], interpreter: Interpreter, attempt: Attempt
) -> Iterator[list[subprocess.Popen[bytes]]]:
    """Yield the launcher's own children. When the block ends, in any way, they and all theirs are gone."""
    attempt.live.mkdir()
    for name, process in processes.items():
        live.post(attempt.live, name, "plan", **asdict(process), log=str(attempt.log(name)))
    through_shim = [sys.executable, "-P", "-m", shim.__name__, str(attempt.live)]
    ranks = [name for name in processes if name.startswith(shim.RANK)]
    commands = [[*through_shim, name] for name in processes if len(ranks) == 1 or name not in ranks]
    if len(ranks) > 1:
        # MPICH's usual mpiexec listens on every interface, whatever it is told. This one opens no port.
        mpiexec = interpreter.program("mpiexec.gforker", "mpiexec")
        commands.append([mpiexec, "-n", str(len(ranks)), *through_shim, shim.RANK])
    children: list[subprocess.Popen[bytes]] = []
    try:
        with attempt.log("launcher").open("ab") as output:
            for command in commands:
                child = subprocess.Popen(
                    command,
                    env=inherited_variables(),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                    preexec_fn=shim.dying_with(os.getpid()),
                )
                children.append(child)
        yield children
    finally:
        _end_sessions({child.pid for child in children})
        for child in children:
            child.wait()


def _end_sessions(sessions: set[int]) -> None:
    """Kill by session, which also finds a process whose parent has died. Return when their memory is free again."""
    deadline = time.monotonic() + 30
    alive = True
    while alive and time.monotonic() < deadline:
        alive = False
        for pid in psutil.pids():
            with contextlib.suppress(ProcessLookupError, psutil.NoSuchProcess):
                if os.getsid(pid) in sessions and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    os.kill(pid, signal.SIGKILL)
                    alive = True
        time.sleep(0.01 * alive)
