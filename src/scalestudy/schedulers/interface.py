"""What the rest of the package knows of a scheduler, and the records that pass between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from scalestudy.core.cell import Cell
from scalestudy.launch.job import Job
from scalestudy.schedulers.requests import Request


@dataclass(frozen=True)
class PlannedJob:
    """One of Snakemake's jobs that a run would start. On SLURM several of them may share a job of the cluster."""

    rule: str  # train, evaluate or pack.
    cell: Cell  # For packing, a cell that uses the dataset.
    experiment: str
    request: Request
    python: str | None  # A site's own interpreter.
    awaits_tuning: bool = False  # If so, the cell only stands in for a repeat of a winner that is not yet known.
    repeat: int = 0
    dataset: str = ""  # The name of the cell's packed data.
    after_attempt: int = 0  # The cell's result when the job was planned. A later result means that its work is done.

    @property
    def subject(self) -> str:
        """The name of what it works on: a cell or a dataset."""
        return self.dataset if self.rule == "pack" else self.cell.name


@dataclass(frozen=True)
class Ending:
    job: PlannedJob
    failure: str = ""
    log: Path | None = None
    was_left_out: bool = False  # If so it never started, for a reason that the user has been told once for all.


class Dispatcher(Protocol):
    """Takes the jobs that Snakemake would give to a cluster, and sees them to their ends. One thread calls it."""

    def add(self, job: PlannedJob, queued_as: str | None) -> None:
        """`queued_as` is the id of a job of the cluster that an earlier driver has left to do this work."""

    def advance(self, may_start_jobs: bool) -> list[Ending]:
        """Do what is due, and return the jobs that have ended. It is called several times a second."""

    def leave_out_waiting_jobs(self) -> list[Ending]:
        """Give up the jobs that have not been started."""

    def cancel(self) -> None:
        """End the jobs that have been started."""


class Scheduler(Protocol):
    """The driver's side of a place where cells run. Inside a job, `choice.launcher_for` gives the other side.

    Snakemake itself starts, watches and cancels the jobs of this machine. A `Dispatcher` does that on a cluster.
    """

    def billed(self, request: Request) -> Request:
        """The request, with all the devices that it would keep from others here."""

    def bundle_minutes(self, jobs: Sequence[PlannedJob]) -> int:
        """The time limit of a job that several of these share."""

    def check(self, jobs: Sequence[PlannedJob]) -> str:
        """Raise if one of the jobs can never run. Else return a line for the user, or "" if there is nothing to say."""

    def begin(
        self, jobs: Sequence[PlannedJob], rule_names: Mapping[str, str], forced: Sequence[tuple[Cell, Job]]
    ) -> None:
        """Get ready for a run's first job.

        `rule_names` has each of our rules under its name in the workflow. The `forced` cells are finished ones that run
        again. They declare no inputs, so no rule downloads their data or builds their environment.
        """
