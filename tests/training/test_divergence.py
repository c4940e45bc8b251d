import math

import numpy as np
import pytest

from scalestudy.store.trace import CurvePoint
from scalestudy.training.divergence import COLLAPSED, NOT_FINITE, has_blown_up, verdict


@pytest.mark.parametrize(
    ("losses", "blown_up", "expected"),
    [
        ([1.0, math.nan], False, NOT_FINITE),
        ([2.31, 2.31, 2.30], True, COLLAPSED),
        ([0.5, 2.31, 2.31, 2.30], False, COLLAPSED),
        ([0.5] * 9 + [2.31], False, COLLAPSED),  # The run is over.
        ([2.31, 2.31], True, ""),  # It may yet recover.
        ([2.31, 2.31, 1.9], True, ""),
        ([2.31] * 10, False, ""),  # Too low a rate is slow, not divergent.
    ],
)
def test_a_collapse_needs_a_cause_and_must_last(losses, blown_up, expected):
    curve = [CurvePoint(10 * (place + 1), 0, 0, 0, loss, loss, 0.1) for place, loss in enumerate(losses)]
    assert verdict(curve, math.log(10), blown_up, steps=100) == expected


def test_a_model_whose_training_loss_falls_has_not_collapsed():
    assert verdict([CurvePoint(100, 0, 0, 0, 0.8, 9.0, 0.1)], math.log(10), True, steps=100) == ""


def test_a_high_first_loss_is_no_blow_up():
    runs = ([9, 8.0], [2.3, 4.0], [2.3, 5.0])
    assert [has_blown_up(np.array(losses), math.log(10)) for losses in runs] == [False, False, True]
