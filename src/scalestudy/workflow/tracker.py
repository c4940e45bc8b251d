"""Keeps count of a run's jobs inside its driver, and posts how it stands."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from msgspec.structs import replace

from scalestudy.core.keys import Role
from scalestudy.launch.watch import tail
from scalestudy.plan.state import Plan
from scalestudy.schedulers.local.scheduler import cores_claimed
from scalestudy.study.entry import Entry
from scalestudy.workflow import patches, progress
from scalestudy.workflow.durations import Durations
from scalestudy.workflow.progress import Failure, Job, Progress

MOST_FAILURES = 5
_ROUND_RULES = ("tune", "repeat")


class Run(Protocol):
    """What the tracker needs of an `Invocation`."""

    plan: Plan
    latest_plan: Plan

    def plan_of(self, name: str) -> Plan: ...

    def work_of(self, job: Any) -> tuple[str, str]: ...


class Tracker:
    """It works only when Snakemake's scheduler has woken, and so never while a timed cell has the machine."""

    def __init__(self, workflow: Any, run: Run) -> None:
        self._workflow = workflow
        self._run = run
        self._store = run.plan.store
        self._durations = Durations()
        self._started_at: dict[Any, float] = {}  # Of Snakemake's jobs that have not ended, on the monotonic clock.
        self._finished: set[str] = set()
        self._failed: set[str] = set()
        self._failures: dict[str, Failure] = {}  # By their cause.
        self._reasons: dict[Any, str] = {}
        self._posted = Progress(driver_pid=os.getpid(), study=run.plan.study.name)
        self._posting = threading.Lock()  # A cluster's dispatcher warns from its own thread.

    def post(self, **changes: Any) -> None:
        with self._posting:
            self._posted = replace(self._posted, **changes)
            progress.post(self._store, self._posted)

    def warn(self, text: str) -> None:
        self.post(warnings=(*self._posted.warnings, text))

    def explain(self, job: Any, reason: str) -> None:
        """Note why a job of a cluster is about to fail."""
        self._reasons[job] = reason

    def begin(self) -> None:
        plan = self._run.plan
        for name, stored in plan.stored.items():
            if stored.result:
                self._durations.add_training(plan.cells[name].cell, stored.result.outcome)
        self.post(cells_kept=len(plan.cells) - len(plan.to_train), is_on_cluster=not self._workflow.local_exec)
        patches.follow_jobs(self._workflow, self._take_stock)

    def _take_stock(self) -> None:
        running, failed = self._workflow.scheduler.running, self._workflow.scheduler.failed
        if running == self._started_at.keys():
            return
        now = time.monotonic()
        for job in self._started_at.keys() - running:
            seconds = now - self._started_at.pop(job)
            if job in failed:
                self._note_failure(job)
            elif self._workflow.dag.finished(job):  # Else `--retries` gives it another try.
                self._note_success(job, seconds)
        self._started_at |= dict.fromkeys(running - self._started_at.keys(), now)
        self._post_jobs(running, self._workflow.scheduler.remaining_jobs)

    def _note_success(self, job: Any, seconds: float) -> None:
        rule, name = self._run.work_of(job)
        is_timed_here = self._workflow.local_exec and name not in self._run.plan.queue  # Else it has queued too.
        if rule == "train":
            self._finished.add(name)
            if result := self._store.cell(name).result:
                cell = self._run.plan_of(name).cells[name].cell
                self._durations.add_training(cell, result.outcome, seconds if is_timed_here else None)
        elif rule == "evaluate" and is_timed_here:
            self._durations.add_evaluation(self._run.plan_of(name).cells[name].cell, seconds)

    def _note_failure(self, job: Any) -> None:
        rule, subject = self._run.work_of(job)
        if rule == "train":
            self._failed.add(subject)
        is_left_out = not (self._workflow.local_exec or job.is_local or job in self._reasons)  # A warning says why.
        if rule and not is_left_out and len(self._failures) < MOST_FAILURES:
            failure = self._failure_of(Job(rule, subject), self._reasons.get(job, ""))
            self._failures.setdefault(failure.reason or failure.output.replace(subject, ""), failure)

    def _failure_of(self, job: Job, reason: str) -> Failure:
        if job.rule == "train":
            stored = self._store.cell(job.subject)
            if stored.failure and stored.last_number > self._run.plan_of(job.subject).stored[job.subject].last_number:
                attempt = stored.attempts[-1]
                output = attempt.outcome.get("output", "")
                return Failure(job, reason or stored.failure, output, str(attempt.folder.absolute()))
        if reason:  # Its job may never have started, and then the log is an earlier one's.
            return Failure(job, reason, "", "")
        log = self._store.job_log(job.rule, job.subject)
        return Failure(job, "", tail(log), str(log.absolute()))

    def _post_jobs(self, running: Iterable[Any], waiting: Iterable[Any]) -> None:
        started = list(self._described(running))
        left = [*started, *self._described(waiting)]
        possible = []
        if any(job.rule in _ROUND_RULES for job in left):
            certain_cells, possible_cells = _cells_to_come(self._run.latest_plan)
            left += self._jobs_of_stand_ins(certain_cells)
            possible = list(self._jobs_of_stand_ins(possible_cells))
        self.post(
            has_jobs=True,
            cells_finished=len(self._finished),
            cells_failed=len(self._failed),
            cells_left=sum(job.rule == "train" for job in left),
            cells_possible=sum(job.rule == "train" for job in possible),
            seconds_left=sum(job.seconds * job.share for job in left if job.seconds),
            seconds_possible=sum(job.seconds * job.share for job in possible if job.seconds),
            longest_seconds=max((job.seconds or 0 for job in left), default=0),
            has_unknown_jobs=any(job.seconds is None for job in left),
            started=tuple(job for job in started if job.rule not in (*_ROUND_RULES, "all")),
            failures=tuple(self._failures.values()),
        )

    def _described(self, jobs: Iterable[Any]) -> Iterator[Job]:
        for job in jobs:
            rule, subject = self._run.work_of(job)
            if rule in ("train", "evaluate"):
                if subject not in self._failed:  # Else it is an evaluation that will never start.
                    yield self._job_of(rule, self._run.plan_of(subject).cells[subject])
            elif rule in ("environment", "fetch", "pack"):
                yield Job(rule, subject)
            elif rule:
                yield Job(rule, subject, seconds=0)

    def _jobs_of_stand_ins(self, stand_ins: Iterable[Entry]) -> Iterator[Job]:
        for entry in stand_ins:
            yield self._job_of("train", entry)
            if entry.cell.keeps_weights and entry.role != Role.TRIAL:
                yield self._job_of("evaluate", entry)

    def _job_of(self, rule: str, entry: Entry) -> Job:
        cell, share = entry.cell, 1.0
        if self._workflow.local_exec:
            cores = self._workflow.resource_settings.cores
            share = min(1.0, cores_claimed(rule, cell, cores) / cores)
        is_only_read = rule == "train" and cell.name in self._run.plan.to_read
        return Job(rule, cell.name, 0 if is_only_read else self._durations.seconds(rule, cell), share)


def _cells_to_come(plan: Plan) -> tuple[list[Entry], list[Entry]]:
    """Stand-ins for the cells that wait for a search to end, and for those that its results may or may not ask for."""
    certain = [*(stand_ins[0] for stand_ins in plan.waiting), *plan.sizing.possible_cells]
    trials = [*plan.sizing.possible_trials, *plan.layouts.possible_cells, *plan.tuning.possible_trials]
    return certain, [*trials, *plan.precision.possible_repeats]
