import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import LEARN, cells_of

from scalestudy.tasks.images.scoring import figures, score, tally

(CELL,) = cells_of(LEARN | {"image_size": 1})


def test_figures_match_a_hand_calculation():
    logits = np.log([[6, 5, 4, 3, 2, 1]] * 3)
    assert figures(tally(logits, np.array([0, 4, 5]))) == pytest.approx(
        {"images": 3, "accuracy": 1 / 3, "top5_accuracy": 2 / 3, "loss": math.log(21**3 / 12) / 3}
    )


@pytest.mark.parametrize("value", [0.0, math.nan])
def test_a_model_that_says_nothing_scores_nothing(value):
    assert figures(tally(np.full((2, 10), value), np.array([0, 9])))["top5_accuracy"] == 0


@given(st.integers(1, 60), st.integers(1, 25), st.integers(1, 4))
def test_each_image_is_scored_exactly_once(images, batch, workers):
    seen = []

    def logits(pixels):
        seen.extend(pixels.ravel().tolist())
        return np.zeros((len(pixels), 10))

    pixels = np.arange(images).reshape(-1, 1, 1, 1)
    split = SimpleNamespace(pixels=pixels, labels=np.zeros(images, dtype=int), mean=0, std=1)
    cell, replica = replace(CELL, global_batch=batch), SimpleNamespace(logits=logits)
    total = sum(score(replica, split, range(rank, images, workers), cell, lambda: None) for rank in range(workers))
    assert sorted(seen) == list(range(images))
    assert figures(total)["images"] == images
