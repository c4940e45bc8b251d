"""One invocation of Snakemake: its lock, its plans, and all that it writes before the first job and after a failure."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from snakemake.exceptions import WorkflowError

from scalestudy.core.errors import FullDisk, StudyError
from scalestudy.core.full_disk import full_disk_behind
from scalestudy.core.locks import try_lock
from scalestudy.installation import PATH_VARIABLE
from scalestudy.plan import preflight
from scalestudy.plan.config_files import freeze_study, name_clash
from scalestudy.plan.state import Plan
from scalestudy.results import outputs
from scalestudy.schedulers.interface import Scheduler
from scalestudy.schedulers.local.scheduler import LocalScheduler
from scalestudy.schedulers.requests import SUBMITTED_RULES
from scalestudy.schedulers.slurm.allocation import AllocationScheduler
from scalestudy.schedulers.slurm.queue import active_jobs
from scalestudy.schedulers.slurm.scheduler import SlurmScheduler
from scalestudy.store.root import Store
from scalestudy.workflow import host, markers, patches, progress
from scalestudy.workflow.executor import CellExecutor, TwoExecutors
from scalestudy.workflow.rounds import Rounds, Sequel
from scalestudy.workflow.tracker import Tracker


@contextmanager
def shown_plainly() -> Iterator[None]:
    try:
        yield
    except (StudyError, OSError) as error:  # Snakemake would add a traceback to any exception.
        sys.exit(f"scalestudy: {full_disk_behind(error) or error}")


class Invocation:
    def __init__(self, workflow: Any, config: dict[str, Any], store: Store) -> None:
        """Reads the study and the store, and changes neither."""
        self._workflow = workflow
        self.rule_names = host.imported_rules(workflow)
        self._lock = None
        self._has_met_full_disk = False
        patches.log_quietly_on_a_full_disk(workflow)
        queue = {}
        with shown_plainly():
            study, config_files = host.study_of(workflow, config)
            # Snakemake reads the Snakefile again inside each job of a host workflow's rules. That is no driver.
            if workflow.is_main_process:
                self._lock = try_lock(store.driver_lock)  # Snakemake's own lock outlives `kill -9`. This one cannot.
                if self._lock:  # Whoever watches would take an earlier run's progress for this one's.
                    progress.withdraw(store)
                # The queue comes before the cells: a job that ends between the two looks is then in one of them.
                queue = active_jobs(store, self.rule_names, for_driver=True)
            self.plan = self.latest_plan = Plan(study, store=store, queue=queue, config_files=config_files)
            self.rounds = Rounds(self.plan)
            self.jobs_left = set(self.plan.jobs_left)
        self._plan_of_cell = dict.fromkeys(self.plan.cells, self.plan)
        self.scored = set(self.plan.scored)
        self._sequels: dict[str, Sequel] = {}
        self.tracker = Tracker(workflow, self)
        if workflow.is_main_process:
            patches.before_building_the_graph(workflow, self._prepare)

    def plan_of(self, name: str) -> Plan:
        """The run's first plan; or, for a cell that results have added since, its latest."""
        if name not in self._plan_of_cell:
            raise WorkflowError(f"{name} is not in this study; `scalestudy status` lists its cells")
        return self._plan_of_cell[name]

    def cell_of(self, wildcards: Any) -> str:
        """The cell of a job. A job that packs a dataset goes by the first cell that uses it."""
        if cell := wildcards.get("cell"):
            return str(cell)
        if target := wildcards.get("target"):  # A cell's marker, which an adopted job makes.
            return str(target).partition("/")[0]
        return self.plan.datasets.get(wildcards.dataset, str(wildcards.dataset))

    def work_of(self, job: Any) -> tuple[str, str]:
        """Our rule that a job does the work of, and its subject. Both are empty for a host workflow's job."""
        if job.is_group() or job.rule.name not in self.rule_names:
            return "", ""
        rule = self.rule_names[job.rule.name]
        if rule == "adopt":
            name = self.cell_of(job.wildcards)
            return self.plan.queue[name].rule, name
        return rule, next(iter(job.wildcards), self.plan.study.name)

    def sequel(self, round_name: str) -> Sequel:
        """Once a round has run, take in the cells that follow from it, as the start of the run did all others."""
        if round_name not in self._sequels:
            with shown_plainly():
                later_plan, sequel = self.rounds.after(round_name)
                new_cells = {name for name in sequel.cells if name not in self._plan_of_cell}
                if self._lock:  # Picks are kept even if they bring no cell, so that no later plan fits again.
                    later_plan.layouts.notes.write()
                if self._lock and new_cells:
                    markers.of_cells(later_plan, new_cells).write()
                    later_plan.freeze(new_cells)
                self.latest_plan = later_plan
                self.scored |= later_plan.scored.intersection(sequel.cells)
                # The plans between the first and the latest are let go. Each holds the results of every cell.
                self._plan_of_cell |= {name: later_plan for name in later_plan.cells if name not in self.plan.cells}
                self.jobs_left |= {(rule, name) for rule, name in later_plan.jobs_left if name in new_cells}
            self._sequels[round_name] = sequel
        return self._sequels[round_name]

    def _prepare(self) -> None:
        """Have Snakemake see what the attempts say. Only a run that executes jobs corrects the markers on disk."""
        workflow, plan = self._workflow, self.plan
        executes = workflow.executor_plugin is not None and not workflow.dryrun  # --dag and the like have no executor.
        if self._lock and not executes:
            self._lock.close()
            self._lock = None
        with shown_plainly():
            corrections = markers.of_study(plan)
            # Time stamps cannot show that a cell has left the study, or that an older config is back.
            is_report_outdated = plan.folder.exists() and not outputs.is_current(plan.folder, plan.fingerprint)
            if warning := name_clash(plan):
                self._warn(warning)
        patches.rerun_by_time_alone(workflow, self.rule_names)
        corrects_a_cell = any(marker.parent.name in plan.cells for marker in corrections.stale + corrections.to_restore)
        if is_report_outdated or corrects_a_cell:
            patches.force(workflow, plan.folder / "report.html")
        if executes:
            with shown_plainly():
                scheduler = self._choose_scheduler()
            patches.add_hooks(workflow, partial(self._start, scheduler), self._report_despite_failure)
        if self._lock:
            with shown_plainly():
                corrections.write()
                freeze_study(plan)
            self.tracker.post()
        else:
            patches.pretend(workflow, absent=corrections.stale, present=corrections.to_restore)

    def _choose_scheduler(self) -> Scheduler:
        """For SLURM, this also puts our executor in the place of the plugin's."""
        workflow, study, store = self._workflow, self.plan.study, self.plan.store
        if workflow.local_exec:
            return LocalScheduler(study)
        if workflow.executor_plugin.name != "slurm":
            raise StudyError("cells run on this machine or on SLURM; use `--cores N` or `--profile slurm`")
        if workflow.remote_execution_settings.immediate_submit:
            raise StudyError("--immediate-submit is not supported, since the driver must follow its jobs")
        if overridden := self.rule_names.keys() & workflow.resource_settings._parsed_overwrite_resources.keys():
            raise StudyError(
                f"set-resources does not reach the rule {min(overridden)}; use slurm/site.yaml, and an experiment's "
                "`time_limit_minutes` and `memory_gb`"
            )
        if not (workflow.executor_settings.requeue or "requeue" in study.slurm.model_fields_set):
            # A profile without `slurm-requeue` says so for the plugin's jobs, and so for ours.
            study = study.model_copy(update={"slurm": study.slurm.model_copy(update={"requeue": False})})
        is_in_allocation = "allocation" in workflow.global_resources
        scheduler = AllocationScheduler(study, store) if is_in_allocation else SlurmScheduler(study, store)

        def our_executor(logger: Any) -> CellExecutor:
            return CellExecutor(workflow, logger, self, scheduler.dispatcher)

        patches.hand_over_all_jobs(workflow, self.rule_names)
        patches.replace_executor(workflow, partial(TwoExecutors, make_ours=our_executor))
        return scheduler

    def _start(self, scheduler: Scheduler) -> None:
        """Check and freeze the jobs. This runs before the first of them, and never in a dry run."""
        workflow, plan = self._workflow, self.plan
        patches.sleep_while_jobs_run(workflow)
        patches.keep_outputs(workflow, [name for name, rule in self.rule_names.items() if rule == "report"])
        patches.stop_at_a_full_disk(workflow, self.rule_names, self.note_full_disk)
        jobs = []
        for job in sorted(workflow.dag.needrun_jobs(), key=lambda job: job.priority, reverse=True):
            rule = self.rule_names.get(job.rule.name, "")
            if rule in (*SUBMITTED_RULES, "adopt"):
                name = self.cell_of(job.wildcards)
                self.plan_of(name)  # Refuses a target that is not in the study.
                if rule != "adopt":
                    jobs.append((rule, name))
        forced = {name for rule, name in jobs if rule != "pack" and (rule, name) not in self.jobs_left}
        with shown_plainly():
            if not self._lock:
                raise StudyError("another Snakemake is running in this folder; wait for it, or end it")
            planned_jobs = preflight.planned_jobs(plan, jobs)
            preflight.check_budget(plan.study, planned_jobs, scheduler.billed)
            if verdict := scheduler.check(planned_jobs):
                self._warn(verdict)
            scheduler.begin(planned_jobs, self.rule_names, [(plan.cells[name].cell, plan.job(name)) for name in forced])
            plan.freeze(forced={name for rule, name in jobs if rule == "train"})
        os.environ[PATH_VARIABLE] = os.environ.get("PATH", os.defpath)
        self.tracker.begin()

    def _warn(self, text: str) -> None:
        print(text, file=sys.stderr)
        if self._lock:
            self.tracker.warn(text)

    def note_full_disk(self) -> None:
        self._has_met_full_disk = True

    def _report_despite_failure(self) -> None:
        """Snakemake skips the report rule when one of its inputs has failed."""
        from scalestudy.report.publish import publish

        with shown_plainly():
            try:
                print(publish(self.plan.refreshed(), driver_running=False), file=sys.stderr)
            except FullDisk:
                if not self._has_met_full_disk:  # Else a job has said so.
                    raise
