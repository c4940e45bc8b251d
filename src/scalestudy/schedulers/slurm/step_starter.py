"""Starts a study's jobs as steps inside an allocation, and follows them. A cell has its nodes to itself."""

import os
import signal
import subprocess
from dataclasses import dataclass

from scalestudy.config.slurm_keys import Slurm
from scalestudy.core.lifetimes import dying_with
from scalestudy.core.words import counted
from scalestudy.schedulers.interface import Ending, PlannedJob
from scalestudy.schedulers.requests import Request
from scalestudy.schedulers.slurm import client
from scalestudy.schedulers.slurm.bundles import point_of
from scalestudy.schedulers.slurm.commands import job_command
from scalestudy.schedulers.slurm.fates import EndedJob
from scalestudy.schedulers.slurm.place import Place
from scalestudy.schedulers.slurm.waiting import Hooks, Waiting
from scalestudy.store.root import Store

LEAST_SECONDS = 30  # With less of the allocation left, no cell is started.
STOP = signal.SIGUSR1  # srun passes this on. At SIGTERM it would kill the launcher, and leave the cell's steps.


def _nodes_for(request: Request, available: list[str]) -> list[str]:
    """The nodes that the request gets: all that it needs, or none."""
    suitable = [node for node in available if node in request.hosts] if request.hosts else available
    return suitable[: request.nodes] if len(suitable) >= request.nodes else []


@dataclass(frozen=True)
class _Step:
    job: PlannedJob
    place: Place
    srun: subprocess.Popen[bytes]
    earlier_attempts: int


class StepStarter:
    def __init__(self, site: Slurm, store: Store, place: Place, hooks: Hooks) -> None:
        self._site = site
        self._store = store
        self._place = place
        self._hooks = hooks
        self._waiting = Waiting(store, hooks)
        self._usable_nodes = list(place.nodes)
        self._steps: list[_Step] = []
        self._has_news = False

    def add(self, job: PlannedJob, queued_as: str | None) -> None:
        self._waiting.put(job)
        self._has_news = True

    def advance(self, may_start_jobs: bool) -> list[Ending]:
        endings = []
        for step in [step for step in self._steps if step.srun.poll() is not None]:
            self._steps.remove(step)
            self._has_news = True
            endings += self._settle(step)
        if may_start_jobs and self._has_news:
            self._has_news = False
            endings += self._waiting.leave_out_doomed_jobs() + self._start_what_fits()
        return endings

    def leave_out_waiting_jobs(self) -> list[Ending]:
        return self._waiting.leave_out(self._waiting.in_order())

    def cancel(self) -> None:
        """The allocation itself stays the user's."""
        for step in self._steps:
            step.srun.send_signal(STOP)
        for step in self._steps:
            step.srun.wait()

    def _settle(self, step: _Step) -> list[Ending]:
        job, has_failed = step.job, step.srun.returncode != 0
        state = "FAILED" if has_failed else "COMPLETED"
        if has_failed and (reason := step.place.why_unusable()):
            self._hooks.warn(f"No more cells are started on {', '.join(step.place.nodes)}: {reason}")
            self._usable_nodes = [node for node in self._usable_nodes if node not in step.place.nodes]
            if not client.is_running(self._place.job_id):
                state, self._usable_nodes = "CANCELLED", []
        ended = EndedJob(self._place.job_id, state, job.rule, (job.subject,), step.earlier_attempts)
        return self._waiting.settle(ended, job)

    def _start_what_fits(self) -> list[Ending]:
        has_time = self._place.seconds_left >= LEAST_SECONDS
        waiting = self._waiting.in_order()
        hopeless = [job for job in waiting if not (has_time and _nodes_for(job.request, self._usable_nodes))]
        if hopeless:
            lack = "working nodes" if has_time else "time"
            self._hooks.warn(f"The allocation lacks the {lack} for {counted(len(hopeless), 'more job')}; run again.")
        endings = self._waiting.leave_out(hopeless)
        busy = {node for step in self._steps for node in step.place.nodes}
        free = [node for node in self._usable_nodes if node not in busy]
        for job in self._waiting.in_order():
            if (names := _nodes_for(job.request, free)) and not self._would_share_the_network(job):
                self._start(job, names)
                free = [node for node in free if node not in names]
        return endings

    def _would_share_the_network(self, job: PlannedJob) -> bool:
        """Only the repeats of a point are kept apart, unless the site says `one_at_a_time`."""
        others = [step.job.cell for step in self._steps if len(step.place.nodes) > 1]
        if job.request.nodes == 1 or not others:
            return False
        return self._site.one_at_a_time or point_of(job.cell) in map(point_of, others)

    def _start(self, job: PlannedJob, names: list[str]) -> None:
        """A cell's launcher runs on its first node, beside the steps that it starts."""
        place = self._place.narrowed_to(names)
        step = [f"--jobid={place.job_id}", "--nodes=1", "--ntasks=1", f"--nodelist={names[0]}", "--export=ALL"]
        step += ["--mpi=none", "--cpu-bind=none", f"--chdir={self._store.study_folder}"]
        if job.rule == "train":
            step.append("--overlap")
        earlier_attempts = self._store.cell(job.cell.name).last_number
        log = self._store.slurm_log(place.job_id)
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            srun = subprocess.Popen(
                ["srun", *step, *job_command(self._store, job.rule, [job.subject])],
                env=os.environ | place.variables_for_a_cell(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C is for the driver, which ends its steps in good order.
                preexec_fn=dying_with(os.getpid(), STOP),
            )
        self._waiting.remove(job)
        self._steps.append(_Step(job, place, srun, earlier_attempts))
        self._hooks.say(f"Started to {job.rule} {job.subject} on {', '.join(names)}")
