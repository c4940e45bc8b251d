"""Runs an algorithm, the project's or a user's, as a cell's sync."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scalestudy.core import own_code
from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.store.checkpoint import Arrays
from scalestudy.sync.attributes import Attributes
from scalestudy.sync.catalogue import SYNCS
from scalestudy.sync.interfaces import Collectives, Flat
from scalestudy.sync.worker_view import Worker
from scalestudy.training.interfaces import Passes, Step, Sync, World

_ATTRIBUTES = ":attributes"


class Runner(Sync):
    same_state = False

    def __init__(
        self,
        cell: Cell,
        file: Path | None,
        flat: Flat,
        world: World,
        collectives: Collectives,
        step: int,
        state: Arrays,
    ) -> None:
        state = dict(state)
        saved = state.pop(_ATTRIBUTES, None)
        self._flat = flat
        self._worker = Worker(flat, world, collectives, cell.devices, state)
        self._worker.steps_done = step
        self._algorithm = _class_of(cell, file)(self._worker, **cell.options)
        self.same_weights = bool(getattr(self._algorithm, "same_weights", True))
        self._attributes = None
        if cell.has_own_sync and cell.keeps_weights:
            self._attributes = Attributes(self._algorithm, self._worker, flat)
            if saved is None:
                self._attributes.save()  # What cannot be saved fails now, and not after hours.
            else:
                self._attributes.restore(saved)

    def step(self, batch: Passes, lr: float) -> Step:
        return self._worker.run(self._algorithm.step, batch, lr)

    def state(self) -> Arrays:
        return self._worker.optimizer_state() | ({_ATTRIBUTES: self._attributes.save()} if self._attributes else {})

    @contextmanager
    def merged(self) -> Iterator[None]:
        if self.same_weights:
            yield
            return
        own = self._worker.weights * 1
        self._worker.average(self._worker.weights)
        yield
        self._flat.drain()
        self._worker.weights = own
        self._flat.drain()


def _class_of(cell: Cell, file: Path | None) -> type:
    if cell.has_own_sync:
        if file is None:
            raise StudyError(f"the cell has its own sync; give the file of {cell.sync} with --sync-file")
        module, name = own_code.load(file, "own_sync"), cell.sync.rpartition(":")[2]
    else:
        path, name = SYNCS[cell.sync].algorithm.split(":")
        module = importlib.import_module(f"scalestudy.sync.{path}")
    found: type = getattr(module, name)
    if not callable(getattr(found, "step", None)):
        raise StudyError(f"{cell.sync} has no method `step(self, lr)`")
    return found
