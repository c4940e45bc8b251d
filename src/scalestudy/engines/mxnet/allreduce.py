"""`sync: allreduce`: MPI sums the gradients in place, and every worker applies the same update."""

import math
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import mxnet as mx

from scalestudy.core.cell import Cell
from scalestudy.core.traffic import FLOAT_BYTES, all_reduce_bytes
from scalestudy.engines.constants import BUCKET_BYTES
from scalestudy.engines.mxnet.devices import address_of
from scalestudy.engines.mxnet.replica import MXNetReplica
from scalestudy.engines.mxnet.updater import Updater
from scalestudy.store.checkpoint import Arrays
from scalestudy.training.interfaces import Passes, Step, Sync

if TYPE_CHECKING:
    from scalestudy.engines.mxnet.world import MPIWorld


class Bucket:
    """Gradients that travel as one buffer."""

    def __init__(self, gradients: list[Any], host: Any | None) -> None:
        """With a `host` context the buffer goes through it, for an MPI that cannot read the device's memory."""
        self._parts: list[tuple[Any, Any]] = []
        self._device = gradients[0]
        if len(gradients) > 1:
            self._device = mx.nd.zeros(sum(gradient.size for gradient in gradients), ctx=gradients[0].context)
            start = 0
            for gradient in gradients:
                self._parts.append((gradient, self._device[start : start + gradient.size].reshape(gradient.shape)))
                start += gradient.size
        self._wire = self._device if host is None else mx.nd.zeros(self._device.shape, ctx=host)
        self.sums = [view for _, view in self._parts] or gradients

    def fill(self) -> None:
        for gradient, view in self._parts:
            gradient.copyto(view)
        if self._wire is not self._device:
            self._device.copyto(self._wire)

    def reduce(self, world: "MPIWorld") -> None:
        self._wire.wait_to_read()  # MXNet's scheduler knows nothing of what MPI does to this memory.
        world.sum_in_place(address_of(self._wire), self._wire.size * FLOAT_BYTES)
        if self._wire is not self._device:
            self._wire.copyto(self._device)

    def send(self, world: "MPIWorld") -> None:
        self.fill()
        self.reduce(world)
        mx.nd.waitall()


def _groups(gradients: list[Any]) -> Iterator[list[Any]]:
    group: list[Any] = []
    filled = 0
    for gradient in gradients:
        if group and filled + gradient.size * FLOAT_BYTES > BUCKET_BYTES:
            yield group
            group, filled = [], 0
        group.append(gradient)
        filled += gradient.size * FLOAT_BYTES
    yield group


class AllReduce(Sync):
    def __init__(self, cell: Cell, replica: MXNetReplica, state: Arrays, world: "MPIWorld", host: Any | None) -> None:
        self._replica = replica
        self._world = world
        gradients = [parameter.grad() for parameter in replica.parameters]
        self._buckets = [Bucket(group, host) for group in _groups(gradients)]
        self._sums = [total for bucket in self._buckets for total in bucket.sums]
        self._update = Updater.of(cell, replica, state)
        self._bytes = all_reduce_bytes(sum(one.size for one in gradients) * FLOAT_BYTES, cell.devices)
        self._overlaps = len(cell.layout) > 1  # Inside a node the cores do the sending, so there is nothing to hide.

    def state(self) -> Arrays:
        return self._update.state()

    def step(self, batch: Passes, lr: float) -> Step:
        return self._overlapped(batch, lr) if self._overlaps else self._in_turn(batch, lr)

    def _in_turn(self, batch: Passes, lr: float) -> Step:
        read_loss = self._replica.backward(batch)
        self._replica.drain()
        start = time.perf_counter()
        for bucket in self._buckets:
            bucket.fill()
        for bucket in self._buckets:
            bucket.reduce(self._world)
        self._replica.drain()  # On a GPU, the copies to the host and back are part of the sync.
        seconds = time.perf_counter() - start
        self._update(self._sums, lr)
        return Step(read_loss, seconds, self._bytes)

    def _overlapped(self, batch: Passes, lr: float) -> Step:
        """Each bucket travels as soon as the backward pass has filled it, while those before it are applied."""
        first, start = len(self._sums), time.perf_counter()
        read_loss = self._replica.backward(batch)
        for bucket in reversed(self._buckets):
            bucket.fill()
        loss, alone = read_loss(), time.perf_counter() - start
        for bucket in reversed(self._buckets):
            bucket.reduce(self._world)
            first -= len(bucket.sums)
            self._update(bucket.sums, lr, first)
        return Step(lambda: loss, math.nan, self._bytes, lambda: alone)
