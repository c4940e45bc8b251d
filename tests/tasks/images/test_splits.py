import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.splits import carve

LABELS = np.arange(200) % 4


@given(st.lists(st.integers(5, 60), min_size=1, max_size=6), st.floats(0.01, 0.3), st.integers(0, 99))
def test_splits_share_out_every_class_in_proportion(sizes, fraction, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    splits = carve(labels, {"val": fraction, "test": 0.2}, seed)
    assert sorted(np.concatenate(list(splits.values()))) == list(range(len(labels)))
    for name, share in (("val", fraction), ("test", 0.2)):
        counts = np.bincount(labels[splits[name]], minlength=len(sizes))
        assert counts.min() >= 1
        assert np.abs(counts - share * np.array(sizes)).max() < 1


def test_the_test_split_follows_the_seed_and_not_the_validation_fraction():
    def held_out(val, seed):
        return carve(LABELS, {"val": val, "test": 0.2}, seed)["test"].tolist()

    assert held_out(0.1, seed=0) == held_out(0.3, seed=0) != held_out(0.1, seed=1)


def test_a_rare_class_keeps_an_image_to_train_on():
    labels = np.append(LABELS, [4, 4, 5])
    assert {4, 5} <= set(labels[carve(labels, {"val": 0.1, "test": 0.2}, 0)["train"]])
    with pytest.raises(StudyError, match="to spare for a val split; each needs 3"):
        carve(np.array([0, 0, 1, 1]), {"val": 0.1, "test": 0.2}, 0)
