"""When a run is lost, so that it stops early.

Too high a learning rate rarely ends in NaN. More often it kills every ReLU, and the loss then sits at that of a guess.
A slow start looks the same for a while, and a large network can climb out of it, so a collapse needs a cause and must
last.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scalestudy.store.trace import CurvePoint

NOT_FINITE = "the loss was not finite"
COLLAPSED = "the model had collapsed to guessing"
LASTING = 0.2  # A collapse must last for this share of the run's steps, or until its end.


def has_blown_up(losses: NDArray[np.float64], untrained_loss: float) -> bool:
    """Whether a step's loss has ever been far above that of a model that has learnt nothing."""
    return bool(losses.max() > 2 * max(losses[0], untrained_loss))


def verdict(curve: Sequence[CurvePoint], guessing_loss: float, blown_up: bool, steps: int) -> str:
    """How a run of that many steps has diverged by its latest validation, or empty if it has not."""
    last = curve[-1]
    if not math.isfinite(last.val_loss):
        return NOT_FINITE
    nearly_guessing = 0.99 * guessing_loss
    stuck_points = list(itertools.takewhile(lambda point: point.val_loss > nearly_guessing, reversed(curve)))
    # The training loss counts too, since batch-norm's running means can lag behind a model that learns.
    if not stuck_points or last.train_loss < nearly_guessing:
        return ""
    had_learnt = any(point.val_loss < 0.9 * guessing_loss for point in curve)
    stuck_since = stuck_points[-1].step
    has_lasted = last.step == steps or last.step - stuck_since >= LASTING * steps
    return COLLAPSED if (blown_up or had_learnt) and has_lasted else ""
