"""Snakemake's SLURM executor, with simpler jobs and a watch on the queue that cannot hang.

The plugin's own watch waits for good on a job that SLURM has forgotten, one that was preempted without a requeue, and,
with sacct, one that was cancelled or has no accounting. This one asks squeue alone, which every cluster has.
"""

import shlex
import signal
import threading
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import snakemake_executor_plugin_slurm as plugin
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from scalestudy.schedulers.slurm import client as slurm
from scalestudy.schedulers.slurm.queue import Follower, record_failure
from scalestudy.schedulers.slurm.requests import BY_RULE
from scalestudy.store.root import STORE_HERE


class Executor(plugin.Executor):  # type: ignore[misc]
    own_rules: ClassVar[dict[str, str]] = {}  # The workflow may have other rules, and other names for these.

    def __post_init__(self, test_mode: bool = False) -> None:
        super().__post_init__(test_mode)
        self.run_uuid = slurm.job_name()  # The plugin names its jobs by this.
        self.logger.info(f"SLURM jobs are named {self.run_uuid}")
        self._follower = Follower(self.logger.warning)

    def run_job(self, job: Any) -> None:
        for path in job.output if self.own_rules.get(job.name) in ("train", "evaluate") else ():
            Path(path).unlink(missing_ok=True)  # An old marker would vouch for a forced job that failed.
        super().run_job(job)

    def format_job_exec(self, job: Any) -> str:
        """The rule's own command. The plugin would start Snakemake in the job, which would read a config that may have
        been edited since, need the driver's scratch folder, and put the launcher inside an srun of one task."""
        if self.own_rules.get(job.name) not in BY_RULE:
            return str(super().format_job_exec(job))
        return f"cd {shlex.quote(str(Path.cwd()))} && exec env {slurm.LAUNCHER_VARIABLE}=slurm {job.shellcmd}"

    def get_account_arg(self, job: Any) -> Iterator[str]:
        """The plugin would guess an account, or refuse one on a cluster without accounting. SLURM has checked it."""
        yield _flag("-A", job.resources.get("slurm_account"))

    def get_partition_arg(self, job: Any) -> str:
        """The plugin would name the default partition, over the user's SBATCH_PARTITION."""
        return _flag("-p", job.resources.get("slurm_partition"))

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        queue = self._follower.look() if active_jobs else {}
        for info in active_jobs:
            job = (queue or {}).get(info.external_jobid)
            if queue is None or (job and self._follower.goes_on(job)):
                yield info
            elif job is None or job.state == "COMPLETED":
                self.report_job_success(info)  # Snakemake checks the outputs, which settles a forgotten job.
            else:
                logs = [str(path) for path in [info.aux["slurm_logfile"]] if path.exists()]
                self.report_job_error(info, msg=f"{record_failure(STORE_HERE, job)}. ", aux_logs=logs)

    def cancel_jobs(self, active_jobs: list[Any]) -> None:
        """By name, since Snakemake's list lacks the jobs that are just being submitted or checked."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # A second Ctrl-C must not leave the jobs behind.
        self._job_submission_executor.shutdown(cancel_futures=True)
        slurm.run("scancel", f"--name={self.run_uuid}")


def _flag(name: str, value: object) -> str:
    return f" {name} {shlex.quote(str(value))}" if value else ""


def install(own_rules: dict[str, str]) -> None:
    """Call while the Snakefile is read, which is before Snakemake makes its executor."""
    registered: Any = ExecutorPluginRegistry().get_plugin("slurm")
    registered.executor, Executor.own_rules = Executor, own_rules
    # Its first wait is 40 s, for the sake of sacct.
    registered.common_settings = replace(registered.common_settings, init_seconds_before_status_checks=0)
