"""Which samples a step sees, and their pixels as a model takes them."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scalestudy.core.cell import Cell
from scalestudy.tasks.images import augment
from scalestudy.tasks.images.augment import STRENGTHS, Draws, Floats, Strength
from scalestudy.tasks.images.packed import Split


class Batch(NamedTuple):
    images: Floats  # Sample, channel, row, column.
    labels: NDArray[Any]  # A class for each sample; or, if `has_soft_labels`, a row of probabilities.


def has_soft_labels(cell: Cell) -> bool:
    return cell.label_smoothing > 0 or STRENGTHS[cell.augmentation].mixup


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, size: int) -> NDArray[np.int64]:
    return np.random.RandomState([seed, epoch]).permutation(size)


def _by_epoch(size: int, start: int, stop: int) -> Iterator[tuple[int, range]]:
    for epoch in range(start // size, (stop - 1) // size + 1):
        yield epoch, range(max(start - epoch * size, 0), min(stop - epoch * size, size))


def sample_indices(seed: int, size: int, start: int, stop: int) -> NDArray[np.int64]:
    """Positions `start` to `stop` of the endless run of shuffled epochs.

    Neither the batch nor the device count is in it, so every point of a series sees the same samples in the same order.
    """
    return np.concatenate(
        [_epoch_order(seed, epoch, size)[places.start : places.stop] for epoch, places in _by_epoch(size, start, stop)]
    )


def training_batch(split: Split, positions: range, cell: Cell) -> Batch:
    """The samples at those positions of the run. Their augmentation too follows from the position alone."""
    span = len(split), positions.start, positions.stop + STRENGTHS[cell.augmentation].mixup
    indices = sample_indices(cell.seed, *span)
    if cell.augmentation == "none":
        return _augmented(split, indices, None, cell)
    rows = np.concatenate([augment.draws(cell.seed, epoch, places) for epoch, places in _by_epoch(*span)])
    return _augmented(split, indices, Draws(*rows.T), cell)


def random_batch(split: Split, stream: np.random.RandomState, cell: Cell) -> Batch:
    """One device's batch, drawn with replacement, and so independent of every other."""
    count = cell.batch_per_device + STRENGTHS[cell.augmentation].mixup
    indices = stream.randint(len(split), size=count)
    return _augmented(split, indices, Draws(*augment.draws(stream.randint(2**31), 0, range(count)).T), cell)


def plain_batch(split: Split, indices: NDArray[np.int64], cell: Cell) -> Batch:
    """For scoring."""
    return Batch(_images(split, indices, Strength(), None, cell), split.labels[indices])


def _augmented(split: Split, indices: NDArray[np.int64], drawn: Draws | None, cell: Cell) -> Batch:
    strength = STRENGTHS[cell.augmentation]
    batch = Batch(_images(split, indices, strength, drawn, cell), _targets(split.labels[indices], cell))
    return Batch(*(augment.mixed(values, drawn) for values in batch)) if drawn and strength.mixup else batch


def _targets(labels: NDArray[np.int64], cell: Cell) -> NDArray[Any]:
    if not has_soft_labels(cell):
        return labels
    rows = np.full((len(labels), cell.classes), cell.label_smoothing / cell.classes, dtype=np.float32)
    rows[np.arange(len(labels)), labels] += 1 - cell.label_smoothing
    return rows


def _images(split: Split, indices: NDArray[np.int64], strength: Strength, drawn: Draws | None, cell: Cell) -> Floats:
    if split.pixels is None:
        from scalestudy.tasks.images.photos import crops

        return crops(split, indices, strength, drawn, (cell.channels, cell.image_size))
    pixels, side = split.pixels[indices], cell.image_size
    rows, columns = pixels.shape[2:]
    if drawn and strength.shift:
        pixels = augment.shifted(pixels, drawn)
    if drawn and strength.flip:
        augment.flip(pixels, drawn)
    images = pixels.astype(np.float32)
    if drawn and strength.zoom:
        images = _resized(images, augment.zoomed_boxes(drawn, rows, columns, side), side)
    elif (rows, columns) != (side, side):
        images = _resized(images, np.array([[0, 0, rows, columns]], dtype=np.float32), side)
    if drawn and strength.jitter:
        augment.jitter(images, drawn)
    images -= split.mean
    images /= split.std
    return images if images.shape[1] == cell.channels else np.repeat(images, cell.channels, axis=1)


def _resized(images: Floats, boxes: Floats, side: int) -> Floats:
    """Each image's box, or one box for all, as a square."""
    top, left, height, width = boxes.T
    down, across = _bilinear(images.shape[2], top, height, side), _bilinear(images.shape[3], left, width, side)
    return np.asarray(down @ images @ across.swapaxes(2, 3))


def _bilinear(old: int, start: Floats, length: Floats, new: int) -> Floats:
    """For each span, the matrix that resizes one axis, with a triangle filter that widens when it shrinks."""
    step = (length / new).reshape(-1, 1, 1, 1)
    centres = start.reshape(step.shape) + (np.arange(new, dtype=np.float32)[:, np.newaxis] + 0.5) * step - 0.5
    weights = np.maximum(0, 1 - np.abs(centres - np.arange(old, dtype=np.float32)) / np.maximum(1, step))
    return np.asarray(weights / weights.sum(axis=3, keepdims=True), dtype=np.float32)


def synthetic_batch(positions: range, cell: Cell) -> Batch:
    """Noise that depends on the seed and each sample's place in the global batch alone."""
    streams = [np.random.RandomState([cell.seed, position]) for position in positions]
    shape = (cell.channels, cell.image_size, cell.image_size)
    return Batch(
        np.stack([stream.standard_normal(shape).astype(np.float32) for stream in streams]),
        _targets(np.array([stream.randint(cell.classes) for stream in streams], dtype=np.int64), cell),
    )
