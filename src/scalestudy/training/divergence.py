"""When a run is lost, so that it stops early.

Too high a rate rarely ends in NaN. More often it kills every ReLU, and the loss then sits at that of a guess. A slow
start looks the same for a while, and a large network can climb out of it, so a collapse needs a cause and must last.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scalestudy.store.trace import CurvePoint

NOT_FINITE = "the loss was not finite"
COLLAPSED = "the model had collapsed to guessing"
LASTING = 0.2  # Of the run's steps.


def guessing_loss(labels: NDArray[np.int64]) -> float:
    """The least loss of a model that says the same of every image."""
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(-(shares * np.log(shares)).sum())


def has_blown_up(losses: NDArray[np.float64], classes: int) -> bool:
    return bool(losses.max() > 2 * max(losses[0], math.log(classes)))


def verdict(curve: Sequence[CurvePoint], guess: float, blown_up: bool, steps: int) -> str:
    """How a run of that many steps has diverged by its latest validation, if it has."""
    last = curve[-1]
    if not math.isfinite(last.val_loss):
        return NOT_FINITE
    stuck = list(itertools.takewhile(lambda point: point.val_loss > 0.99 * guess, reversed(curve)))
    if not stuck or last.train_loss < 0.99 * guess:  # Batch-norm's running means can lag behind a model that learns.
        return ""
    had_learnt = any(point.val_loss < 0.9 * guess for point in curve)
    lasted = last.step == steps or last.step - stuck[-1].step >= LASTING * steps
    return COLLAPSED if (blown_up or had_learnt) and lasted else ""
