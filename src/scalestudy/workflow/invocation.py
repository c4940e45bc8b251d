"""One invocation of Snakemake: its lock, its plans, and all that it writes before the first job and after a failure."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from snakemake.exceptions import WorkflowError

from scalestudy.core.errors import StudyError
from scalestudy.core.locks import try_lock
from scalestudy.installation import PATH_VARIABLE
from scalestudy.plan import preflight
from scalestudy.plan.config_files import freeze_study, name_clash
from scalestudy.plan.state import Plan
from scalestudy.results import outputs
from scalestudy.schedulers.choice import scheduler_named
from scalestudy.schedulers.requests import SUBMITTED_RULES
from scalestudy.schedulers.slurm.queue import active_jobs
from scalestudy.store.root import Store
from scalestudy.workflow import host, markers, patches
from scalestudy.workflow.choices import Choices
from scalestudy.workflow.executor import Dispatcher


@contextmanager
def shown_plainly() -> Iterator[None]:
    try:
        yield
    except StudyError as error:
        sys.exit(f"scalestudy: {error}")  # Snakemake would add a traceback to any exception.


class Invocation:
    def __init__(self, workflow: Any, config: dict[str, Any], store: Store) -> None:
        """Reads the study and the store, and writes to neither."""
        self._workflow = workflow
        self.rule_names = host.imported_rules(workflow)
        self._lock = None
        queue = {}
        with shown_plainly():
            study, config_files = host.study_of(workflow, config)
            # Snakemake reads the Snakefile again inside each job of a host workflow's rules. That is no driver.
            if workflow.is_main_process:
                self._lock = try_lock(store.driver_lock)  # Snakemake's own lock outlives `kill -9`. This one cannot.
                # The queue comes before the cells: a job that ends between the two looks is then in one of them.
                queue = active_jobs(store, self.rule_names, wait_for_ending_jobs=True)
            self.plan = Plan(study, store=store, queue=queue, config_files=config_files)
            self.choices = Choices(self.plan)
            self.jobs_left = set(self.plan.jobs_left)
        self._plan_of_cell = dict.fromkeys(self.plan.cells, self.plan)
        self.scored = set(self.plan.scored)
        self._winners: dict[str, list[str]] = {}
        if workflow.is_main_process:
            patches.before_building_the_graph(workflow, self._prepare)

    def plan_of(self, name: str) -> Plan:
        """The first plan that had the cell. For a winner's repeat, that is one from the middle of the run."""
        if name not in self._plan_of_cell:
            raise WorkflowError(f"{name} is not in this study; `scalestudy status` lists its cells")
        return self._plan_of_cell[name]

    def cell_of(self, wildcards: Any) -> str:
        """The cell of a job. A job that packs a dataset goes by the first cell that uses it."""
        if cell := wildcards.get("cell"):
            return str(cell)
        return self.plan.datasets.get(wildcards.dataset, str(wildcards.dataset))

    def winners(self, choice: str) -> list[str]:
        """Once the choice's trials have run, take their winner's cells in, as the start of the run did all others."""
        if choice not in self._winners:
            with shown_plainly():
                later_plan, names = self.choices.settle(choice)
                new_cells = [name for name in names if name not in self._plan_of_cell]
                if self._lock:
                    markers.of_cells(later_plan, new_cells).write()
                    later_plan.freeze(new_cells)
                self.scored |= later_plan.scored.intersection(names)
                self._plan_of_cell |= dict.fromkeys(new_cells, later_plan)
                self.jobs_left |= {(rule, name) for rule, name in later_plan.jobs_left if name in new_cells}
            self._winners[choice] = names
        return self._winners[choice]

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
            is_report_outdated = plan.folder.exists() and outputs.stamp_of(plan.folder) != plan.fingerprint
            if warning := name_clash(plan):
                print(warning, file=sys.stderr)
        patches.rerun_by_time_alone(workflow, self.rule_names)
        corrects_a_cell = any(marker.parent.name in plan.cells for marker in corrections.stale + corrections.to_restore)
        if is_report_outdated or corrects_a_cell:
            patches.force(workflow, plan.folder / "report.html")
        if executes:
            patches.add_hooks(workflow, self._start, self._report_despite_failure)
            if workflow.executor_plugin.name == "slurm":
                patches.replace_executor(workflow, partial(Dispatcher, store=plan.store, rule_names=self.rule_names))
        if self._lock:
            corrections.write()
            freeze_study(plan)
        else:
            patches.pretend(workflow, absent=corrections.stale, present=corrections.to_restore)

    def _start(self) -> None:
        """Check and freeze the jobs. This runs before the first of them, and never in a dry run."""
        workflow, plan = self._workflow, self.plan
        jobs = []
        for job in workflow.dag.needrun_jobs():
            rule = self.rule_names.get(job.rule.name, "")
            if rule in SUBMITTED_RULES:
                name = self.cell_of(job.wildcards)
                self.plan_of(name)  # Refuses a target that is not in the study.
                jobs.append((rule, name))
        forced = {name for rule, name in jobs if rule != "pack" and (rule, name) not in self.jobs_left}
        with shown_plainly():
            if not self._lock:
                raise StudyError("another Snakemake is running in this folder; wait for it, or end it")
            planned_jobs = preflight.planned_jobs(plan, jobs)
            preflight.check_budget(plan.study, planned_jobs)
            scheduler = scheduler_named("local" if workflow.local_exec else workflow.executor_plugin.name)
            scheduler.check(plan.study, planned_jobs)
            scheduler.begin(plan.store, self.rule_names, [(plan.cells[name].cell, plan.job(name)) for name in forced])
            plan.freeze()
        os.environ[PATH_VARIABLE] = os.environ.get("PATH", os.defpath)

    def _report_despite_failure(self) -> None:
        """Snakemake skips the report rule when one of its inputs has failed."""
        from scalestudy.report.publish import publish

        with shown_plainly():
            print(publish(self.plan.refreshed(), driver_running=False), file=sys.stderr)
