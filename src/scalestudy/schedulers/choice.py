"""Which scheduler this process runs under."""

from scalestudy.core.cell import Cell
from scalestudy.launch.job import Job
from scalestudy.launch.processes import Launcher
from scalestudy.schedulers.local import LocalLauncher
from scalestudy.schedulers.slurm.client import own_job_id
from scalestudy.schedulers.slurm.srun import SlurmLauncher
from scalestudy.store.attempts import StoredCell


def launcher_for(stored: StoredCell, cell: Cell, job: Job) -> Launcher:
    """SLURM's inside a job that the driver submitted, and else this machine's."""
    if job_id := own_job_id():
        return SlurmLauncher(stored, cell, job, job_id)
    return LocalLauncher(cell, job)
