"""`executor: slurm`: our rules' jobs go to our own dispatcher, and all others to the plugin's executor, as it is."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Protocol

import snakemake_executor_plugin_slurm as plugin
from snakemake.exceptions import WorkflowError

from scalestudy.core.errors import StudyError
from scalestudy.core.full_disk import full_disk_behind
from scalestudy.launch.attempt import read_stored_output
from scalestudy.plan import preflight
from scalestudy.plan.state import Plan
from scalestudy.schedulers.interface import Dispatcher, Ending, PlannedJob
from scalestudy.schedulers.slurm.waiting import Hooks
from scalestudy.workflow import patches
from scalestudy.workflow.tracker import Tracker

TICK_SECONDS = 0.2
GATHERING_SECONDS = 30  # The longest that jobs wait for others to share a bundle with.
_Arrival = tuple[PlannedJob, str | None]  # With the id of the job that an earlier driver has left to do it.


class Run(Protocol):
    """What the executor needs of an `Invocation`."""

    rule_names: dict[str, str]
    tracker: Tracker

    def plan_of(self, name: str) -> Plan: ...

    def cell_of(self, wildcards: Any) -> str: ...

    def note_full_disk(self) -> None: ...


class TwoExecutors:
    """The plugin's is made for its first job. An idle one would hold up the end of the run until its next look."""

    def __init__(self, workflow: Any, logger: Any, make_ours: Callable[[Any], "CellExecutor"]) -> None:
        self._workflow = workflow
        self._logger = logger
        self._ours = make_ours(logger)
        self._stock: Any = None

    def _executor_of(self, job: Any) -> Any:
        if self._ours.takes(job):
            return self._ours
        self._stock = self._stock or plugin.Executor(self._workflow, self._logger)
        return self._stock

    def run_jobs(self, jobs: list[Any]) -> None:
        jobs_by_executor: dict[Any, list[Any]] = {}
        for job in jobs:
            jobs_by_executor.setdefault(self._executor_of(job), []).append(job)
        for executor, its_jobs in jobs_by_executor.items():
            executor.run_jobs(its_jobs)

    def handle_job_success(self, job: Any) -> None:
        if not self._ours.takes(job):
            self._stock.handle_job_success(job)

    def handle_job_error(self, job: Any) -> None:
        if not self._ours.takes(job):
            self._stock.handle_job_error(job)

    def shutdown(self) -> None:
        self._ours.shutdown()
        if self._stock:
            self._stock.shutdown()

    def cancel(self) -> None:
        try:
            with _ctrl_c_ignored():  # A second Ctrl-C must not leave our jobs behind.
                self._ours.cancel()
        finally:
            if self._stock:
                self._stock.cancel()


