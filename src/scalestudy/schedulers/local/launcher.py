"""Starts a cell's processes on this machine."""

import contextlib
import os
import platform
import signal
from collections.abc import Iterator
from typing import Any

import psutil

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.core.locks import lock
from scalestudy.installation import cache_folder
from scalestudy.launch import processes
from scalestudy.launch.environments import Interpreter, interpreter_for
from scalestudy.launch.job import Job
from scalestudy.launch.processes import Children, Process, thread_variables
from scalestudy.launch.shim import RANK
from scalestudy.schedulers.machine import Machine
from scalestudy.store import live
from scalestudy.store.attempts import Attempt
from scalestudy.store.live import PS_SCHEDULER, SERVER
from scalestudy.store.stored_cell import StoredCell

DRIVER_VARIABLE = "SCALESTUDY_DRIVER_PID"


class LocalLauncher:
    is_remote = False
    poll_seconds = 0.1
    wind_down_seconds = 0.0

    def __init__(self, cell: Cell, job: Job) -> None:
        self._cell = cell
        self._job = job
        self._machine = Machine.detect(cell.device)

    def describe(self) -> dict[str, Any]:
        self._machine.check(self._cell, self._job.oversubscribe, key=self._cell.name)
        return {"unreliable": self._machine.shortfall(self._cell)}

    def interpreter(self) -> Interpreter:
        return interpreter_for(self._cell, self._job.python)

    @contextlib.contextmanager
    def claim(self, stored: StoredCell) -> Iterator[bool]:
        with lock(stored.lock, f"another job that is running {stored.name}"):
            _check_driver()
            yield True

    def turn(self, timed: bool) -> contextlib.ExitStack:
        path = cache_folder() / "locks" / f"{platform.node()}.lock"
        return lock(path, "another study's job, since a timed cell runs alone", shared=not timed)

    def plan(self, worker: list[str], interpreter: Interpreter, port: int) -> dict[str, Process]:
        cell, machine = self._cell, self._machine
        shared = interpreter.variables() | processes.one_node_variables(cell) | processes.allocator_variables(cell)
        planned = {}
        if cell.has_servers:
            shared |= processes.ps_variables(cell, processes.LOOPBACK, port)
            # The servers get no cores beyond the cell's own, or `ps` would be timed on more hardware than `allreduce`.
            cores = machine.cores_for(range(cell.devices), cell.cpus_per_device)
            server = interpreter.command(cell.engine_spec.server_module)
            variables = shared | thread_variables(cell.cpus_per_device)
            planned[PS_SCHEDULER] = Process(server, variables | {"DMLC_ROLE": PS_SCHEDULER}, cores)
            for node in range(len(cell.layout)):
                planned[f"{SERVER}-{node}"] = Process(server, variables | {"DMLC_ROLE": SERVER}, cores)
        for rank, devices in enumerate(cell.worker_devices):
            cores = machine.cores_for(devices, cell.cpus_per_device)
            # An oversubscribed cell has more devices than the machine has GPUs, and goes round them.
            numbers = [device % machine.gpus for device in devices] if machine.gpus else devices
            variables = shared | thread_variables(len(cores)) | {"SCALESTUDY_DEVICES": ",".join(map(str, numbers))}
            variables |= processes.rank_variables(cell, rank, processes.LOOPBACK, port)
            planned[f"{RANK}-{rank}"] = Process(worker, variables, cores if cell.needs_whole_machine else [])
        return planned

    def commands(self, names: list[str], through_shim: list[str], interpreter: Interpreter) -> list[list[str]]:
        if not self._cell.uses_mpi:
            return [[*through_shim, name] for name in names]
        servers = [[*through_shim, name] for name in names if not name.startswith(RANK)]
        # MPICH's usual mpiexec listens on every interface, whatever it is told. This one opens no port.
        mpiexec = interpreter.program(processes.GFORKER, "mpiexec")
        return [*servers, [mpiexec, "-n", str(len(self._cell.worker_devices)), *through_shim, RANK]]

    def check(self, attempt: Attempt) -> None:
        _check_driver()

    def ask_for_stacks(self, attempt: Attempt, ranks: list[str], children: Children) -> None:
        for name in ranks:
            state = live.read(attempt.live, name, "state")
            if state and not live.read(attempt.live, name, "exit"):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(state["pid"], signal.SIGUSR2)

    def go_on_later(self, attempt: Attempt) -> None:
        """Nothing requeues a cell on this machine. The next run goes on with it."""


def _check_driver() -> None:
    """A job that outlived its driver would run beside the next driver's jobs, and bend their timings."""
    if pid := os.environ.get(DRIVER_VARIABLE):
        with contextlib.suppress(psutil.NoSuchProcess):
            if psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE:
                return
        raise StudyError("the Snakemake that started it has ended")
