"""Which samples a step sees, and their pixels as a model takes them."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scalestudy.cell import Cell
from scalestudy.data.packed import Split


class Batch(NamedTuple):
    images: NDArray[np.float32]  # Sample, channel, row, column.
    labels: NDArray[np.int64]


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, size: int) -> NDArray[np.int64]:
    return np.random.RandomState([seed, epoch]).permutation(size)


def sample_indices(seed: int, size: int, start: int, stop: int) -> NDArray[np.int64]:
    """Positions `start` to `stop` of the endless run of shuffled epochs.

    Neither the batch nor the device count is in it, so every point of a series sees the same samples in the same order.
    """
    pieces = [
        _epoch_order(seed, epoch, size)[max(start - epoch * size, 0) : stop - epoch * size]
        for epoch in range(start // size, (stop - 1) // size + 1)
    ]
    return np.concatenate(pieces)


def real_batch(split: Split, indices: NDArray[np.int64], cell: Cell) -> Batch:
    images = split.pixels[indices].astype(np.float32)
    images -= split.mean
    images /= split.std
    rows, columns = images.shape[2:]
    if (rows, columns) != (cell.image_size, cell.image_size):
        images = _bilinear(rows, cell.image_size) @ images @ _bilinear(columns, cell.image_size).T
    if images.shape[1] != cell.channels:
        images = np.repeat(images, cell.channels, axis=1)
    return Batch(images, split.labels[indices])


@cache
def _bilinear(old: int, new: int) -> NDArray[np.float32]:
    """The matrix that resizes one axis, with a triangle filter that widens when it shrinks."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    weights = np.maximum(0, 1 - np.abs(centres[:, np.newaxis] - np.arange(old)) / max(1, old / new))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), dtype=np.float32)


def synthetic_batch(positions: range, cell: Cell) -> Batch:
    """Noise that depends on the seed and each sample's place in the global batch alone."""
    streams = [np.random.RandomState([cell.seed, position]) for position in positions]
    shape = (cell.channels, cell.image_size, cell.image_size)
    return Batch(
        np.stack([stream.standard_normal(shape).astype(np.float32) for stream in streams]),
        np.array([stream.randint(cell.classes) for stream in streams], dtype=np.int64),
    )
