"""A study beside its stored cells: what is done, and what is left."""

import hashlib
import json
from functools import cached_property
from pathlib import Path

from scalestudy import __version__
from scalestudy.launch.environments import site_interpreter
from scalestudy.launch.job import Job
from scalestudy.launch.machine import Machine
from scalestudy.locks import is_held
from scalestudy.store.attempts import RESULTS, StoredCell
from scalestudy.study.matrix import Entry, expand
from scalestudy.study.schema import Study

DRIVER_LOCK = Path(".snakemake/scalestudy.lock")


class Plan:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.entries = expand(study)
        # Each cell once, in running order. All first repeats come before any second one, so that a machine that
        # drifts slows every point alike.
        self.cells: dict[str, Entry] = {}
        for entry in sorted(self.entries, key=lambda entry: entry.repeat):
            self.cells.setdefault(entry.cell.name, entry)
        self.stored = {name: StoredCell(name) for name in self.cells}

    @property
    def folder(self) -> Path:
        return RESULTS / self.study.name

    @cached_property
    def to_train(self) -> list[str]:
        return [name for name, stored in self.stored.items() if stored.needs_training]

    @cached_property
    def to_evaluate(self) -> list[str]:
        return [
            name
            for name, stored in self.stored.items()
            if self.cells[name].cell.measure == "convergence" and (stored.needs_training or stored.needs_evaluation)
        ]

    def job(self, name: str) -> Job:
        entry = self.cells[name]
        experiment = self.study.experiments[entry.axes["experiment"]]
        engine = next((settings for key, settings in self.study.engines.items() if key == entry.cell.engine), None)
        return Job(
            dataset=entry.dataset,
            python=engine.python if engine else None,
            oversubscribe=self.study.hardware.oversubscribe,
            stall_seconds=experiment.stall_seconds,
            startup_seconds=experiment.startup_seconds,
        )

    def freeze(self) -> None:
        """Write what each cell's jobs read. They never read the config, which may be edited while they wait."""
        for name, stored in self.stored.items():
            stored.write_spec(self.cells[name].cell)
            self.job(name).write(stored.job)

    def check_machine(self) -> None:
        """Refuse if a cell that is left cannot run here. Finished ones may come from a larger machine."""
        machine = Machine.detect(self.study.hardware.device)
        for name in self.to_train:
            entry = self.cells[name]
            machine.check(
                entry.cell, self.study.hardware.oversubscribe, f"experiments.{entry.axes['experiment']}.devices"
            )
        for engine, settings in self.study.engines.items():
            if settings.python and self.to_train:
                site_interpreter(engine, settings.python)

    def statuses(self, driver_running: bool | None = None) -> dict[str, str]:
        waiting = "pending" if (is_held(DRIVER_LOCK) if driver_running is None else driver_running) else "missing"

        def status(stored: StoredCell) -> str:
            if stored.result:
                return str(stored.result.outcome["status"])
            return "running" if stored.running else "failed" if stored.failure else waiting

        return {name: status(stored) for name, stored in self.stored.items()}

    @property
    def fingerprint(self) -> str:
        """Changes whenever the report would."""
        attempts = [
            (name, [(one.number, one.outcome.get("wall_seconds"), bool(one.evaluation)) for one in stored.attempts])
            for name, stored in self.stored.items()
        ]
        state = [__version__, self.study.model_dump(mode="json"), attempts]
        return hashlib.sha256(json.dumps(state).encode()).hexdigest()
