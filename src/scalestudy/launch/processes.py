"""What every launcher does with a cell's processes: describes them, starts them, and leaves none behind."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import psutil

from scalestudy.core.cell import Cell
from scalestudy.core.lifetimes import descendants, dying_with
from scalestudy.launch import shim
from scalestudy.launch.environments import Interpreter
from scalestudy.store import live
from scalestudy.store.attempts import Attempt
from scalestudy.store.stored_cell import StoredCell
from scalestudy.training.load.counters import Counters

LOOPBACK = "127.0.0.1"
GFORKER = "mpiexec.gforker"  # MPICH's launcher for one machine.
_MARK = "SCALESTUDY_MARK"  # A variable that all processes of one attempt inherit, with a value that no other has.
Children = list[subprocess.Popen[bytes]]


@dataclass(frozen=True)
class Process:
    """What a shim is to run."""

    command: list[str]
    variables: dict[str, str]
    cores: list[int] = field(default_factory=list)  # Empty where SLURM pins it, or it shares the machine.
    node: int | None = None  # Under SLURM, the place of its node in the job.
    interface: str | None = None
    gpus_on_node: int = 0  # Under SLURM, how many GPUs a worker must see.


class Launcher(Protocol):
    """Starts a cell's processes where its job runs: on this machine, or on SLURM's nodes."""

    is_remote: bool  # Whether the cell runs in a job of a cluster, and not on the driver's machine.
    poll_seconds: float
    wind_down_seconds: float  # How long processes that have done their work may take to end by themselves.

    def describe(self) -> dict[str, Any]:
        """What the attempt's provenance is to say of the place where it runs."""

    def interpreter(self) -> Interpreter:
        """The Python that the workers run in."""

    def claim(self, stored: StoredCell) -> AbstractContextManager[bool]:
        """Keeps other jobs off the cell. Yields whether it is still to be trained."""

    def turn(self, timed: bool) -> AbstractContextManager[object]:
        """Waits until the hardware is free, and keeps it so."""

    def plan(self, worker: list[str], interpreter: Interpreter, port: int) -> dict[str, Process]:
        """Each process of the cell, by its name."""

    def commands(self, names: list[str], through_shim: list[str], interpreter: Interpreter) -> list[list[str]]:
        """The commands that start the shims. The workers' command comes last."""

    def check(self, attempt: Attempt) -> None:
        """Called while the cell runs. Raises if it must end at once."""

    def ask_for_stacks(self, attempt: Attempt, ranks: list[str], children: Children) -> None:
        """Has each worker print its stack into its log."""

    def go_on_later(self, attempt: Attempt) -> None:
        """Called after an attempt without a result. Returns only if the cell is not to go on by itself."""


def thread_variables(threads: int) -> dict[str, str]:
    return dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))