class CellExecutor:
    """Passes Snakemake's jobs to a dispatcher, which has a thread of its own, and passes their endings back."""

    def __init__(self, workflow: Any, logger: Any, run: Run, make_dispatcher: Callable[[Hooks], Dispatcher]) -> None:
        self._workflow = workflow
        self._logger = logger
        self._run = run
        self._make_dispatcher = make_dispatcher
        self._dispatcher: Dispatcher | None = None
        self._jobs: dict[tuple[str, str], Any] = {}  # Snakemake's own, by rule and subject.
        self._arrivals: SimpleQueue[_Arrival] = SimpleQueue()
        self._handed_over: set[Any] = set()
        self._is_ending = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def takes(self, job: Any) -> bool:
        return not job.is_group() and job.name in self._run.rule_names

    def run_jobs(self, jobs: list[Any]) -> None:
        for job in jobs:
            arrival = self._take(job)
            if not self._was_read_here(*arrival):
                self._arrivals.put(arrival)
            self._handed_over.add(job)
        if self._dispatcher is None:
            self._dispatcher = self._make_dispatcher(self._hooks())
            self._thread.start()

    def _take(self, job: Any) -> _Arrival:
        job.log_info()
        rule, name, queued_as = self._run.rule_names[job.name], self._run.cell_of(job.wildcards), None
        if rule == "adopt":
            queued = self._run.plan_of(name).queue[name]
            rule, queued_as = queued.rule, queued.id
        else:
            for output in job.output:
                Path(output).unlink(missing_ok=True)  # An old marker would vouch for a forced job that failed.
        planned = preflight.planned_job(self._run.plan_of(name), rule, name)
        self._jobs[rule, planned.subject] = job
        return planned, queued_as

    def _was_read_here(self, job: PlannedJob, queued_as: str | None) -> bool:
        """A cell whose program has run already needs no devices, so the driver reads its output, and ends the job."""
        if job.rule != "train" or queued_as:
            return False
        try:
            if not read_stored_output(self._run.plan_of(job.subject).store, job.subject):
                return False
        except StudyError as error:
            self._report(Ending(job, str(error)))
        else:
            self._report(Ending(job))
        return True

    def _hooks(self) -> Hooks:
        return Hooks(
            most_jobs=self._workflow.resource_settings.nodes,
            poll_seconds=max(1, self._workflow.remote_execution_settings.seconds_between_status_checks),
            say=self._logger.info,
            warn=self._warn,
            priority=lambda job: self._jobs[job.rule, job.subject].priority,
            freeze=lambda job: self._run.plan_of(job.cell.name).freeze_job(job.cell.name, job.rule == "train"),
        )

    def _warn(self, text: str) -> None:
        self._logger.warning(text)
        self._run.tracker.warn(text)

    def _serve(self) -> None:
        dispatcher = self._dispatcher
        assert dispatcher is not None
        gathers_until = 0.0
        try:
            while not self._is_ending.wait(TICK_SECONDS):
                if not self._arrivals.empty():
                    gathers_until = time.monotonic() + GATHERING_SECONDS
                if time.monotonic() < gathers_until and not self._expects_more():
                    gathers_until = 0.0
                while not self._arrivals.empty():
                    dispatcher.add(*self._arrivals.get())
                if patches.starts_no_more_jobs(self._workflow):
                    endings = dispatcher.advance(may_start_jobs=False) + dispatcher.leave_out_waiting_jobs()
                else:
                    endings = dispatcher.advance(may_start_jobs=time.monotonic() >= gathers_until)
                for ending in endings:
                    self._report(ending)
        except (StudyError, OSError) as error:  # The jobs that are in the queue go on, and the next run finds them.
            if full_disk := full_disk_behind(error):
                self._run.note_full_disk()
            self._workflow.scheduler.executor_error_callback(WorkflowError(f"scalestudy: {full_disk or error}"))
        except Exception as error:
            self._workflow.scheduler.executor_error_callback(error)

    def _expects_more(self) -> bool:
        """Snakemake hands jobs over a hundred at a time, and an engine's cells only once its environment is checked."""
        return any(
            self._run.rule_names[job.name] == "environment" or not (job.is_local or job in self._handed_over)
            for job in patches.ready_and_running_jobs(self._workflow)
            if self.takes(job)
        )

    def _report(self, ending: Ending) -> None:
        job, scheduler = self._jobs[ending.job.rule, ending.job.subject], self._workflow.scheduler
        if ending.failure:
            logs = [str(ending.log)] if ending.log and ending.log.exists() else []
            job.log_error(f"{ending.failure}\n", aux_logs=logs)
            self._run.tracker.explain(job, ending.failure)
        if ending.failure or ending.was_left_out:
            scheduler.error_callback(job)
        else:
            scheduler.finish_callback(job)

    def shutdown(self) -> None:
        """Return when no sbatch is under way, and none will follow."""
        self._is_ending.set()
        if self._dispatcher:
            self._thread.join()

    def cancel(self) -> None:
        self.shutdown()
        (self._dispatcher or self._make_dispatcher(self._hooks())).cancel()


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
