"""Looks at a run from outside its driver: what it has posted, what is at work, and what the cluster's queue holds."""

import math
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass

from scalestudy.core.errors import StudyError
from scalestudy.schedulers.requests import SUBMITTED_RULES
from scalestudy.schedulers.slurm import client, queue
from scalestudy.schedulers.slurm.queue import QueuedJob
from scalestudy.store.root import Store
from scalestudy.workflow.progress import Job, Progress

LOOK_SECONDS = 1.0
QUEUE_SECONDS = (10.0, 60.0)  # The shortest and the longest pause between two questions to SLURM.
DRIVER_JOB = "scalestudy-driver"  # Its name in slurm/driver.sbatch.
OVERDUE_SECONDS = 30  # A job that has taken twice its estimate, and this much more, shows the estimate to be wrong.


@dataclass(frozen=True)
class RunningJob:
    job: Job
    position: str = ""
    since: float = math.nan  # When its processes were started, in seconds since 1970.


@dataclass(frozen=True)
class Standing:
    progress: Progress | None = None  # None while no driver has posted any.
    running: tuple[RunningJob, ...] = ()
    queued: tuple[QueuedJob, ...] = ()  # The cluster's jobs that have yet to start.

    @property
    def has_jobs(self) -> bool:
        return bool(self.running or self.queued)

    def seconds_left(self, now: float) -> tuple[float, float] | None:
        """The time for the jobs that have an estimate, without and with the cells that results may add.

        None on a cluster where nothing runs, since nothing tells how long its queue will take.
        """
        progress = self.progress
        if progress is None or (progress.is_on_cluster and not self.running):
            return None
        spent = [(running.job, min(_age(running, now), running.job.seconds or 0)) for running in self.running]
        seconds = progress.seconds_left - sum(job.share * job_seconds for job, job_seconds in spent)
        at_once = len(self.running) if progress.is_on_cluster else 1
        # However many run side by side, the longest job takes its time.
        longest = progress.longest_seconds - max((job_seconds for _, job_seconds in spent), default=0)
        return max(seconds / at_once, longest), max((seconds + progress.seconds_possible) / at_once, longest)

    def is_estimating(self, now: float) -> bool:
        if self.progress is None or self.progress.has_unknown_jobs:
            return True
        return any(_age(running, now) > 2 * (running.job.seconds or 0) + OVERDUE_SECONDS for running in self.running)


def _age(running: RunningJob, now: float) -> float:
    return 0.0 if math.isnan(running.since) else max(0.0, now - running.since)


class Observer:
    """On this machine a look reads a few small files. A cluster is asked ever more rarely while no job ends."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._quiet_since = time.monotonic()
        self._last_look = -math.inf
        self._progress_then: Progress | None = None
        self._queue: dict[str, QueuedJob] = {}
        self._running: tuple[RunningJob, ...] = ()

    def look(self, progress: Progress | None) -> Standing:
        if progress and not progress.is_on_cluster:
            return Standing(progress, tuple(map(self._running_job, progress.started)))
        if time.monotonic() >= self._last_look + self._pause_seconds(progress):
            self._look_at_cluster(progress)
            self._last_look, self._progress_then = time.monotonic(), progress
        running = self._running
        if progress:  # The driver knows sooner what has ended, and has jobs that it runs by itself.
            started = {(job.rule, job.subject): job for job in progress.started}
            running = tuple(RunningJob(job) for job in progress.started if job.rule not in SUBMITTED_RULES)
            for seen in self._running:
                if job := started.get((seen.job.rule, seen.job.subject)):
                    running += (RunningJob(job, seen.position, seen.since),)
        queued = {job.id: job for job in self._queue.values() if job.waiting and not job.has_earlier_work}
        return Standing(progress, running, tuple(queued.values()))

    def _pause_seconds(self, progress: Progress | None) -> float:
        shortest, longest = QUEUE_SECONDS
        if progress != self._progress_then:
            self._quiet_since = time.monotonic()
        return min(longest, shortest + (time.monotonic() - self._quiet_since) / 10)

    def _look_at_cluster(self, progress: Progress | None) -> None:
        with suppress(StudyError):  # The controller is away. Its last answer stands, and the driver warns.
            self._queue = queue.active_jobs(self._store)
        jobs = [Job(job.rule, subject) for subject, job in self._queue.items() if not job.waiting]
        if progress and not self._queue:  # The steps of an allocation are in no queue.
            jobs = [job for job in progress.started if job.rule == "train" and self._store.cell(job.subject).running]
        self._running = tuple(map(self._running_job, jobs))

    def _running_job(self, job: Job) -> RunningJob:
        stored = self._store.cell(job.subject)
        if job.rule != "train" or not stored.running:
            return RunningJob(job)
        attempt = stored.attempts[-1]
        if not attempt.provenance:  # That is written as soon as the cell has the machine.
            return RunningJob(job, "as soon as it has the machine")
        return RunningJob(job, stored.progress, attempt.started)


def has_driver_job(store: Store) -> bool:
    """Whether SLURM has a job that is to be the folder's driver."""
    if not shutil.which("squeue"):
        return False
    try:
        folders = client.run("squeue", "--noheader", queue.own_jobs_flag(), f"--name={DRIVER_JOB}", "--format=%Z")
    except StudyError:
        return False
    return str(store.study_folder) in folders.splitlines()
