"""A study beside its stored cells: what is done, and what is left."""

import hashlib
import json
import sys
from collections.abc import Iterable
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from scalestudy import __version__
from scalestudy.config.devices import load_devices
from scalestudy.config.schema import Experiment, Study
from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.core.files import write_json
from scalestudy.core.keys import Role
from scalestudy.core.locks import is_held
from scalestudy.launch.job import Job, Site
from scalestudy.plan.datasets import resolve
from scalestudy.plan.tuning import Searches
from scalestudy.schedulers.slurm.client import QueuedJob
from scalestudy.schedulers.slurm.queue import active_jobs
from scalestudy.schedulers.slurm.requests import BY_RULE, Request
from scalestudy.store.attempts import StoredCell
from scalestudy.store.root import STORE_HERE, Store
from scalestudy.study.entry import Entry
from scalestudy.study.matrix import expand
from scalestudy.study.resolve import code_files
from scalestudy.tasks.images.dataset import Dataset
from scalestudy.tasks.images.packed import is_packed

DRIVER_LOCK = Path(".snakemake/scalestudy.lock")
# By whether the job may be long silent: a command that prints once an epoch, or a model that is being compiled.
STALL_SECONDS = {False: 60, True: 3600}
STARTUP_SECONDS = {False: 600, True: 3600}


def unstarted_status(driver_running: bool | None) -> str:
    return "pending" if (is_held(DRIVER_LOCK) if driver_running is None else driver_running) else "missing"


