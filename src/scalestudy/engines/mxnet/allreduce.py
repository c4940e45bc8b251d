"""`sync: allreduce`: MPI sums the gradients in place, and every worker applies the same update."""

import ctypes
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import mxnet as mx

from scalestudy.engines.mxnet.replica import MXNetReplica
from scalestudy.engines.mxnet.updater import Updater
from scalestudy.store.checkpoint import Arrays
from scalestudy.training.interfaces import Passes, Step

if TYPE_CHECKING:
    from scalestudy.engines.mxnet.world import MPIWorld

# Small tensors are fused up to this size, for fewer messages. Large ones are sent in pieces of it: MPICH allocates
# a scratch buffer as large as the message, and a large one costs page faults and leaves the cache.
BUCKET_BYTES = 4 << 20
FLOAT_BYTES = 4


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
        self._size_bytes = self._wire.size * FLOAT_BYTES
        self.sums = [view for _, view in self._parts] or gradients

    def fill(self) -> None:
        for gradient, view in self._parts:
            gradient.copyto(view)
        if self._wire is not self._device:
            self._device.copyto(self._wire)

    def reduce(self, world: "MPIWorld") -> None:
        """Call with the devices drained: MXNet's scheduler knows nothing of what MPI does to this memory."""
        # Asked anew each time, since this call is also what turns oneDNN's blocked layout into a plain one.
        address = ctypes.c_void_p()
        mx.base.check_call(mx.base._LIB.MXNDArrayGetData(self._wire.handle, ctypes.byref(address)))
        assert address.value is not None
        for start in range(0, self._size_bytes, BUCKET_BYTES):
            world.sum_in_place(address.value + start, min(BUCKET_BYTES, self._size_bytes - start))
        if self._wire is not self._device:
            self._wire.copyto(self._device)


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


class AllReduce:
    def __init__(self, replica: MXNetReplica, update: Updater, world: "MPIWorld", host: Any | None) -> None:
        self._replica = replica
        self._world = world
        gradients = [parameter.grad() for parameter in replica.parameters]
        self._buckets = [Bucket(group, host) for group in _groups(gradients)]
        self._sums = [total for bucket in self._buckets for total in bucket.sums]
        self._update = update

    def state(self) -> Arrays:
        return self._update.state()

    def step(self, batch: Passes, lr: float) -> Step:
        read_loss = self._replica.backward(batch)
        self._replica.drain()
        start = time.perf_counter()
        for bucket in self._buckets:
            bucket.fill()
        self._replica.drain()
        for bucket in self._buckets:
            bucket.reduce(self._world)
        self._replica.drain()  # On a GPU, the copies to the host and back are part of the sync.
        seconds = time.perf_counter() - start
        self._update(self._sums, lr)
        return Step(read_loss, seconds)