def allocator_variables(cell: Cell) -> dict[str, str]:
    """How glibc serves the tensors of a language model on a CPU. Every layout has the same, to be timed alike."""
    if not (cell.trains_language_model and cell.device == "cpu"):
        return {}
    # FSDP frees every layer's weights in every pass. In a heap that they have cut up, its ranks would soon hold more
    # than the whole model. So large tensors are mapped by themselves, and no cached scraps keep the rest from joining.
    settings = {"mmap_threshold": 4 << 20, "arena_max": 1, "tcache_count": 0, "mxfast": 0}
    # The kernel must clear each page that it hands out. That is quicker for huge pages, and spared for a kept heap.
    settings |= {"hugetlb": 1, "trim_threshold": 1 << 30}
    return {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{name}={value}" for name, value in settings.items())}


def inherited_variables() -> dict[str, str]:
    # With DMLC_ROLE left over in the user's shell, importing MXNet would start a server.
    return {key: value for key, value in os.environ.items() if not key.startswith("DMLC_")}


def one_node_variables(cell: Cell) -> dict[str, str]:
    """Left to themselves, these libraries listen on other interfaces. One machine needs only shared memory."""
    if not cell.engine_spec.uses_mpi:
        return {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    return {"UCX_TLS": "sm,self,cuda" if cell.device == "gpu" else "sm,self"}


def node_of(cell: Cell, rank: int) -> tuple[int, int]:
    """The worker's node, and the number of that node's first device."""
    node = bisect_right(cell.first_devices, cell.worker_devices[rank].start) - 1
    return node, cell.first_devices[node]


def rank_variables(cell: Cell, rank: int, address: str, port: int) -> dict[str, str]:
    """The variables that torchrun would set. The workers of an engine with MPI learn their places from that."""
    if cell.engine_spec.uses_mpi:
        return {}
    node, first_device = node_of(cell, rank)
    local_rank, local_size = (0, 1) if cell.worker_per_node else (rank - first_device, cell.layout[node])
    places = {"RANK": rank, "LOCAL_RANK": local_rank, "NODE_RANK": node, "GROUP_RANK": node, "MASTER_PORT": port}
    sizes = {"WORLD_SIZE": len(cell.worker_devices), "LOCAL_WORLD_SIZE": local_size}
    return {"MASTER_ADDR": address} | {key: str(number) for key, number in (places | sizes).items()}


def ps_variables(cell: Cell, address: str, port: int) -> dict[str, str]:
    return {
        "DMLC_ROLE": "worker",
        "DMLC_NUM_WORKER": str(len(cell.worker_devices)),
        "DMLC_NUM_SERVER": str(len(cell.layout)),
        "DMLC_PS_ROOT_URI": address,
        "DMLC_PS_ROOT_PORT": str(port),
        # Without it workers and servers listen on any interface they find, and a server unpickles what it is sent.
        "DMLC_NODE_HOST": address,
    }


@contextlib.contextmanager
def reserved_port(hold: bool = True) -> Iterator[int]:
    """A free port. While it is held the kernel gives it to no other cell, and only a server that sets SO_REUSEADDR
    can listen on it. Ours do; a user's program may not."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("", 0))
        port = holder.getsockname()[1]
        if not hold:
            holder.close()
        yield port


@contextlib.contextmanager
def started(
    launcher: Launcher, processes: dict[str, Process], interpreter: Interpreter, attempt: Attempt
) -> Iterator[Children]:
    """Yield the launcher's own children. When the block ends, in any way, they and all theirs are gone."""
    attempt.live.mkdir()
    live.post(attempt.live, live.LAUNCHER, "state", pid=os.getpid(), pid_space=Counters().pid_space())
    plans = {name: vars(process) | {"log": str(attempt.log(name))} for name, process in processes.items()}
    shim.post_plans(attempt.live, plans)
    through_shim = [sys.executable, "-P", "-m", shim.__name__, str(attempt.live)]
    children: Children = []
    mark = uuid.uuid4().hex
    try:
        with attempt.log(live.LAUNCHER).open("ab") as output:
            for command in launcher.commands(list(processes), through_shim, interpreter):
                child = subprocess.Popen(
                    command,
                    env=inherited_variables() | {_MARK: mark},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                    preexec_fn=dying_with(os.getpid()),
                )
                children.append(child)
        yield children
        _wait(children, launcher.wind_down_seconds)
    finally:
        _end(children, mark)


def _wait(children: Children, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with contextlib.suppress(subprocess.TimeoutExpired):
        for child in children:
            child.wait(timeout=deadline - time.monotonic())


def _end(children: Children, mark: str) -> None:
    """Return when the processes' memory is free again."""
    for child in children:
        child.terminate()  # Unlike a kill, this lets srun end its tasks on other nodes.
    _wait([child for child in children if not _is_gforker(child)], 5)
    sessions = {child.pid for child in children}  # A session also finds a process whose parent has died.
    deadline = time.monotonic() + 30
    while _kill_members(sessions, mark) and time.monotonic() < deadline:
        time.sleep(0.01)
    for child in children:
        child.wait()


def _is_gforker(child: subprocess.Popen[bytes]) -> bool:
    """It has nothing to tidy, and yet sleeps for two seconds between the signals that it sends to its ranks."""
    return isinstance(child.args, list) and Path(child.args[0]).name == GFORKER


def _kill_members(sessions: set[int], mark: str) -> bool:
    """Kill each process of these sessions or with this mark, and all that it has started. Return whether any lived."""
    members = []
    for pid in psutil.pids():
        with contextlib.suppress(ProcessLookupError, psutil.Error):
            process = psutil.Process(pid)
            is_member = os.getsid(pid) in sessions or process.environ().get(_MARK) == mark
            if is_member and process.status() != psutil.STATUS_ZOMBIE:
                members.append(pid)
    for pid in [*descendants(members), *members]:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
    return bool(members)
