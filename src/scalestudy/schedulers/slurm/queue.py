"""Follows this folder's SLURM jobs to their end, those that earlier drivers left included."""

import contextlib
import logging
import re
import shutil
import time
from collections.abc import Callable

from scalestudy.core.errors import StudyError
from scalestudy.schedulers.slurm import client as slurm
from scalestudy.schedulers.slurm.client import QueuedJob
from scalestudy.store.attempts import FINISHED
from scalestudy.store.root import Store

log = logging.getLogger(__name__)

ENDING_SECONDS = 30
LATENCY_SECONDS = 60  # For a shared file system to show what another node wrote.
MOST_REQUEUES = 10
_NOT_ITS_FAULT = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL")
_NEEDS_A_PERSON = "(?i)held|never|badconstraints|invalid|partition|perjob|notavail"
_MENDS = {"TIMEOUT": "; raise `time_limit_minutes`", "OUT_OF_MEMORY": "; raise `memory_gb`"}


def active_jobs(store: Store, settled: bool = False) -> dict[str, QueuedJob]:
    """By cell or dataset. A job that is ending counts, as it may yet be requeued; `settled` waits a little to see."""
    if not (store.slurm_marker.exists() and shutil.which("squeue")):
        return {}
    deadline = time.monotonic() + ENDING_SECONDS * settled
    while True:
        try:
            jobs = [job for job in slurm.jobs() if not job.ended]
        except StudyError as error:
            raise StudyError(
                f"cannot tell whether SLURM jobs of this folder are still at work ({error}); try again, or delete "
                f"{store.slurm_marker} if you know that none is"
            ) from error
        if time.monotonic() >= deadline or all(job.state != "COMPLETING" for job in jobs):
            return {job.subject: job for job in reversed(jobs)}
        time.sleep(1)


class Follower:
    def __init__(self, warn: Callable[[str], object]) -> None:
        self._warn = warn
        self._said: set[str] = set()
        self._requeued: list[str] = []

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._warn(text)

    def look(self) -> dict[str, QueuedJob] | None:
        """The folder's jobs by id, or None while SLURM does not answer."""
        try:
            return {job.id: job for job in slurm.jobs()}
        except StudyError as error:
            self._say_once(f"squeue failed, and will be asked again: {error}")
            return None

    def look_until_answered(self) -> dict[str, QueuedJob]:
        while (jobs := self.look()) is None:
            time.sleep(10)
        return jobs

    def goes_on(self, job: QueuedJob) -> bool:
        if job.waiting and re.search(_NEEDS_A_PERSON, job.reason):
            self._say_once(f"{job.subject}: {job}, which may not end by itself; see `scontrol show job {job.id}`")
        # Where a site's preemption cancels a job, SLURM does not requeue it.
        if job.state in _NOT_ITS_FAULT and self._requeued.count(job.id) < MOST_REQUEUES:
            with contextlib.suppress(StudyError):
                slurm.run("scontrol", "requeue", job.id)
                self._requeued.append(job.id)
                return True
        return not job.ended


def record_failure(store: Store, job: QueuedJob) -> str:
    """A job that SLURM ended could not say so itself. Say it in the cell's attempt, and return the reason."""
    reason = f"SLURM job {job.id} ended as {job.state}{_MENDS.get(job.state, '')}"
    if job.rule != "train":
        return reason
    stored = store.cell(job.subject)
    with contextlib.suppress(OSError, StudyError):  # This node may not yet see all that the job wrote.
        own = [attempt for attempt in stored.attempts if attempt.job_id == job.id]
        if not own and (stored.running or job.state == "FAILED"):  # It gave way to another job, or is not seen yet.
            return reason
        attempt = own[-1] if own else stored.new_attempt()
        outcome = attempt.outcome
        if outcome.get("status") == "failed" and job.state == "FAILED":
            return f"{reason}: {outcome['reason']}"
        if outcome.get("status") not in FINISHED:
            attempt.record("outcome", {"output": ""} | outcome | {"status": "failed", "reason": reason})
    return reason


def adopt(store: Store, name: str, marker: str) -> None:
    """Wait for the cell's job, in place of submitting a second one."""
    follower, start = Follower(log.warning), time.monotonic()
    own = [job for job in follower.look_until_answered().values() if job.subject == name]
    job = next((job for job in own if not job.ended), own[-1] if own else None)
    if job:
        log.info("%s: %s from an earlier run; waiting for it", name, job)
    while job and follower.goes_on(job):
        time.sleep(min(30, 1 + (time.monotonic() - start) / 20))
        job = follower.look_until_answered().get(job.id)
    failure = record_failure(store, job) if job and job.state != "COMPLETED" else ""
    deadline = time.monotonic() + (0 if failure else LATENCY_SECONDS)
    while store.cell(name).needs_training if marker == "done" else store.cell(name).needs_evaluation:
        if time.monotonic() >= deadline:
            raise StudyError(f"{name} failed: {failure or 'its job left no result'}; run again to retry it")
        time.sleep(2)
    (store.cell(name).folder / marker).touch()
