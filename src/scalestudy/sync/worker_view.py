"""All that an algorithm sees. docs/syncs.md is its manual."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scalestudy.core.errors import StudyError
from scalestudy.core.traffic import all_reduce_bytes
from scalestudy.store.checkpoint import Arrays
from scalestudy.sync.interfaces import Collectives, Flat, HalvesOnHost, Vector, size_of
from scalestudy.training.interfaces import Passes, Step, World


class Worker:
    def __init__(self, flat: Flat, world: World, collectives: Collectives, workers: int, state: Arrays) -> None:
        self.rank = world.rank
        self.workers = workers
        self.shapes = flat.shapes
        self.size = size_of(flat.shapes)
        self.steps_done = 0
        self._flat, self._world, self._collectives = flat, world, collectives
        weights, gradients = np.zeros(self.size, np.float32), np.zeros(self.size, np.float32)
        flat.flatten(flat.from_numpy(weights), flat.from_numpy(gradients))
        self._update = flat.open_update(flat.gradients, range(self.size), state)
        self._batch: Passes = []
        self._loss: float | None = None
        self._sync_seconds = self._sent_bytes = 0.0

    @property
    def weights(self) -> Vector:
        return self._flat.weights

    @weights.setter
    def weights(self, values: Vector) -> None:
        self._assign(self._flat.weights, values)

    @property
    def gradients(self) -> Vector:
        return self._flat.gradients

    @gradients.setter
    def gradients(self, values: Vector) -> None:
        self._assign(self._flat.gradients, values)

    def _assign(self, vector: Vector, values: Vector) -> None:
        if tuple(np.shape(values)) != (self.size,):
            raise ValueError(f"the vector has {self.size} values, and was given some of shape {np.shape(values)}")
        if values is not vector:
            vector[:] = self._flat.from_numpy(values.astype(np.float32)) if isinstance(values, np.ndarray) else values

    def numpy(self, vector: Vector) -> NDArray[Any]:
        return self._flat.to_numpy(vector)

    def backward(self) -> None:
        if not self._batch:
            raise StudyError("the sync called `backward` outside its `step`, where there is no batch")
        read_loss = self._flat.backward(self._batch, 1.0)
        if self._loss is None:  # The step's loss is that at the weights that it started from.
            self._loss = read_loss()

    def update(self, lr: float) -> None:
        self._update(lr)

    def average(self, values: Vector, wire: str = "float32") -> None:
        if wire not in ("float32", "float16"):
            raise ValueError(f'wire is "float32" or "float16", not {wire!r}')
        on_host = isinstance(values, np.ndarray)
        vector = self._flat.from_numpy(values.astype(np.float32).ravel()) if on_host else values
        with self._sending(all_reduce_bytes(int(np.prod(vector.shape)) * np.dtype(wire).itemsize, self.workers)):
            self._average(vector, wire)
        if on_host:
            values[...] = self.numpy(vector).reshape(values.shape)

    def _average(self, vector: Vector, wire: str) -> None:
        collectives = self._collectives
        if wire == "float16" and isinstance(collectives, HalvesOnHost) and collectives.is_on_host(vector):
            collectives.average_as_halves(vector, self.workers)
            return
        vector /= self.workers  # Dividing comes first, so that the sum stays in half precision's range.
        sent = self._flat.cast(vector, wire)
        self._flat.drain()
        collectives.sum(sent)
        if sent is not vector:
            vector[:] = self._flat.cast(sent, "float32")

    def gather(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        values = self._on_host(values)
        with self._sending(values.nbytes * (self.workers - 1)):
            return self._world.gather(values)

    def exchange(self, values: NDArray[Any], to: int, source: int) -> NDArray[Any]:
        values = np.ascontiguousarray(self._on_host(values))
        if to % self.workers == self.rank:
            return values.copy()
        with self._sending(values.nbytes):
            return self._collectives.exchange(values, to % self.workers, source % self.workers)

    def _on_host(self, values: Any) -> NDArray[Any]:
        array = np.asarray(values) if self._flat.address(values) is None else self.numpy(values)
        if array.dtype.hasobject:
            raise ValueError("only an array of numbers can be sent, as its bytes are counted")
        return array

    @contextmanager
    def _sending(self, size_bytes: float) -> Iterator[None]:
        """Count the block's time, and that many bytes, as the step's sync."""
        self._flat.drain()
        start = time.perf_counter()
        yield
        self._flat.drain()
        self._sync_seconds += time.perf_counter() - start
        self._sent_bytes += size_bytes

    def run(self, step: Callable[[float], None], batch: Passes, lr: float) -> Step:
        """Run one step of an algorithm. The algorithm itself must not call this."""
        self._batch = batch
        self._loss = None
        self._sync_seconds = self._sent_bytes = 0.0
        step(lr)
        loss = self._loss
        if loss is None:
            raise StudyError("the sync's `step` never called `worker.backward()`, so it trained on nothing")
        self.steps_done += 1
        return Step(lambda: loss, self._sync_seconds, self._sent_bytes)

    def optimizer_state(self) -> Arrays:
        return self._update.state()
