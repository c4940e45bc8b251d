"""`executor: slurm`: our rules' jobs go to a changed SLURM executor, and all others to the plugin's own, as it is."""

import os
import signal
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from shlex import quote
from typing import Any

import snakemake_executor_plugin_slurm as plugin

from scalestudy.schedulers.slurm import client, queue
from scalestudy.schedulers.slurm.scheduler import job_script
from scalestudy.store.root import Store


class Dispatcher:
    """Hands each job to one of two executors, which have their own job names and their own watch on the queue.

    Each is made for its first job. An idle one would hold up the end of the run until its next look at the queue.
    """

    def __init__(self, workflow: Any, logger: Any, store: Store, rule_names: Mapping[str, str]) -> None:
        self._workflow = workflow
        self._logger = logger
        self._store = store
        self._rule_names = rule_names
        self._ours: CellExecutor | None = None
        self._stock: Any = None
        # A driver inside a job would pass that job's sizes on. The plugin would drop them too, but SLURM_CONF as well.
        if "SLURM_JOB_ID" in os.environ:
            client.drop_job_variables()

    def _executor_of(self, job: Any) -> Any:
        if job.is_group() or job.name not in self._rule_names:
            self._stock = self._stock or plugin.Executor(self._workflow, self._logger)
            return self._stock
        self._ours = self._ours or CellExecutor(self._workflow, self._logger, self._store, self._rule_names)
        return self._ours

    def run_jobs(self, jobs: list[Any]) -> None:
        jobs_by_executor: dict[Any, list[Any]] = {}
        for job in jobs:
            jobs_by_executor.setdefault(self._executor_of(job), []).append(job)
        for executor, its_jobs in jobs_by_executor.items():
            executor.run_jobs(its_jobs)

    def handle_job_success(self, job: Any) -> None:
        self._executor_of(job).handle_job_success(job)

    def handle_job_error(self, job: Any) -> None:
        self._executor_of(job).handle_job_error(job)

    def shutdown(self) -> None:
        for executor in (self._ours, self._stock):
            if executor:
                executor.shutdown()

    def cancel(self) -> None:
        try:
            with _ctrl_c_ignored():  # A second Ctrl-C must not leave our jobs behind.
                if self._ours:
                    self._ours.stop_submitting()
                queue.cancel_all(self._store)
        finally:
            if self._stock:
                self._stock.cancel()
        if self._ours:
            self._ours.shutdown()


class CellExecutor(plugin.Executor):  # type: ignore[misc]
    """The plugin's executor, with simpler jobs and a watch on the queue that cannot hang.

    The plugin's own watch waits for good on a job that SLURM has forgotten, one that was preempted without a requeue,
    and, with sacct, one that was cancelled or has no accounting. This one asks squeue alone, which every cluster has.
    """

    def __init__(self, workflow: Any, logger: Any, store: Store, rule_names: Mapping[str, str]) -> None:
        self._store = store
        self._rule_names = rule_names
        self._follower = queue.Follower(store, logger.warning)
        super().__init__(workflow, logger)
        self.run_uuid = queue.job_name(store)  # The plugin names its jobs by this.
        self.array_jobs: set[str] = set()  # The tasks of an array get their commands from a Snakemake inside the job.
        logger.info(f"SLURM jobs are named {self.run_uuid}")

    def run_job(self, job: Any) -> None:
        if self._rule_names[job.name] in ("train", "evaluate"):
            for marker in job.output:
                Path(marker).unlink(missing_ok=True)  # An old marker would vouch for a forced job that failed.
        super().run_job(job)

    def format_job_exec(self, job: Any) -> str:
        """The rule's own command. The plugin would start Snakemake in the job, which would read a config that may have
        been edited since, need the driver's scratch folder, and put the launcher inside an srun of one task."""
        return job_script(self._store, job.shellcmd)

    def get_account_arg(self, job: Any) -> Iterator[str]:
        """The plugin would guess an account, or refuse one on a cluster without accounting. SLURM has checked it."""
        yield _flag("-A", job.resources.get("slurm_account"))

    def get_partition_arg(self, job: Any) -> str:
        """The plugin would name the default partition, over the user's SBATCH_PARTITION."""
        return _flag("-p", job.resources.get("slurm_partition"))

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        """Yield the jobs that go on, and report the end of the others."""
        if not active_jobs:
            return
        queued_jobs = self._follower.look()
        for submitted in active_jobs:
            if queued_jobs is None:  # SLURM gave no answer.
                yield submitted
                continue
            queued = queued_jobs.get(submitted.external_jobid)
            if queued and self._follower.goes_on(queued):
                yield submitted
            elif queued is None or queued.state == "COMPLETED":
                self.report_job_success(submitted)  # Snakemake checks the outputs, which settles a forgotten job.
            else:
                log = submitted.aux["slurm_logfile"]
                reason = queue.record_failure(self._store, queued)
                self.report_job_error(submitted, msg=f"{reason}. ", aux_logs=[str(log)] if log.exists() else [])

    def stop_submitting(self) -> None:
        """Return when no sbatch is under way, and none will follow."""
        self._job_submission_executor.shutdown(cancel_futures=True)


@contextmanager
def _ctrl_c_ignored() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # No other thread gets signals, or may set them.
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _flag(name: str, value: object) -> str:
    return f" {name} {quote(str(value))}" if value else ""
