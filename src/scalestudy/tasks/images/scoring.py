"""Scores a model on a split, each image exactly once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from scalestudy.core.cell import Cell
from scalestudy.tasks.images.batches import plain_batch
from scalestudy.tasks.images.packed import Split
from scalestudy.training.interfaces import Replica


def tally(logits: NDArray[np.float32], labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """The number of images, of top-1 and top-5 hits, and the summed cross-entropy. Tallies add up across batches."""
    scores = logits.astype(np.float64)
    true = scores[np.arange(len(labels)), labels]
    # A tie or a NaN counts against the model; else one that says the same of every class would score 100%.
    place = (~(scores < true[:, np.newaxis])).sum(axis=1)
    with np.errstate(invalid="ignore"):
        loss = np.logaddexp.reduce(scores, axis=1) - true
    return np.array([len(labels), (place <= 1).sum(), (place <= 5).sum(), loss.sum()], dtype=np.float64)


def score(replica: Replica, split: Split, share: range, cell: Cell, beat: Callable[[], None]) -> NDArray[np.float64]:
    """The tally of the images at the places in `share`."""
    total = np.zeros(4)
    size = cell.batch_per_device  # Known to fit the device.
    for start in range(0, len(share), size):
        batch = plain_batch(split, np.array(share[start : start + size]), cell)
        total += tally(replica.logits(batch.images), batch.labels)
        beat()
    return total


def figures(total: NDArray[np.float64]) -> dict[str, float]:
    images, top1, top5, loss = total.tolist()
    return {"images": int(images), "accuracy": top1 / images, "top5_accuracy": top5 / images, "loss": loss / images}
