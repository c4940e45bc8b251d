"""Runs a cell inside its SLURM job. This one launcher, on the job's first node, starts every process with srun."""

import contextlib
import logging
import shlex
import signal
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.core.locks import try_lock
from scalestudy.launch import processes
from scalestudy.launch.addresses import own_address
from scalestudy.launch.environments import Environment, Interpreter, interpreter_for
from scalestudy.launch.job import Job
from scalestudy.launch.processes import PS_SCHEDULER, Children, Process, thread_variables
from scalestudy.launch.shim import RANK, SERVER
from scalestudy.schedulers.slurm import client, queue
from scalestudy.store import live
from scalestudy.store.attempts import Attempt, StoredCell
from scalestudy.store.root import Store

log = logging.getLogger(__name__)

LOCK_SECONDS = 90  # For the processes of an ending job to go.
LAST_SECONDS = 5  # Kept free for recording why the cell ended.


class SlurmLauncher:
    is_remote = True
    poll_seconds = 0.5
    wind_down_seconds = 3.0  # Else accounting would show the steps of a good job as cancelled.

    def __init__(self, store: Store, stored: StoredCell, cell: Cell, job: Job, job_id: str) -> None:
        self._store = store
        self._stored = stored
        self._cell = cell
        self._job = job
        self._id = job_id
        client.drop_job_variables("SLURM_JOB_ID")
        self._nodes = client.nodes_of(job_id)
        self._deadline = time.monotonic() + client.seconds_left(job_id)
        self._margin_seconds = LAST_SECONDS
        if cell.keeps_weights:  # It needs time to reach a pause, and to write a checkpoint.
            self._margin_seconds = min(300, max(30, 3 * job.time_limit_minutes))
        self._stop_asked = False

    def describe(self) -> dict[str, Any]:
        site = self._job.site
        described = {"job_id": self._id, "nodes": self._nodes, "exclusive": self._job.exclusive, **vars(site)}
        return {"unreliable": "", "slurm": described}

    def interpreter(self) -> Interpreter:
        site = self._job.site
        prefix = []
        if site.setup:
            script = "\n".join(["set -e", *site.setup, 'exec "$@"'])
            prefix += ["bash", "--login", "-c", script, "setup"]  # Only bash as a login shell is sure to know `module`.
        if site.container:
            prefix += shlex.split(site.container)
        if prefix and self._job.python:  # It may exist only in the container, or after a `module load`.
            return Interpreter.unchecked(self._job.python, prefix)
        environment = None if self._job.python else Environment.of(self._cell)
        if environment and not environment.ready:
            # Building it here would first delete it, under every other job.
            raise StudyError(
                f"{self._nodes[0]} cannot see {environment.folder}/bin/python, or the Python that it links to; put "
                "SCALESTUDY_CACHE and Python 3.11 on a file system that all nodes share"
            )
        return replace(interpreter_for(self._cell, self._job.python), prefix=tuple(prefix))

    @contextlib.contextmanager
    def claim(self, stored: StoredCell) -> Iterator[bool]:
        """The queue decides. Some file systems keep a lock only within one node, or after its node is lost."""
        deadline = time.monotonic() + LOCK_SECONDS
        self._refuse_a_twin()
        held_lock = try_lock(stored.lock)
        while not held_lock and time.monotonic() < deadline:
            time.sleep(1)
            held_lock = try_lock(stored.lock)
        with held_lock or contextlib.nullcontext():
            if not held_lock:
                self._refuse_a_twin()
            result = stored.refreshed().result
            yield result is None or result.number <= self._job.after_attempt

    def turn(self, timed: bool) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def plan(self, worker: list[str], interpreter: Interpreter, port: int) -> dict[str, Process]:
        cell, interface = self._cell, self._job.site.interface
        if len(self._nodes) != len(cell.layout):
            raise StudyError(f"the cell needs {len(cell.layout)} nodes, but its job has {len(self._nodes)}")
        shared = interpreter.variables()
        # Asked on one node too, so that the smallest cell already shows a wrong interface name.
        address = own_address(interface, client.address_of(self._nodes[-1]))
        if len(cell.layout) == 1:
            address, interface = processes.LOOPBACK, None
            shared |= processes.one_node_variables(cell)
        elif interpreter.managed and cell.engine_spec.uses_mpi:
            # MPICH has its own shared memory inside a node. UCX's would also join nodes that share a kernel.
            shared["UCX_TLS"] = "^sm"
        planned = {}
        if cell.has_servers:
            shared |= processes.ps_variables(cell, address, port)
            server = interpreter.command(cell.engine_spec.server_module)
            variables = shared | thread_variables(cell.cpus_per_device)
            planned[PS_SCHEDULER] = Process(server, variables | {"DMLC_ROLE": PS_SCHEDULER})
            for node in range(len(cell.layout)):
                as_server = variables | {"DMLC_ROLE": SERVER}
                planned[f"{SERVER}-{node}"] = Process(server, as_server, node=node, interface=interface)
        for rank, devices in enumerate(cell.worker_devices):
            node, first_device = processes.node_of(cell, rank)
            numbers = ",".join(str(device - first_device) for device in devices)
            variables = shared | thread_variables(len(devices) * cell.cpus_per_device) | {"SCALESTUDY_DEVICES": numbers}
            variables |= processes.rank_variables(cell, rank, address, port)
            planned[f"{RANK}-{rank}"] = Process(worker, variables, node=node, interface=interface)
        return planned

    def commands(self, names: list[str], through_shim: list[str], interpreter: Interpreter) -> list[list[str]]:
        cell = self._cell
        nodes, workers = len(cell.layout), len(cell.worker_devices)
        per_node = 1 if cell.worker_per_node else cell.layout[0]
        node_cpus = cell.layout[0] * cell.cpus_per_device
        # With --overlap the servers share the workers' cores, as they do on one machine.
        srun = ["srun", "--overlap", "--kill-on-bad-exit=1", "--export=ALL", "--mem=0", f"--nodes={nodes}"]
        if cell.device == "cpu":
            srun.append("--threads-per-core=1")
        commands = []
        if cell.has_servers:
            servers = [f"--ntasks={nodes}", "--distribution=cyclic", f"--cpus-per-task={node_cpus}", "--gres=none"]
            commands.append([*through_shim, PS_SCHEDULER])
            commands.append([*srun, *servers, "--mpi=none", *through_shim, SERVER])
        # `plane` fills each node before the next. There is no --gpus-per-task: a worker that cannot see its
        # neighbours' GPUs cannot copy to them directly. Each takes its own by number.
        ranks = [f"--ntasks={workers}", f"--distribution=plane={per_node}", f"--cpus-per-task={node_cpus // per_node}"]
        mpi = self._job.site.mpi if cell.uses_mpi else "none"
        commands.append([*srun, *ranks, "--cpu-bind=cores", f"--mpi={mpi}", *through_shim, RANK])
        return commands

    def check(self, attempt: Attempt) -> None:
        """SLURM's warning signal reaches the workers or kills the job, so the launcher watches the clock itself."""
        if not self._stop_asked and self._seconds_left < self._margin_seconds:
            with contextlib.suppress(StudyError):  # The limit may have been raised.
                self._deadline = time.monotonic() + client.seconds_left(self._id)
            if self._seconds_left < self._margin_seconds + 1:
                self._stop_asked = True
                live.post(attempt.live, live.LAUNCHER, "stop", asked=True)
        if self._stop_asked and self._seconds_left < LAST_SECONDS:
            raise StudyError("its job reached the time limit; raise the experiment's `time_limit_minutes`")

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _refuse_a_twin(self) -> None:
        """Give way to another job that runs the same cell, if that one is older or has begun an attempt."""
        at_work = [attempt.job_id for attempt in self._stored.refreshed().attempts if not attempt.outcome]
        for job in queue.listed_jobs(self._store):
            is_twin = (job.rule, job.subject, job.state) == ("train", self._cell.name, "RUNNING") and job.id != self._id
            if is_twin and (int(job.id) < int(self._id) or job.id in at_work):
                raise StudyError(f"SLURM job {job.id} is already running {self._cell.name}")

    def ask_for_stacks(self, attempt: Attempt, ranks: list[str], children: Children) -> None:
        children[-1].send_signal(signal.SIGUSR2)  # srun hands it to the shims, and they to the workers.
        time.sleep(1)

    def go_on_later(self, attempt: Attempt) -> None:
        if attempt.outcome.get("at_time_limit"):
            attempts = self._stored.refreshed().attempts
            earlier = [other for other in attempts if other != attempt and other.job_id == self._id]
            continued = [other for other in earlier if other.outcome.get("at_time_limit")]
            if len(continued) >= self._job.continuations:
                raise StudyError(
                    f"it has used its time limit and its {self._job.continuations} `continuations`; "
                    "the next run goes on from its checkpoint"
                )
        elif client.is_being_preempted(self._id):
            # With a grace time SLURM ends the workers first. If this process then failed, the job would not return.
            attempt.record("outcome", attempt.outcome | {"status": "interrupted", "reason": "it was preempted"})
        else:
            return
        log.info("%s goes back into the queue: %s", self._cell.name, attempt.outcome["reason"])
        client.run("scontrol", "requeue", self._id)
        time.sleep(120)  # SLURM ends this process.
        raise StudyError("SLURM did not requeue its job")
