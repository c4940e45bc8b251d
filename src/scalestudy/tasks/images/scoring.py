"""How a classifier's answers are scored."""

import numpy as np
from numpy.typing import NDArray


def tally(logits: NDArray[np.float32], labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """The number of images, of top-1 and top-5 hits, and the summed cross-entropy. Tallies add up across batches."""
    scores = logits.astype(np.float64)
    true_scores = scores[np.arange(len(labels)), labels]
    # A tie or a NaN counts against the model. Otherwise one that says the same of every class would score 100%.
    is_beaten = scores < true_scores[:, np.newaxis]
    places = np.count_nonzero(~is_beaten, axis=1)  # The true class has place 1 if it beats every other.
    with np.errstate(invalid="ignore"):
        losses = np.logaddexp.reduce(scores, axis=1) - true_scores
    top1_hits, top5_hits = np.count_nonzero(places <= 1), np.count_nonzero(places <= 5)
    return np.array([len(labels), top1_hits, top5_hits, losses.sum()], dtype=np.float64)


def guessing_loss(labels: NDArray[np.int64]) -> float:
    """The least loss of a model that says the same of every image."""
    _, counts = np.unique(labels, return_counts=True)
    shares = counts / len(labels)
    return float(-(shares * np.log(shares)).sum())
