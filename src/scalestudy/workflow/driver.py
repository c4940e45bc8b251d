"""All that the Snakefile asks: targets, inputs and resources, and what to do at the start and after a failure."""

import gc
import inspect
import os
import re
import shlex
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient

from scalestudy.core.cell import NAME_PATTERN, Cell
from scalestudy.core.errors import StudyError
from scalestudy.core.locks import try_lock
from scalestudy.installation import PATH_VARIABLE
from scalestudy.launch.environments import Environment
from scalestudy.plan import preflight as checks
from scalestudy.plan.state import DRIVER_LOCK, Plan
from scalestudy.results import outputs
from scalestudy.schedulers.local import DRIVER_VARIABLE
from scalestudy.schedulers.slurm import client as slurm
from scalestudy.schedulers.slurm import queue
from scalestudy.schedulers.slurm.requests import BY_RULE
from scalestudy.store.root import STORE_HERE
from scalestudy.tasks.images import packed
from scalestudy.workflow import executor, hosting
from scalestudy.workflow.choices import Choices

T = TypeVar("T")
ENVIRONMENT_MARKERS = STORE_HERE.root / ".environments"
TUNING_MARKERS = STORE_HERE.root / ".tuning"
_RESOURCES = "nodes tasks cpus_per_task mem_mb runtime slurm_account slurm_partition qos constraint slurm_extra"


@contextmanager
def _shown_plainly() -> Iterator[None]:
    try:
        yield
    except StudyError as error:
        sys.exit(f"scalestudy: {error}")  # Snakemake would add a traceback to any exception.


