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
from scalestudy.launch.processes import SCHEDULER, Children, Process, thread_variables
from scalestudy.launch.shim import RANK, SERVER
from scalestudy.schedulers.slurm import client as slurm
from scalestudy.store import live
from scalestudy.store.attempts import Attempt, StoredCell

log = logging.getLogger(__name__)

LOCK_SECONDS = 90  # For the processes of an ending job to go.
LAST_SECONDS = 5  # Kept free for recording why the cell ended.


class SlurmLauncher:
    is_remote = True
    poll_seconds = 0.5
    wind_down_seconds = 3.0  # Else accounting would show the steps of a good job as cancelled.

    def __init__(self, stored: StoredCell, cell: Cell, job: Job, job_id: str) -> None:
        self._stored = stored
        self._cell = cell
        self._job = job
        self._id = job_id
        slurm.drop_job_variables("SLURM_JOB_ID")
        self._nodes = slurm.nodes_of(job_id)
        self._deadline = time.monotonic() + slurm.seconds_left(job_id)
        # Time to reach a pause and to write a checkpoint.
        self._margin = min(300, max(30, 3 * job.time_limit_minutes)) if cell.keeps_weights else LAST_SECONDS
        self._stop_asked = False

    def describe(self) -> dict[str, Any]:
        site = self._job.site
        described = {"job_id": self._id, "nodes": self._nodes, "exclusive": self._job.exclusive, **vars(site)}
        return {"unreliable": "", "slurm": described}

    def interpreter(self) -> Interpreter:
        site = self._job.site
        # Only bash as a login shell is sure to know `module`.
        script = "\n".join(["set -e", *site.setup, 'exec "$@"'])
        prefix = ["bash", "--login", "-c", script, "setup"] * bool(site.setup) + shlex.split(site.container or "")
        if prefix and self._job.python:  # It may exist only in the container, or after a `module load`.
            return Interpreter.unchecked(self._job.python, prefix)
        if not self._job.python and (environment := Environment.of(self._cell)) and not environment.ready:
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
        while not (held := try_lock(stored.lock)) and time.monotonic() < deadline:
            time.sleep(1)
        with held or contextlib.nullcontext():
            if not held:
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
        address = own_address(interface, slurm.address_of(self._nodes[-1]))
        if len(cell.layout) == 1:
            address, interface = processes.LOOPBACK, None
            shared |= processes.one_node_variables(cell)
        elif interpreter.managed and cell.engine == "mxnet":
            # MPICH has its own shared memory inside a node. UCX's would also join nodes that share a kernel.
            shared["UCX_TLS"] = "^sm"
        planned = {}
        if cell.has_servers:
            shared |= processes.ps_variables(cell, address, port)
            server = interpreter.command(processes.SERVER_MODULE)
            variables = shared | thread_variables(cell.cpus_per_device)
            planned[SCHEDULER] = Process(server, variables | {"DMLC_ROLE": SCHEDULER})
            for node in range(len(cell.layout)):
                planned[f"{SERVER}-{node}"] = Process(server, variables | {"DMLC_ROLE": SERVER}, [], node, interface)
        for rank, devices in enumerate(cell.worker_devices):
            node, first = processes.node_of(cell, rank)
            numbers = ",".join(str(device - first) for device in devices)
            variables = shared | thread_variables(len(devices) * cell.cpus_per_device) | {"SCALESTUDY_DEVICES": numbers}
            variables |= processes.rank_variables(cell, rank, address, port)
            planned[f"{RANK}-{rank}"] = Process(worker, variables, [], node, interface)
        return planned

    def commands(self, names: list[str], through_shim: list[str], interpreter: Interpreter) -> list[list[str]]:
        cell = self._cell
        nodes, workers = len(cell.layout), len(cell.worker_devices)
        per_node = 1 if cell.worker_per_node else cell.layout[0]
        node_cpus = cell.layout[0] * cell.cpus_per_device
        # With --overlap the servers share the workers' cores, as they do on one machine.
        srun = ["srun", "--overlap", "--kill-on-bad-exit=1", "--export=ALL", "--mem=0", f"--nodes={nodes}"]
        srun += ["--threads-per-core=1"] * (cell.device == "cpu")
        servers = [f"--ntasks={nodes}", "--distribution=cyclic", f"--cpus-per-task={node_cpus}", "--gres=none"]
        # `plane` fills each node before the next. There is no --gpus-per-task: a worker that cannot see its
        # neighbours' GPUs cannot copy to them directly. Each takes its own by number.
        ranks = [f"--ntasks={workers}", f"--distribution=plane={per_node}", f"--cpus-per-task={node_cpus // per_node}"]
        ranks += [
            "--cpu-bind=cores",
            f"--mpi={self._job.site.mpi if cell.uses_mpi else 'none'}",
        ]
        helpers = [[*through_shim, SCHEDULER], [*srun, *servers, "--mpi=none", *through_shim, SERVER]]
        return [*helpers * cell.has_servers, [*srun, *ranks, *through_shim, RANK]]

    def check(self, attempt: Attempt) -> None:
        """SLURM's warning signal reaches the workers or kills the job, so the launcher watches the clock itself."""
        if not self._stop_asked and self._left < self._margin:
            with contextlib.suppress(StudyError):  # The limit may have been raised.
                self._deadline = time.monotonic() + slurm.seconds_left(self._id)
            if self._left < self._margin + 1:
                self._stop_asked = True
                live.post(attempt.live, live.LAUNCHER, "stop", asked=True)
        if self._stop_asked and self._left < LAST_SECONDS:
            raise StudyError("its job reached the time limit; raise the experiment's `time_limit_minutes`")

    @property
    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def _refuse_a_twin(self) -> None:
        at_work = [attempt.job_id for attempt in self._stored.refreshed().attempts if not attempt.outcome]
        for job in slurm.jobs():
            is_twin = (job.rule, job.subject, job.state) == ("train", self._cell.name, "RUNNING") and job.id != self._id
            if is_twin and (int(job.id) < int(self._id) or job.id in at_work):
                raise StudyError(f"SLURM job {job.id} is already running {self._cell.name}")

    def ask_for_stacks(self, attempt: Attempt, ranks: list[str], children: Children) -> None:
        children[-1].send_signal(signal.SIGUSR2)  # srun hands it to the shims, and they to the workers.
        time.sleep(1)

    def go_on_later(self, attempt: Attempt) -> None:
        if attempt.outcome.get("at_time_limit"):
            earlier = [one for one in self._stored.refreshed().attempts if one != attempt and one.job_id == self._id]
            if sum(bool(one.outcome.get("at_time_limit")) for one in earlier) >= self._job.continuations:
                raise StudyError(
                    f"it has used its time limit and its {self._job.continuations} `continuations`; "
                    "the next run goes on from its checkpoint"
                )
        elif slurm.is_being_preempted(self._id):
            # With a grace time SLURM ends the workers first. If this process then failed, the job would not return.
            attempt.record("outcome", attempt.outcome | {"status": "interrupted", "reason": "it was preempted"})
        else:
            return
        log.info("%s goes back into the queue: %s", self._cell.name, attempt.outcome["reason"])
        slurm.run("scontrol", "requeue", self._id)
        time.sleep(120)  # SLURM ends this process.
        raise StudyError("SLURM did not requeue its job")
