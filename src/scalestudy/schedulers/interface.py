"""What the rest of the package knows of a scheduler, and the records that pass between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from scalestudy.config.schema import Study
from scalestudy.core.cell import Cell
from scalestudy.launch.job import Job
from scalestudy.schedulers.requests import Request
from scalestudy.store.root import Store


@dataclass(frozen=True)
class PlannedJob:
    """A job that a run would start, as a scheduler needs it for its checks."""

    rule: str  # train, evaluate or pack.
    cell: Cell  # For packing, a cell that uses the dataset.
    experiment: str
    request: Request
    python: str | None  # A site's own interpreter.
    awaits_tuning: bool = False  # If so, the cell only stands in for a repeat of a winner that is not yet known.


class Scheduler(Protocol):
    """The driver's side of a place where cells run. Inside a job, `choice.launcher_for` gives the other side.

    Snakemake itself starts, watches and cancels the jobs of this machine. `slurm.queue` does that for a cluster.
    """

    resource_names: tuple[str, ...]  # The Snakemake resources that its jobs declare.

    def resources(self, study: Study, request: Request) -> dict[str, Any]:
        """A request as the values of those resources."""

    def check(self, study: Study, jobs: Sequence[PlannedJob]) -> str:
        """Raise if one of the jobs can never run. Else return a line for the user, or "" if there is nothing to say."""

    def begin(self, store: Store, rule_names: Mapping[str, str], forced: Sequence[tuple[Cell, Job]]) -> None:
        """Get ready for a run's first job.

        `rule_names` has each of our rules under its name in the workflow. The `forced` cells are finished ones that run
        again. They declare no inputs, so no rule downloads their data or builds their environment.
        """
