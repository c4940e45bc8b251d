"""An MXNet replica as two vectors, and MPI's collectives over them."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import mxnet as mx
import numpy as np
from numpy.typing import NDArray

from scalestudy.core.cell import Cell
from scalestudy.engines.mxnet import halves
from scalestudy.engines.mxnet.contexts import address_of
from scalestudy.engines.mxnet.replica import MXNetReplica
from scalestudy.engines.mxnet.updater import Updater
from scalestudy.store.checkpoint import Arrays
from scalestudy.sync.interfaces import Vector, pieces
from scalestudy.training.interfaces import Passes

if TYPE_CHECKING:
    from scalestudy.engines.mxnet.world import MPIWorld

# The halves in one message. The link idles while they are converted, and a short pause is hidden by its buffers.
_HALVES_IN_A_PIECE = 1 << 19


class MXNetFlat:
    """MXNet's scheduler does not know that a parameter is part of a vector, so it is drained between the two."""

    def __init__(self, cell: Cell, replica: MXNetReplica) -> None:
        self._cell, self._replica = cell, replica
        (self._context,) = replica.contexts
        named = zip(replica.names, replica.parameters, strict=True)
        self.shapes = {name: tuple(parameter.shape) for name, parameter in named}
        self.drain = replica.drain

    def flatten(self, weights: Vector, gradients: Vector) -> None:
        self.weights, self.gradients = weights, gradients
        whole = range(len(weights))
        self._replica.move_into(self._arrays(weights, whole), self._arrays(gradients, whole))

    def _arrays(self, vector: Vector, part: range) -> dict[str, Any]:
        """An array for each parameter in that part of the vector, which shares the vector's memory."""
        # Plain slices would not do: oneDNN copies a view before it uses it, and all would wait for each other.
        return {
            name: mx.nd.from_dlpack(vector[place].reshape(shape).to_dlpack_for_write())
            for name, place, shape in pieces(self.shapes, part)
        }

    def backward(self, batch: Passes, scale: float) -> Callable[[], float]:
        self.drain()
        read_loss = self._replica.backward(batch, scale / (self._cell.batch_per_device * len(batch)))
        self.drain()
        return read_loss

    def open_update(self, gradients: Vector, part: range, state: Arrays) -> "_Update":
        updater = Updater(self._cell, self._arrays(self.weights, part), state, samples=1)
        return _Update(updater, list(self._arrays(gradients, part).values()))

    def from_numpy(self, values: NDArray[Any]) -> Vector:
        if self._context.device_type == "cpu":
            return mx.nd.from_numpy(values.view())  # It makes what it is given read-only.
        return mx.nd.array(values, ctx=self._context)

    def to_numpy(self, vector: Vector) -> NDArray[Any]:
        return np.asarray(vector.asnumpy())

    def cast(self, vector: Vector, dtype: str) -> Vector:
        return vector.astype(dtype, copy=False)

    def address(self, value: Any) -> int | None:
        return address_of(value) if isinstance(value, mx.nd.NDArray) else None


class _Update:
    def __init__(self, updater: Updater, gradients: list[Any]) -> None:
        self._updater = updater
        self._gradients = gradients
        self.state = updater.state

    def __call__(self, lr: float) -> None:
        mx.nd.waitall()
        self._updater(self._gradients, lr)
        mx.nd.waitall()


class MPICollectives:
    def __init__(self, world: "MPIWorld") -> None:
        self._world = world
        self.exchange = world.exchange
        self.barrier = world.barrier

    def sum(self, vector: Vector) -> None:
        with _on_host(vector) as values:
            self._world.sum_in_place(values.ctypes.data, values.nbytes, half=values.dtype == np.float16)

    def is_on_host(self, vector: Vector) -> bool:
        return bool(vector.context.device_type == "cpu")

    def average_as_halves(self, vector: Vector, workers: int) -> None:
        """The vector goes a piece at a time, so that no conversion leaves the cache."""
        room = np.empty(_HALVES_IN_A_PIECE, np.float16)
        with _on_host(vector) as values:
            for start in range(0, len(values), len(room)):
                piece = values[start : start + len(room)]
                sent = room[: len(piece)]
                piece /= workers
                halves.convert(piece, sent)
                self._world.sum_in_place(sent.ctypes.data, sent.nbytes, half=True)
                halves.convert(sent, piece)

    def reduce_scatter(self, vector: Vector, sizes: Sequence[int]) -> None:
        with _on_host(vector) as values:
            self._world.reduce_scatter(values, sizes)

    def all_gather(self, vector: Vector, sizes: Sequence[int]) -> None:
        with _on_host(vector) as values:
            self._world.all_gather(values, sizes)

    def among(self, ranks: Sequence[int]) -> "MPICollectives | None":
        world = self._world.among(ranks)
        return MPICollectives(world) if world else None


@contextmanager
def _on_host(vector: Vector) -> Iterator[NDArray[Any]]:
    """Yield the vector as a numpy array, whose changes reach the vector."""
    if vector.context.device_type == "cpu":
        memory = (ctypes.c_char * (vector.size * np.dtype(vector.dtype).itemsize)).from_address(address_of(vector))
        yield np.frombuffer(memory, vector.dtype)
    else:
        values = vector.asnumpy()
        yield values
        vector[:] = values
