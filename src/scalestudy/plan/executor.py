"""Snakemake's SLURM executor, with simpler jobs and a watch on the queue that cannot hang.

The plugin's own watch waits for good on a job that SLURM has forgotten, one that was preempted without a requeue, and,
with sacct, one that was cancelled or has no accounting. This one asks squeue alone, which every cluster has.
"""

import contextlib
import shlex
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import snakemake_executor_plugin_slurm as plugin
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from scalestudy.errors import StudyError
from scalestudy.launch import slurm
from scalestudy.plan.requests import BY_RULE
from scalestudy.store.attempts import FINISHED, StoredCell

_NOT_ITS_FAULT = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL")
_MENDS = {"TIMEOUT": "; raise `time_limit_minutes`", "OUT_OF_MEMORY": "; raise `memory_gb`"}
MOST_REQUEUES = 10


class Executor(plugin.Executor):  # type: ignore[misc]
    def __post_init__(self, test_mode: bool = False) -> None:
        super().__post_init__(test_mode)
        self.run_uuid = slurm.job_name()  # The plugin names its jobs by this.
        self.logger.info(f"SLURM jobs are named {self.run_uuid}")
        self._requeued: list[str] = []
        self._warned = 0.0

    def format_job_exec(self, job: Any) -> str:
        """The rule's own command. The plugin would start Snakemake in the job, which would read a config that may have
        been edited since, need the driver's scratch folder, and put the launcher inside an srun of one task."""
        if job.name not in BY_RULE:
            return str(super().format_job_exec(job))
        return f"cd {shlex.quote(str(Path.cwd()))} && exec env {slurm.LAUNCHER_VARIABLE}=slurm {job.shellcmd}"

    def get_account_arg(self, job: Any) -> Any:
        """Without an account the plugin would guess one from the user's past jobs. SLURM's default is safer."""
        return super().get_account_arg(job) if job.resources.get("slurm_account") else iter([""])

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        try:
            queue = {job.id: job for job in slurm.jobs()} if active_jobs else {}
        except StudyError as error:
            if time.monotonic() - self._warned > 600:
                self._warned = time.monotonic()
                self.logger.warning(f"squeue failed, and will be asked again: {error}")
            for info in active_jobs:
                yield info
            return
        for info in active_jobs:
            job = queue.get(info.external_jobid)
            if job and (not job.ended or self._requeue(job)):
                yield info
            elif job is None or job.state == "COMPLETED":
                self.report_job_success(info)  # Snakemake checks the outputs, which settles a forgotten job.
            else:
                self.report_job_error(info, msg=f"{record_failure(job)}. ", aux_logs=[str(info.aux["slurm_logfile"])])

    def _requeue(self, job: slurm.QueuedJob) -> bool:
        """Where a site's preemption cancels a job, SLURM does not requeue it."""
        if job.state in _NOT_ITS_FAULT and self._requeued.count(job.id) < MOST_REQUEUES:
            with contextlib.suppress(StudyError):
                slurm.run("scontrol", "requeue", job.id)
                self._requeued.append(job.id)
                return True
        return False

    def cancel_jobs(self, active_jobs: list[Any]) -> None:
        """By name, since Snakemake's list lacks the jobs that are just being submitted or checked."""
        self._job_submission_executor.shutdown(cancel_futures=True)
        slurm.run("scancel", f"--name={self.run_uuid}")


def record_failure(job: slurm.QueuedJob) -> str:
    """A job that SLURM ended could not say so itself. Say it in the cell's attempt, and return the reason."""
    reason = f"SLURM job {job.id} ended as {job.state}{_MENDS.get(job.state, '')}"
    if job.rule != "train":
        return reason
    stored = StoredCell(job.subject)
    own = [attempt for attempt in stored.attempts if attempt.job_id == job.id]
    if not own and stored.running:  # It gave way to another job.
        return reason
    attempt = own[-1] if own else stored.new_attempt()
    outcome = attempt.outcome
    if outcome.get("status") == "failed" and job.state == "FAILED":
        return f"{reason}: {outcome['reason']}"
    if outcome.get("status") not in FINISHED:
        attempt.record("outcome", {"output": ""} | outcome | {"status": "failed", "reason": reason})
    return reason


def install() -> None:
    """Call while the Snakefile is read, which is before Snakemake makes its executor."""
    registered: Any = ExecutorPluginRegistry().get_plugin("slurm")
    registered.executor = Executor
    # Its first wait is 40 s, for the sake of sacct.
    registered.common_settings = replace(registered.common_settings, init_seconds_before_status_checks=0)
