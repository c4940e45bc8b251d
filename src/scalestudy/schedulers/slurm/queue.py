"""Finds, follows and cancels this study folder's SLURM jobs, those that earlier drivers left included."""

import contextlib
import hashlib
import logging
import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from scalestudy.core.cell import NAME_PATTERN
from scalestudy.core.errors import StudyError
from scalestudy.core.files import read_json, write_json
from scalestudy.schedulers.slurm import client
from scalestudy.store.attempts import FINISHED
from scalestudy.store.root import LATENCY_SECONDS, Store

log = logging.getLogger(__name__)

ENDING_SECONDS = 30
MOST_REQUEUES = 10
_NOT_ITS_FAULT = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL")
_ENDED = (*_NOT_ITS_FAULT, "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "OUT_OF_MEMORY", "REVOKED", "TIMEOUT")
_NEEDS_A_PERSON = "(?i)held|never|badconstraints|invalid|partition|perjob|notavail"
_FIXES = {"TIMEOUT": "; raise `time_limit_minutes`", "OUT_OF_MEMORY": "; raise `memory_gb`"}


@dataclass(frozen=True)
class QueuedJob:
    id: str
    state: str
    reason: str
    rule: str  # train, evaluate or pack; or "" for a job of another workflow's rule.
    subject: str  # The name of its cell or dataset.

    @property
    def ended(self) -> bool:
        return self.state in _ENDED

    @property
    def waiting(self) -> bool:
        return not self.ended and self.state not in ("RUNNING", "COMPLETING")

    def __str__(self) -> str:
        text = f"{self.rule} job {self.id} is {self.state.lower()}"
        if self.waiting and self.reason != "None":
            text += f" ({self.reason})"
        return text


def job_name(store: Store) -> str:
    """The name of every job of this folder, by which a new driver finds those of an earlier one."""
    return f"scalestudy-{hashlib.sha256(os.fsencode(store.study_folder)).hexdigest()[:10]}"


def record_rule_names(store: Store, rule_names: Mapping[str, str]) -> None:
    """Mark the folder as one that has jobs, and note what a workflow that imports our rules has named them."""
    write_json(store.slurm_marker, {"rule_names": _recorded_rule_names(store) | dict(rule_names)})


def _recorded_rule_names(store: Store) -> dict[str, str]:
    try:
        return dict(read_json(store.slurm_marker)["rule_names"])
    except (OSError, StudyError):  # An older driver leaves the marker empty.
        return {}


def rule_and_subject(comment: str, rule_names: Mapping[str, str]) -> tuple[str, str]:
    """What a job works on, from the comment that Snakemake's plugin gave it. Both are "" if it is none of ours."""
    name, _, subject = comment.removeprefix("rule_").partition("_wildcards_")
    if name in rule_names:
        return rule_names[name], subject
    # An older driver records no names, and gives our job name to the jobs of a host workflow's own rules too.
    rules = [word for word in name.split("_") if word in ("train", "evaluate", "pack")]
    if rules and (rules[-1] == "pack" or re.fullmatch(NAME_PATTERN, subject)):
        return rules[-1], subject
    return "", ""


def listed_jobs(store: Store, rule_names: Mapping[str, str] | None = None) -> list[QueuedJob]:
    """The jobs that have this folder's name, oldest first. SLURM forgets a job some minutes after its end."""
    known_names = _recorded_rule_names(store) | dict(rule_names or {})
    listing = client.ask(
        "squeue", "--noheader", "--all", "--states=all", f"--name={job_name(store)}", "--format=%i|%T|%k|%r"
    )
    jobs = []
    for line in listing.splitlines():
        job_id, state, comment, reason = line.split("|", 3)
        if job_id.isdecimal():  # The tasks of an array, such as 12_[1-3], are never ours.
            jobs.append(QueuedJob(job_id, state, reason, *rule_and_subject(comment, known_names)))
    return sorted(jobs, key=lambda job: int(job.id))


def active_jobs(
    store: Store, rule_names: Mapping[str, str] | None = None, wait_for_ending_jobs: bool = False
) -> dict[str, QueuedJob]:
    """The oldest job of each cell or dataset that has one. A job that is ending counts, as it may yet be requeued."""
    if not (store.slurm_marker.exists() and shutil.which("squeue")):
        return {}
    deadline = time.monotonic() + (ENDING_SECONDS if wait_for_ending_jobs else 0)
    while True:
        try:
            jobs = [job for job in listed_jobs(store, rule_names) if job.rule and not job.ended]
        except StudyError as error:
            raise StudyError(
                f"cannot tell whether SLURM jobs of this folder are still at work ({error}); try again, or delete "
                f"{store.slurm_marker} if you know that none is"
            ) from error
        if time.monotonic() >= deadline or all(job.state != "COMPLETING" for job in jobs):
            return {job.subject: job for job in reversed(jobs)}
        time.sleep(1)


def cancel_all(store: Store) -> None:
    """Cancel by name. Snakemake's own list lacks adopted jobs, and those that it is just submitting or checking."""
    client.run("scancel", f"--name={job_name(store)}")


class Follower:
    """Follows jobs to their end. It requeues those that the cluster ended, and gives each warning once."""

    def __init__(self, store: Store, warn: Callable[[str], object]) -> None:
        self._store = store
        self._warn = warn
        self._warnings: set[str] = set()
        self._requeues: Counter[str] = Counter()

    def _warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            self._warn(text)

    def look(self) -> dict[str, QueuedJob] | None:
        """The folder's jobs by id, or None while SLURM does not answer."""
        try:
            return {job.id: job for job in listed_jobs(self._store)}
        except StudyError as error:
            self._warn_once(f"squeue failed, and will be asked again: {error}")
            return None

    def look_until_answered(self) -> dict[str, QueuedJob]:
        while (jobs := self.look()) is None:
            time.sleep(10)
        return jobs

    def goes_on(self, job: QueuedJob) -> bool:
        if job.waiting and re.search(_NEEDS_A_PERSON, job.reason):
            self._warn_once(f"{job.subject}: {job}, which may not end by itself; see `scontrol show job {job.id}`")
        # Where a site's preemption cancels a job, SLURM does not requeue it.
        if job.state in _NOT_ITS_FAULT and self._requeues[job.id] < MOST_REQUEUES:
            with contextlib.suppress(StudyError):
                client.run("scontrol", "requeue", job.id)
                self._requeues[job.id] += 1
                return True
        return not job.ended


def record_failure(store: Store, job: QueuedJob) -> str:
    """A job that SLURM ended could not say so itself. Say it in the cell's attempt, and return the reason."""
    reason = f"SLURM job {job.id} ended as {job.state}{_FIXES.get(job.state, '')}"
    if job.rule != "train":
        return reason
    stored = store.cell(job.subject)
    with contextlib.suppress(OSError, StudyError):  # This node may not yet see all that the job wrote.
        attempts_of_job = [attempt for attempt in stored.attempts if attempt.job_id == job.id]
        if not attempts_of_job and (stored.running or job.state == "FAILED"):
            return reason  # The job gave way to another, or its attempt cannot be seen yet.
        attempt = attempts_of_job[-1] if attempts_of_job else stored.new_attempt()
        outcome = attempt.outcome
        if outcome.get("status") == "failed" and job.state == "FAILED":
            return f"{reason}: {outcome['reason']}"
        if outcome.get("status") not in FINISHED:
            attempt.record("outcome", {"output": ""} | outcome | {"status": "failed", "reason": reason})
    return reason


def adopt(store: Store, name: str, marker: str) -> None:
    """Wait for the cell's job, in place of submitting a second one, and then set the `done` or `evaluated` marker."""
    failure = _follow_to_its_end(store, name)
    deadline = time.monotonic() + (0 if failure else LATENCY_SECONDS)
    while True:
        stored = store.cell(name)
        lacks_result = stored.needs_training if marker == "done" else stored.needs_evaluation
        if not lacks_result:
            (stored.folder / marker).touch()
            return
        if time.monotonic() >= deadline:
            raise StudyError(f"{name} failed: {failure or 'its job left no result'}; run again to retry it")
        time.sleep(2)


def _follow_to_its_end(store: Store, name: str) -> str:
    """Return why the cell's job failed, or "" if it completed or SLURM has forgotten it."""
    follower = Follower(store, log.warning)
    start = time.monotonic()
    jobs_of_cell = [job for job in follower.look_until_answered().values() if job.subject == name]
    if not jobs_of_cell:
        return ""
    job: QueuedJob | None = next((job for job in jobs_of_cell if not job.ended), jobs_of_cell[-1])
    log.info("%s: %s from an earlier run; waiting for it", name, job)
    while job and follower.goes_on(job):
        time.sleep(min(30, 1 + (time.monotonic() - start) / 20))
        job = follower.look_until_answered().get(job.id)
    if job is None or job.state == "COMPLETED":
        return ""
    return record_failure(store, job)