class Plan:
    def __init__(self, study: Study, sources: dict[str, Dataset] | None = None, store: Store = STORE_HERE) -> None:
        """With the `sources` of an earlier plan, none is looked at again."""
        self.study = study
        self.store = store
        self.sources = resolve(study, store) if sources is None else sources
        self.matrix = expand(study, self.sources)
        self.tuning = Searches(study, self.matrix, store)
        self.entries = self.tuning.settle(self.matrix)
        # Each cell once, in running order. All first repeats come before any second one, so that a machine that
        # drifts slows every point alike.
        self.cells: dict[str, Entry] = {}
        for entry in sorted(self.entries, key=lambda entry: entry.repeat):
            if entry.role != Role.WAITING:
                self.cells.setdefault(entry.cell.name, entry)
        self.stored = {name: store.cell(name) for name in self.cells}
        # Trials never see the test split, and a command scores itself.
        self.scored = {one.cell.name for one in self.entries if one.role == Role.REPEAT and one.cell.keeps_weights}

    def extend(self, later: "Plan", names: Iterable[str]) -> None:
        """Take in repeats that a later plan of the same study has."""
        for name in names:
            self.cells.setdefault(name, later.cells[name])
            self.stored.setdefault(name, later.stored[name])
            self.scored |= later.scored & {name}

    @property
    def folder(self) -> Path:
        return self.store.report_folder(self.study.name)

    @cached_property
    def to_train(self) -> list[str]:
        return [name for name, stored in self.stored.items() if stored.needs_training]

    @cached_property
    def to_evaluate(self) -> list[str]:
        return [
            name
            for name, stored in self.stored.items()
            if name in self.scored and (stored.needs_training or stored.needs_evaluation)
        ]

    @cached_property
    def waiting(self) -> list[Entry]:
        """A stand-in for each cell that tuning may yet ask for."""
        entries = [entry for entry in self.entries if entry.role == Role.WAITING]
        return list({(self.tuning.choice_of(entry), entry.cell): entry for entry in entries}.values())

    @cached_property
    def later_requests(self) -> list[Request]:
        return [
            self.request_of(rule, entry)
            for entry in self.waiting
            for rule in ("train", "evaluate")[: 1 + entry.cell.keeps_weights]
        ]

    @cached_property
    def datasets(self) -> dict[str, str]:
        """For each folder of packed data, the first cell that uses it."""
        firsts = {entry.dataset: name for name, entry in reversed(self.cells.items()) if entry.dataset}
        return {dataset.name: name for dataset, name in firsts.items()}

    @cached_property
    def jobs_left(self) -> list[tuple[str, str]]:
        """The rule and the cell of each job that would be submitted. A dataset goes by its first cell."""
        jobs = [("train", name) for name in self.to_train] + [("evaluate", name) for name in self.to_evaluate]
        jobs = [(rule, name) for rule, name in jobs if name not in self.queue or self.queue[name].rule != rule]
        folders = {
            self.store.packed_folder(dataset.name)
            for dataset in {self.cells[name].dataset for _, name in jobs}
            if dataset
        }
        return [("pack", self.datasets[folder.name]) for folder in sorted(folders) if not is_packed(folder)] + jobs

    @cached_property
    def queue(self) -> dict[str, QueuedJob]:
        try:
            return active_jobs(self.store)
        except StudyError as error:  # Only a driver, which sets this itself, must not go on without knowing.
            print(f"scalestudy: {error}", file=sys.stderr)
            return {}

    def _experiment(self, name: str) -> Experiment:
        return self.study.experiments[self.cells[name].axes["experiment"]]

    def request(self, rule: str, name: str) -> Request:
        return self.request_of(rule, self.cells[name])

    def request_of(self, rule: str, entry: Entry) -> Request:
        return BY_RULE[rule](self.study, self.study.experiments[entry.axes["experiment"]], entry)

    def own_python(self, cell: Cell) -> str | None:
        return next((engine.python for name, engine in self.study.engines.items() if name == cell.framework), None)

    def job(self, name: str) -> Job:
        entry, experiment, request = self.cells[name], self._experiment(name), self.request("train", name)
        site = self.study.slurm
        return Job(
            dataset=entry.dataset,
            python=self.own_python(entry.cell),
            oversubscribe=self.study.hardware.oversubscribe,
            stall_seconds=experiment.stall_seconds or STALL_SECONDS[experiment.is_command],
            startup_seconds=experiment.startup_seconds or STARTUP_SECONDS[experiment.is_command or entry.cell.compile],
            checkpoint_seconds=experiment.checkpoint_seconds,
            time_limit_minutes=request.minutes,
            continuations=experiment.continuations,
            exclusive=request.exclusive,
            after_attempt=result.number if (result := self.stored[name].result) else 0,
            site=Site(site.interface, site.mpi, site.setup, site.container),
            code=code_files(experiment, entry.axes["model"], entry.shown_axes["sync"]),
        )

    def freeze(self, names: Iterable[str] | None = None) -> None:
        """Write what the jobs read. They never read the config, which may be edited while they wait."""
        for name in self.cells if names is None else names:
            self.stored[name].write_spec(self.cells[name].cell)
            if name not in self.queue:
                self.job(name).write(self.stored[name].job)
        for folder, name in self.datasets.items():
            write_json(self.store.dataset_request(folder), asdict(self.job(name))["dataset"])

    def failure(self, name: str) -> str:
        """An attempt that was cut short is no failure while its job waits to go on."""
        return "" if name in self.queue and self.queue[name].rule == "train" else self.stored[name].failure

    def statuses(self, driver_running: bool | None = None) -> dict[str, str]:
        waiting = unstarted_status(driver_running)
        queue = self.queue

        def status(stored: StoredCell) -> str:
            if stored.result:
                return str(stored.result.outcome["status"])
            if job := queue.get(stored.name):
                return "pending" if job.waiting else "running"
            return "running" if stored.running else "failed" if stored.failure else waiting

        return {name: status(stored) for name, stored in self.stored.items()}

    @property
    def fingerprint(self) -> str:
        """Changes whenever the report would."""
        attempts = [
            (name, [(one.number, one.outcome.get("wall_seconds"), bool(one.evaluation)) for one in stored.attempts])
            for name, stored in self.stored.items()
        ]
        state = [__version__, self.study.model_dump(mode="json"), attempts, self.study.what_if and load_devices()]
        return hashlib.sha256(json.dumps(state).encode()).hexdigest()