def _signed(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """Snakemake works a function's signature out again, three times, for each job that it calls it for."""
    function.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return function


class Driver:
    cell_pattern = NAME_PATTERN

    @classmethod
    def of(cls, workflow: Any, config: dict[str, Any]) -> "Driver":
        """A workflow has one, although Snakemake reads a module's Snakefile again for each `use rule`."""
        driver: Driver = getattr(workflow, "scalestudy_driver", None) or cls(workflow, config)
        workflow.scalestudy_driver = driver
        driver._rules.update(hosting.own_rules(workflow))
        return driver

    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        self._workflow, self._rules = workflow, dict[str, str]()
        hosting.add_hooks(workflow, self._start, self._report_despite_failure)
        hosting.rerun_by_time_alone(self._rules)
        # A driver inside a job would pass that job's sizes on. The plugin would drop them too, but SLURM_CONF as well.
        if "SLURM_JOB_ID" in os.environ and not workflow.remote_exec:
            slurm.drop_job_variables()
        gc.set_threshold(100_000)  # With thousands of jobs, the usual 700 has a fifth of the time go on collecting.
        executor.install(self._rules)
        with _shown_plainly():
            self.plan = Plan(hosting.study_of(workflow, config))
            # Snakemake's own lock outlives `kill -9`. This one cannot.
            self._lock = try_lock(DRIVER_LOCK)
            # The queue first: a job that ends between the two looks is then in one of them.
            self.plan.queue = queue.active_jobs(STORE_HERE, settled=True)
            if self._lock and STORE_HERE.root.exists():  # A dry run in a new folder leaves no results/ behind.
                self._derive_markers()
            self._left = set(self.plan.jobs_left)
            self._choices = Choices(self.plan)
        self._chosen: dict[str, list[str]] = {}
        self.report_files = [str(self.plan.folder / name) for name in outputs.FILES]
        self.study_json = self.plan.study.model_dump_json(exclude_unset=True)
        self.cores = workflow.resource_settings.cores or 1
        self._most_repeats = max(experiment.repeats for experiment in self.plan.study.experiments.values())
        self.first_priority = self._most_repeats + len(self.plan.cells) + 1
        self._priorities = {name: self.first_priority - place for place, name in enumerate(self.plan.cells, start=1)}
        markers = {"train": "done", "evaluate": "evaluated"}
        adopted = [f"{name}/{markers[job.rule]}" for name, job in self.plan.queue.items() if job.rule in markers]
        self.adopted_pattern = "|".join(map(re.escape, adopted)) or "(?!)"

    def _derive_markers(self) -> None:
        """Make the markers say what the attempts say, whatever a kill, a copy or a failed rerun left."""
        _derive_cell_markers(self.plan, self.plan.cells)
        shutil.rmtree(TUNING_MARKERS, ignore_errors=True)
        for name in self.plan.datasets:
            if not packed.is_packed(STORE_HERE.packed_folder(name)):
                (STORE_HERE.packed_folder(name) / packed.DESCRIPTION).unlink(missing_ok=True)
        for environment in filter(None, {Environment.of(entry.cell) for entry in self.plan.cells.values()}):
            _set_marker(ENVIRONMENT_MARKERS / environment.name, environment.ready)
        # Time stamps cannot show that a cell has left the study, or that an older config is back. A new file can.
        self._outdated.unlink(missing_ok=True)
        if self.plan.folder.exists() and outputs.stamp_of(self.plan.folder) != self.plan.fingerprint:
            self._outdated.write_text(uuid.uuid4().hex)  # Snakemake passes over an input whose content it knows.

    @property
    def _outdated(self) -> Path:
        return self.plan.folder / ".outdated"

    @property
    def targets(self) -> list[str]:
        """Snakemake does not look behind a report that is there, so the cells are then targets too."""
        return [*self.cell_markers * (self.plan.folder / "report.html").exists(), *self.report_files]

    @property
    def cell_markers(self) -> list[str]:
        """A cell that tuning has yet to choose is behind the marker of its choice."""
        choices = [str(TUNING_MARKERS / f"{choice}.repeated") for choice in self._choices.trials]
        return self._markers(name for name in self.plan.cells if name not in self._choices.provisional) + choices

    def _markers(self, names: Iterable[str]) -> list[str]:
        cells = [self.plan.stored[name] for name in names]
        scored = [stored for stored in cells if stored.name in self.plan.scored]
        return [str(stored.done_marker) for stored in cells] + [str(stored.evaluated_marker) for stored in scored]

    @staticmethod
    def job(words: str) -> str:
        """The shell line that runs one of `cli.jobs`."""
        python = shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}")
        return f"{python} -P -m scalestudy.cli.jobs --log {{log:q}} {words}"

    def trials(self, wildcards: Any) -> list[str]:
        return [str(self.plan.stored[name].done_marker) for name in self._choices.trials[wildcards.choice]]

    def winners(self, checkpoints: Any) -> Callable[[Any], list[str]]:
        def markers(wildcards: Any) -> list[str]:
            checkpoints.tune.get(choice=wildcards.choice)  # Raises until the trials have run.
            return self._markers(self._repeats(wildcards.choice))

        return markers

    def _repeats(self, choice: str) -> list[str]:
        """Take the winner's cells into the plan, as the start of the run did with all others."""
        if choice not in self._chosen:
            with _shown_plainly():
                now, names = self._choices.repeats(choice)
                now.queue = self.plan.queue
                new = [name for name in names if name not in self.plan.cells]
                self.plan.extend(now, names)
                _derive_cell_markers(now, new)
                now.freeze(new)
                self._left |= {(rule, name) for rule, name in now.jobs_left if name in new}
            self._chosen[choice] = names
        return self._chosen[choice]

    def inputs(self, rule: str) -> Callable[[Any], list[Any]]:
        if rule == "report":
            return lambda wildcards: self.cell_markers + [str(self._outdated)] * self._outdated.exists()
        if rule == "pack":
            return lambda wildcards: [ancient(f"results/.datasets/{wildcards.dataset}.fetched")]
        # None once a cell is done: else packing a dataset again for one new cell would retrain all its old ones.
        return _signed(lambda wildcards: self._needs(wildcards.cell) if (rule, wildcards.cell) in self._left else [])

    def _needs(self, name: str) -> list[Any]:
        entry = self.plan.cells[name]
        needs = [STORE_HERE.packed_folder(entry.dataset.name) / packed.DESCRIPTION] if entry.dataset else []
        if not self.plan.own_python(entry.cell) and (environment := Environment.of(entry.cell)):
            needs.append(ENVIRONMENT_MARKERS / environment.name)
        return [ancient(str(path)) for path in needs]

    def _cell_of(self, wildcards: Any) -> str:
        """For a dataset, the first cell that uses it."""
        name = wildcards.get("cell") or self.plan.datasets.get(wildcards.dataset)
        if name not in self.plan.cells:
            raise WorkflowError(f"{wildcards[0]} is not in this study; `scalestudy status` lists its cells")
        return str(name)

    def resources(self, rule: str) -> dict[str, Any]:
        """Only SLURM reads them, and they take a third of a dry run's time."""
        if self._workflow.resource_settings.nodes is None:  # Snakemake demands `--jobs` of every remote executor.
            return {}

        @cache  # Snakemake asks for a job's resources one by one.
        def of_cell(name: str) -> dict[str, Any]:
            return self.plan.request(rule, name).resources(self.plan.study.slurm)

        def resource(key: str) -> Callable[[Any], Any]:
            return _signed(lambda wildcards: of_cell(self._cell_of(wildcards))[key])

        return {key: resource(key) for key in _RESOURCES.split()}

    def priority(self, wildcards: Any) -> int:
        """The repeats of winners come last, and are interleaved too."""
        entry = self.plan.cells.get(wildcards.cell)
        return self._priorities.get(wildcards.cell, self._most_repeats - entry.repeat if entry else 1)

    def threads(self, rule: str) -> int | Callable[[Any], int]:
        """A timed cell runs alone. Evaluations share the cores, but take turns on the GPU."""

        def of(cell: Cell) -> int:
            is_alone = cell.needs_whole_machine if rule == "train" else cell.device == "gpu"
            return self.cores if is_alone else cell.cpus_per_device

        if len(counts := {of(entry.cell) for entry in self.plan.matrix}) == 1:
            return counts.pop()
        return _signed(lambda wildcards: of(self.plan.cells[self._cell_of(wildcards)].cell))

    def _start(self) -> None:
        """Runs before the first job, and never in a dry run."""
        jobs = [
            (rule, self._cell_of(job.wildcards))
            for job in self._workflow.dag.needrun_jobs()
            if (rule := self._rules.get(job.rule.name, "")) in BY_RULE
        ]
        with _shown_plainly():
            if not self._lock:
                raise StudyError("another Snakemake is running in this folder; wait for it, or end it")
            checks.check_budget(self.plan, jobs)
            if self._workflow.local_exec:
                checks.check_machine(self.plan, jobs)
                os.environ[DRIVER_VARIABLE] = str(os.getpid())
            else:
                self._start_on_slurm(jobs)
            self.plan.freeze()
            os.environ[PATH_VARIABLE] = os.environ.get("PATH", os.defpath)

    def _start_on_slurm(self, jobs: list[tuple[str, str]]) -> None:
        if self._workflow.executor_plugin.executor is not executor.Executor:
            raise StudyError("cells run on this machine or on SLURM; use `--cores N` or `--profile slurm`")
        checks.check_cluster(self.plan, jobs)
        # A forced job has no inputs that would see to this, and compute nodes may have no internet.
        for name in {name for rule, name in jobs if rule != "pack" and (rule, name) not in self._left}:
            self.plan.job(name).install(self.plan.cells[name].cell)
        STORE_HERE.root.mkdir(exist_ok=True)
        STORE_HERE.slurm_marker.touch()

    def _report_despite_failure(self) -> None:
        """Snakemake skips the report rule when one of its inputs has failed."""
        from scalestudy.report.publish import publish

        with _shown_plainly():
            print(publish(Plan(self.plan.study, self.plan.sources), driver_running=False), file=sys.stderr)


def _derive_cell_markers(plan: Plan, names: Iterable[str]) -> None:
    to_evaluate = set(plan.to_evaluate)
    for name in names:
        stored = plan.stored[name]
        _set_marker(stored.done_marker, not stored.needs_training)
        if name in plan.scored:
            _set_marker(stored.evaluated_marker, name not in to_evaluate, after=stored.done_marker)


def _set_marker(path: Path, wanted: bool, after: Path | None = None) -> None:
    if not wanted:
        path.unlink(missing_ok=True)
    elif not path.exists() or (after and after.stat().st_mtime > path.stat().st_mtime):
        path.parent.mkdir(exist_ok=True)
        path.touch()
