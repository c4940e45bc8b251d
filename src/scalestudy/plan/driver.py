"""All that the Snakefile asks: targets, inputs and priorities, and what to do at the start and after a failure."""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient
from snakemake.settings.enums import RerunTrigger

from scalestudy.cell import NAME_PATTERN
from scalestudy.data import packed
from scalestudy.errors import StudyError
from scalestudy.launch.environments import Environment
from scalestudy.launch.run import DRIVER_VARIABLE
from scalestudy.locks import try_lock
from scalestudy.plan.state import DRIVER_LOCK, Plan
from scalestudy.store import outputs
from scalestudy.store.attempts import RESULTS
from scalestudy.study.load import load_study

ENVIRONMENT_MARKERS = RESULTS / ".environments"


@contextmanager
def _shown_plainly() -> Iterator[None]:
    try:
        yield
    except StudyError as error:
        raise WorkflowError(str(error)) from None


class Driver:
    cell_pattern = NAME_PATTERN
    packed_files = packed.FILES
    python = sys.executable

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        with _shown_plainly():
            # Read here, not through `configfile:`, which would merge the default study into the user's.
            self.plan = Plan(load_study(workflow.overwrite_configfiles or (), workflow.config_settings.config))
            # Snakemake's own lock outlives `kill -9`. This one cannot.
            self._lock = try_lock(DRIVER_LOCK)
            self._jobs = {name: self.plan.job(name) for name in self.plan.cells}
            if self._lock and RESULTS.exists():  # A dry run in a new folder leaves no results/ behind.
                self._derive_markers()
        self.report_folder = self.plan.folder.as_posix()
        self.study_json = self.plan.study.model_dump_json(exclude_unset=True)
        self._left = {*self.plan.to_train, *self.plan.to_evaluate}
        self._priorities = {name: len(self.plan.cells) - place for place, name in enumerate(self.plan.cells)}
        self.first_priority = len(self.plan.cells) + 1

    def _derive_markers(self) -> None:
        """Make the markers say what the attempts say, whatever a kill, a copy or a failed rerun left."""
        to_evaluate = set(self.plan.to_evaluate)
        for name, stored in self.plan.stored.items():
            _set_marker(stored.done_marker, not stored.needs_training)
            if self.plan.cells[name].cell.measure == "convergence":
                _set_marker(stored.evaluated_marker, name not in to_evaluate, after=stored.done_marker)
        for environment in {Environment.of(entry.cell) for entry in self.plan.cells.values()}:
            _set_marker(ENVIRONMENT_MARKERS / environment.name, environment.ready)
        # Time stamps cannot show that a cell has left the study, or that an older config is back. A new file can.
        self._outdated.unlink(missing_ok=True)
        if self.plan.folder.exists() and outputs.stamp_of(self.plan.folder) != self.plan.fingerprint:
            self._outdated.write_text(uuid.uuid4().hex)  # Snakemake passes over an input whose content it knows.

    @property
    def _outdated(self) -> Path:
        return self.plan.folder / ".outdated"

    @property
    def cell_markers(self) -> list[str]:
        return [str(stored.done_marker) for stored in self.plan.stored.values()] + [
            str(stored.evaluated_marker)
            for name, stored in self.plan.stored.items()
            if self.plan.cells[name].cell.measure == "convergence"
        ]

    @property
    def report_files(self) -> list[str]:
        return [f"{self.report_folder}/{name}" for name in outputs.FILES]

    def report_inputs(self, wildcards: Any) -> list[str]:
        return self.cell_markers + [str(self._outdated)] * self._outdated.exists()

    def train_inputs(self, wildcards: Any) -> list[Any]:
        """None once a cell is done: else packing a dataset again for one new cell would retrain all its old ones."""
        name = wildcards.cell
        return self._needs(name) if name in self._left and self.plan.stored[name].needs_training else []

    def evaluate_inputs(self, wildcards: Any) -> list[Any]:
        return self._needs(wildcards.cell) if wildcards.cell in self._left else []

    def _needs(self, name: str) -> list[Any]:
        job = self._jobs[name]
        needs = [job.data_folder / file for file in packed.FILES] if job.data_folder else []
        if not job.python:
            needs.append(ENVIRONMENT_MARKERS / Environment.of(self.plan.cells[name].cell).name)
        return [ancient(str(path)) for path in needs]

    def priority(self, wildcards: Any) -> int:
        return self._priorities.get(wildcards.cell, 1)

    def evaluate_threads(self, wildcards: Any) -> int:
        """Evaluations share the cores, but take turns on the GPU."""
        entry = self.plan.cells.get(wildcards.cell)
        return entry.cell.cpus_per_device if entry and entry.cell.device == "cpu" else int(self._workflow.cores)

    def job_file_for_dataset(self, wildcards: Any) -> str:
        for name, job in self._jobs.items():
            if job.data_folder and job.data_folder.name == wildcards.dataset:
                return str(self.plan.stored[name].job)
        raise WorkflowError(f"no cell of this study uses a dataset {wildcards.dataset}")

    def start(self) -> None:
        """Runs before the first job, and never in a dry run."""
        with _shown_plainly():
            if not self._lock:
                raise StudyError("another Snakemake is running in this folder; wait for it, or end it")
            if set(self._workflow.dag_settings.rerun_triggers) != {RerunTrigger.MTIME}:
                raise StudyError(
                    "these rerun triggers would retrain finished cells; restore profiles/default/config.yaml "
                    "(`scalestudy init` writes it), or pass `--rerun-triggers mtime`"
                )
            self.plan.check_machine()
            self.plan.freeze()
        os.environ[DRIVER_VARIABLE] = str(os.getpid())

    def report_despite_failure(self) -> None:
        """Snakemake skips the report rule when one of its inputs has failed."""
        from scalestudy.plan.publish import publish

        with _shown_plainly():
            print(publish(Plan(self.plan.study), driver_running=False), file=sys.stderr)


def _set_marker(path: Path, wanted: bool, after: Path | None = None) -> None:
    if not wanted:
        path.unlink(missing_ok=True)
    elif not path.exists() or (after and after.stat().st_mtime > path.stat().st_mtime):
        path.parent.mkdir(exist_ok=True)
        path.touch()
