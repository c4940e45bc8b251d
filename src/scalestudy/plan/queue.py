"""The SLURM jobs that earlier drivers in this folder have left at work."""

import logging
import shutil
import time

from scalestudy.errors import StudyError
from scalestudy.launch import slurm
from scalestudy.store.attempts import RESULTS, StoredCell

log = logging.getLogger(__name__)

USES_SLURM = RESULTS / ".uses-slurm"  # Without it a local study never asks SLURM anything.
ENDING_SECONDS = 30


def active_jobs(settled: bool = False) -> dict[str, slurm.QueuedJob]:
    """By cell or dataset. A job that is ending may yet be requeued; `settled` waits a little to see."""
    if not (USES_SLURM.exists() and shutil.which("squeue")):
        return {}
    deadline = time.monotonic() + ENDING_SECONDS * settled
    while True:
        try:
            jobs = [job for job in slurm.jobs() if not job.ended]
        except StudyError as error:
            raise StudyError(
                f"cannot tell whether SLURM jobs of this folder are still at work ({error}); try again, or delete "
                f"{USES_SLURM} if you know that none is"
            ) from error
        ending = [job for job in jobs if job.state == "COMPLETING"]
        if not ending or time.monotonic() >= deadline:
            return {job.subject: job for job in reversed(jobs) if job not in ending}
        time.sleep(1)


def adopt(name: str, marker: str) -> None:
    """Wait for the cell's job, in place of submitting a second one."""
    start = time.monotonic()
    if job := active_jobs().get(name):
        log.info("%s: %s from an earlier run; waiting for it", name, job)
    while name in active_jobs(settled=True):
        time.sleep(min(30, 1 + (time.monotonic() - start) / 20))
    stored = StoredCell(name)
    if stored.needs_training if marker == "done" else stored.needs_evaluation:
        cause = f": {stored.failure}" if stored.failure else ""
        raise StudyError(f"the job that an earlier run submitted for {name} failed{cause}; run again to retry it")
    (stored.folder / marker).touch()
