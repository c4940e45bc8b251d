"""Every change that scalestudy makes to a running Snakemake. Each is made to one workflow, and spares a host's rules.

They rest on Snakemake's internals, so pyproject.toml pins its minor version. tests/workflow/ has a quick test for
each that fails without it.
"""

import subprocess
import sys
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Any

from snakemake.io import Mtime
from snakemake.jobs import Job

from scalestudy.core.full_disk import drop_lines_without_room, full_disk_behind
from scalestudy.store.live import FULL_DISK_EXIT


def before_building_the_graph(workflow: Any, prepare: Callable[[], None]) -> None:
    """Call `prepare` just before Snakemake works out which jobs to run. The other patches are made from there.

    While a Snakefile is read, Snakemake does not yet say whether it will run anything. By this time it does, and it has
    yet to look at any file.
    """
    build = workflow._build_dag

    def prepare_and_build() -> None:
        workflow._build_dag = build  # `--report-after-run` builds a second graph, by when our plan is out of date.
        prepare()
        build()

    workflow._build_dag = prepare_and_build


def add_hooks(workflow: Any, on_start: Callable[[], None], on_error: Callable[[], None]) -> None:
    """Run these before the workflow's own `onstart` and `onerror`. Snakemake would ignore those of a module."""

    def before(ours: Callable[[], None], theirs: Callable[[Any], None]) -> Callable[[Any], None]:
        def both(log: Any) -> None:
            ours()
            theirs(log)

        return both

    workflow._onstart = before(on_start, workflow._onstart)
    workflow._onerror = before(on_error, workflow._onerror)


def rerun_by_time_alone(workflow: Any, rule_names: Container[str]) -> None:
    """Changed code, parameters or inputs are no reason to train a cell again. A module has no profile to say that."""
    has_metadata = workflow.persistence.has_metadata
    workflow.persistence.has_metadata = lambda job: job.rule.name not in rule_names and has_metadata(job)


def force(workflow: Any, output: Path) -> None:
    """Run the job that makes this file, if it is in the graph. Unlike `--forcerun`, this adds no target."""
    workflow.dag.forcefiles.add(str(output))


def pretend(workflow: Any, absent: Sequence[Path], present: Sequence[Path]) -> None:
    """Whenever Snakemake decides which jobs must run, have it miss some files, and find others that are very old."""
    decide = workflow.dag.update_needrun

    async def decide_with_pretence(*arguments: Any, **options: Any) -> None:
        cache = workflow.iocache
        for path in absent:
            cache.exists_local[str(path)] = False
        for path in present:
            cache.exists_local[str(path)] = True
            cache.mtime[str(path)] = Mtime(local=0)
        await decide(*arguments, **options)
        # Snakemake would take a file that it believes in, and cannot open, for a write-protected one.
        for path in [*absent, *present]:
            cache.exists_local[str(path)] = path.exists()
            cache.mtime.pop(str(path), None)

    workflow.dag.update_needrun = decide_with_pretence


def sleep_while_jobs_run(workflow: Any) -> None:
    """Have the scheduler wake itself only while its limit on the rate of jobs may be holding one back.

    Snakemake sets a timer at each waking, so every job that ends adds one more waking a second for the rest of the run.
    After a hundred jobs that takes a good part of a core from the cell that is being timed.
    """
    scheduler = workflow.scheduler
    wake_after = scheduler._schedule_reevalutation

    def wake_if_limited(seconds: int) -> None:
        if scheduler.job_rate_limiter._jobs:  # Those that started within its span, when it was last asked.
            wake_after(seconds)

    scheduler._schedule_reevalutation = wake_if_limited


def follow_jobs(workflow: Any, on_change: Callable[[], None]) -> None:
    """Call `on_change` in the scheduler's thread, once it has taken in the jobs that ended, and when it starts others.

    Snakemake's log would tell neither under `--quiet`.
    """
    scheduler = workflow.scheduler
    take_in_failures, start = scheduler._error_jobs, scheduler.run

    def take_in_failures_and_tell() -> None:  # Those that succeeded come just before.
        take_in_failures()
        on_change()

    def tell_and_start(*arguments: Any, **options: Any) -> None:
        on_change()
        start(*arguments, **options)

    scheduler._error_jobs, scheduler.run = take_in_failures_and_tell, tell_and_start


