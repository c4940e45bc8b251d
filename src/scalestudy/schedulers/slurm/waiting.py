"""The jobs that Snakemake has handed over and that no job of the cluster has yet, and what each ending adds to them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from scalestudy.core.cell import Cell
from scalestudy.core.errors import FullDisk
from scalestudy.core.full_disk import check_room
from scalestudy.core.host_lists import host_list
from scalestudy.schedulers.interface import Ending, PlannedJob
from scalestudy.schedulers.slurm.fates import EndedJob, Kind, settled_fate
from scalestudy.store.root import Store

MOST_DISTURBANCES = 10  # Of a cell in one run, beside its continuations. It may itself be what brings nodes down.


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """What a dispatcher needs of the run."""

    most_jobs: int  # In the queue at once.
    poll_seconds: float
    say: Callable[[str], object]
    warn: Callable[[str], object]
    priority: Callable[[PlannedJob], int]
    freeze: Callable[[PlannedJob], None]  # Writes what the job reads, where an earlier driver's job had it until now.


class Waiting:
    def __init__(self, store: Store, hooks: Hooks) -> None:
        self._store = store
        self._hooks = hooks
        self._jobs: dict[tuple[str, str], PlannedJob] = {}
        self._interruptions: Counter[str] = Counter()
        self._failing_engines: set[tuple[str, ...]] = set()

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def put(self, job: PlannedJob) -> None:
        self._jobs[job.rule, job.subject] = job

    def get(self, rule: str, subject: str) -> PlannedJob | None:
        return self._jobs.get((rule, subject))

    def remove(self, job: PlannedJob) -> None:
        del self._jobs[job.rule, job.subject]

    def in_order(self) -> list[PlannedJob]:
        return sorted(self._jobs.values(), key=self._hooks.priority, reverse=True)

    def leave_out(self, jobs: list[PlannedJob]) -> list[Ending]:
        for job in jobs:
            self.remove(job)
        return [Ending(job, was_left_out=True) for job in jobs]

    def leave_out_doomed_jobs(self) -> list[Ending]:
        """Those that would fail for the reason that a cell of their engine has."""
        training = (job for job in self._jobs.values() if job.rule == "train")
        return self.leave_out([job for job in training if _engine_of(job.cell) in self._failing_engines])

    def settle(self, ended: EndedJob, job: PlannedJob) -> list[Ending]:
        """Return the job's ending; or nothing, if it now waits for another job of the cluster.

        Raise if the disk is full. That ends the run, and a job that met it may have had no room to say so.
        """
        if ended.state != "COMPLETED":
            check_room(self._store.root)
        may_go_on = self._interruptions[job.subject] < job.request.requeues + MOST_DISTURBANCES
        fate = settled_fate(self._store, ended, job.subject, job.after_attempt, may_go_on)
        if fate.kind is Kind.FINISHED:
            return [Ending(job)]
        if full_disk := FullDisk.as_said(fate.reason):
            raise full_disk
        if fate.kind is Kind.FAILED_BY_THE_SITE and _engine_of(job.cell) not in self._failing_engines:
            self._failing_engines.add(_engine_of(job.cell))
            place = f" on {host_list(job.cell.hosts)}" if job.cell.hosts else ""
            self._hooks.warn(
                f"No more {job.cell.engine} cells are started{place}, since all would fail as {job.subject} did: "
                f"{fate.reason}\nJobs that are in the queue stay there; Ctrl-C cancels them."
            )
        if fate.kind in (Kind.FAILED, Kind.FAILED_BY_THE_SITE, Kind.CUT_OFF):
            return [Ending(job, fate.reason, self._store.slurm_log(ended.id))]
        if fate.kind is Kind.INTERRUPTED:
            self._interruptions[job.subject] += 1
        why = f"job {ended.id} did not reach it" if fate.kind is Kind.NOT_REACHED else fate.reason
        self._hooks.say(f"{job.subject} waits for another job: {why}")
        self.put(job)
        return []


def _engine_of(cell: Cell) -> tuple[str, ...]:
    """A command's program and variables decide which framework it runs. A listed node's fault may be its own."""
    return cell.engine, cell.engine_version, cell.device, *cell.command[:1], *cell.env, *cell.hosts
