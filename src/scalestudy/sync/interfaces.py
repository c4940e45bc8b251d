"""What an engine gives an algorithm that is written once."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import prod
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from scalestudy.store.checkpoint import Arrays
from scalestudy.training.interfaces import Passes

Vector = Any  # The engine's own array of one dimension, on the worker's device.


class Update(Protocol):
    """The recipe's optimiser."""

    def __call__(self, lr: float) -> None: ...

    def state(self) -> Arrays: ...


class Flat(Protocol):
    """A replica whose weights are the parts of one vector, and whose gradients are those of another."""

    shapes: dict[str, tuple[int, ...]]
    weights: Vector
    gradients: Vector

    def flatten(self, weights: Vector, gradients: Vector) -> None:
        """Move the replica's weights and gradients into these vectors."""

    def backward(self, batch: Passes, scale: float) -> Callable[[], float]:
        """Set `gradients` to `scale` times their mean over the batch, and return what reads the loss."""

    def open_update(self, gradients: Vector, part: range, state: Arrays) -> Update:
        """An optimiser that changes only that part of the weights."""

    def drain(self) -> None: ...

    def from_numpy(self, values: NDArray[Any]) -> Vector:
        """The values on the worker's device. On a CPU the vector shares their memory."""

    def to_numpy(self, vector: Vector) -> NDArray[Any]:
        """A copy of the vector on the host."""

    def cast(self, vector: Vector, dtype: str) -> Vector: ...

    def address(self, value: Any) -> int | None:
        """Where the value's memory starts, or None if it is not one of the engine's arrays."""


@runtime_checkable
class HalvesOnHost(Protocol):
    """Collectives that average a vector on the host in half precision more quickly than their engine could cast it."""

    def is_on_host(self, vector: Vector) -> bool: ...

    def average_as_halves(self, vector: Vector, workers: int) -> None: ...


class Collectives(Protocol):
    """Operations over a group of workers. Each works in place, and all members call it with drained devices."""

    def sum(self, vector: Vector) -> None: ...

    def reduce_scatter(self, vector: Vector, sizes: Sequence[int]) -> None:
        """Leave the sum of each member's part in that member's vector."""

    def all_gather(self, vector: Vector, sizes: Sequence[int]) -> None: ...

    def exchange(self, values: NDArray[Any], to: int, source: int) -> NDArray[Any]: ...

    def barrier(self) -> None: ...

    def among(self, ranks: Sequence[int]) -> "Collectives | None":
        """The collectives of those ranks, or None for a worker that is not one of them."""


def size_of(shapes: dict[str, tuple[int, ...]]) -> int:
    return sum(map(prod, shapes.values()))


def pieces(shapes: dict[str, tuple[int, ...]], part: range) -> Iterator[tuple[str, slice, tuple[int, ...]]]:
    """The name, place and shape of each parameter in a part of the vector. What is cut from a matrix stays one, so
    that an optimiser can tell it from a bias."""
    start = 0
    for name, shape in shapes.items():
        place = slice(max(start, part.start), min(start + prod(shape), part.stop))
        size = place.stop - place.start
        if size == prod(shape) and size > 0:
            yield name, place, shape
        elif size > 0:
            yield name, place, (1, size) if len(shape) > 1 else (size,)
        start += prod(shape)


def even_parts(size: int, count: int) -> list[range]:
    """Cut `range(size)` into that many parts, whose lengths differ by one at most."""
    edges = np.linspace(0, size, count + 1).astype(int).tolist()
    return [range(start, stop) for start, stop in pairwise(edges)]
