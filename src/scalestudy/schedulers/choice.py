"""The one place that chooses between this machine and SLURM.

A cell's job imports this module, so the driver's side, which needs the config's schema, is imported only on demand.
"""

import os
from typing import TYPE_CHECKING

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.launch.job import Job
from scalestudy.launch.processes import Launcher
from scalestudy.schedulers.local.launcher import LocalLauncher
from scalestudy.schedulers.slurm import client
from scalestudy.schedulers.slurm.srun import SlurmLauncher
from scalestudy.store.attempts import StoredCell
from scalestudy.store.root import STORE_HERE

if TYPE_CHECKING:
    from scalestudy.schedulers.interface import Scheduler


def scheduler_named(name: str) -> "Scheduler":
    """The names are those of Snakemake's executors."""
    from scalestudy.schedulers.local.scheduler import LocalScheduler
    from scalestudy.schedulers.slurm.scheduler import SlurmScheduler

    schedulers: dict[str, Scheduler] = {"local": LocalScheduler(), "slurm": SlurmScheduler()}
    if name not in schedulers:
        raise StudyError("cells run on this machine or on SLURM; use `--cores N` or `--profile slurm`")
    return schedulers[name]


def scheduler_to_check_against(profile: str | None) -> "Scheduler | None":
    """Without a profile that is SLURM if it answers, and else this machine. None if SLURM is asked for and away."""
    if profile != "local" and client.is_reachable():
        return scheduler_named("slurm")
    if profile == "slurm":
        return None
    return scheduler_named("local")


def launcher_for(stored: StoredCell, cell: Cell, job: Job) -> Launcher:
    """SLURM's launcher inside a job that the driver submitted, and else this machine's."""
    if job_id := client.submitted_job_id():
        return SlurmLauncher(STORE_HERE, stored, cell, job, job_id)
    if "SLURM_JOB_ID" in os.environ:  # A local run inside an allocation. Its workers are no tasks of that job.
        client.drop_job_variables()
    return LocalLauncher(cell, job)
