from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import SPEED, cells_of

from scalestudy.tasks.images.loading import plain_batch, sample_indices, synthetic_batch


@given(st.integers(0, 9), st.integers(1, 30), st.integers(1, 70))
def test_any_batch_size_sees_the_same_samples_and_drops_none(seed, size, batch):
    pieces = [sample_indices(seed, size, start, start + batch) for start in range(0, 3 * size, batch)]
    epochs = np.concatenate(pieces)[: 3 * size]
    assert np.array_equal(epochs, sample_indices(seed, size, 0, 3 * size))
    assert (np.sort(epochs.reshape(3, size)) == np.arange(size)).all()


def test_the_order_differs_by_epoch_and_by_seed():
    orders = [sample_indices(seed, 50, start, start + 50).tobytes() for seed in (0, 1) for start in (0, 50)]
    assert len(set(orders)) == 4


def test_synthetic_slices_make_up_one_global_batch():
    (cell,) = cells_of(SPEED)
    halves = [synthetic_batch(part, cell).images for part in (range(3), range(3, 6))]
    assert np.array_equal(np.concatenate(halves), synthetic_batch(range(6), cell).images)
    assert not np.array_equal(*halves)


@pytest.mark.parametrize("size", [11, 28, 64])
def test_images_are_normalised_and_resized_as_pillow_does(size):
    pixels = np.random.RandomState(0).randint(256, size=(1, 1, 28, 28)).astype(np.uint8)
    split = SimpleNamespace(pixels=pixels, labels=np.array([3]), mean=100, std=50)
    batch = plain_batch(split, np.array([0]), replace(cells_of(SPEED)[0], image_size=size, channels=3))
    expected = np.asarray(Image.fromarray(pixels[0, 0]).convert("F").resize((size, size), Image.BILINEAR))
    assert np.allclose(batch.images[0], [(expected - 100) / 50] * 3, atol=1e-4)