def keep_outputs(workflow: Any, rule_names: Container[str]) -> None:
    """Leave these rules' outputs in place before a job, and after a failed one. The job replaces them when it is done.

    Snakemake's `update` flag would first copy them, which a full disk has no room for. A job takes no attributes of its
    own, and is made anew after a checkpoint, so this changes the class.
    """

    def spare_ours(method_name: str) -> None:
        remove = getattr(Job, method_name)

        async def remove_unless_ours(job: Any, *arguments: Any, **options: Any) -> None:
            if not (job.dag is workflow.dag and job.rule.name in rule_names):
                await remove(job, *arguments, **options)

        setattr(Job, method_name, remove_unless_ours)

    spare_ours("remove_existing_output")
    spare_ours("cleanup")


def log_quietly_on_a_full_disk(workflow: Any) -> None:
    for handler in workflow.logger_manager.logfile_handlers:
        drop_lines_without_room(handler)


def stop_at_a_full_disk(workflow: Any, rule_names: Container[str], on_stop: Callable[[], None]) -> None:
    """Start no more jobs, despite `--keep-going`, once one of ours on this machine has found the disk full.

    Where Snakemake finds that first, as it keeps its own records, it ends with a plain error too.
    """
    scheduler = workflow.scheduler
    executor = scheduler._local_executor or scheduler._executor
    schedule, when_job_ends = scheduler.schedule, getattr(executor, "_callback", None)

    def stop_if_full(job_info: Any, future: Any) -> None:
        is_ours = not job_info.job.is_group() and job_info.job.rule.name in rule_names
        if is_ours and not future.cancelled() and _exit_status(future.exception()) == FULL_DISK_EXIT:
            scheduler.keepgoing = False
            on_stop()
            executor.report_job_error(job_info)
        elif when_job_ends:
            when_job_ends(job_info, future)

    def schedule_plainly() -> Any:
        try:
            return schedule()
        except Exception as error:
            if full_disk := full_disk_behind(error, ".snakemake"):
                sys.exit(f"scalestudy: {full_disk}")
            raise

    executor._callback, scheduler.schedule = stop_if_full, schedule_plainly


def _exit_status(error: BaseException | None) -> int | None:
    """That of the shell command which made a job fail."""
    while error is not None and not isinstance(error, subprocess.CalledProcessError):
        error = error.__cause__ or error.__context__
    return error.returncode if error else None


def hand_over_all_jobs(workflow: Any, rule_names: Container[str]) -> None:
    """Have `--jobs` pass over these rules. Their executor must see all that are ready to bundle them, and it keeps
    the limit itself, in jobs of the cluster."""
    for rule in workflow.rules:
        if rule.name in rule_names:
            rule.resources["_nodes"] = 0


def ready_and_running_jobs(workflow: Any) -> list[Any]:
    """For another thread than Snakemake's own."""
    with workflow.scheduler._lock:
        return [*workflow.dag.ready_jobs, *workflow.scheduler.running]


def starts_no_more_jobs(workflow: Any) -> bool:
    """Whether Snakemake only waits for the jobs that run: after SIGTERM, or a failure without `--keep-going`."""
    scheduler = workflow.scheduler
    return bool(scheduler._user_kill or (scheduler._errors and not scheduler.keepgoing))


def replace_executor(workflow: Any, make_executor: Callable[[Any, Any], object]) -> None:
    """Have Snakemake make this executor in place of the plugin's. A plugin of our own could not be named `slurm`."""
    stock_executor = workflow.executor_plugin.executor

    class Replacement:  # Snakemake demands a class. It keeps one for each plugin, for all workflows of the process.
        def __new__(cls, running_workflow: Any, logger: Any) -> Any:
            if running_workflow is workflow:
                return make_executor(running_workflow, logger)
            return stock_executor(running_workflow, logger)

    workflow.executor_plugin.executor = Replacement
