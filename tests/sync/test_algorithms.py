"""The algorithms on a quadratic, where each step can be worked out by hand."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalestudy.core.errors import StudyError
from scalestudy.sync.attributes import Attributes
from scalestudy.sync.conservative import Conservative
from scalestudy.sync.interfaces import even_parts, pieces, size_of
from scalestudy.sync.local_sgd import LocalSGD
from scalestudy.sync.worker_view import Worker


class Quadratic:
    """One weight, which starts at 0. A batch is the curvature and the minimum of its loss."""

    def __init__(self):
        self.shapes = {"weight": (1,)}
        self.drain, self.address = lambda: None, lambda value: None
        self.from_numpy, self.to_numpy, self.cast = np.asarray, np.copy, np.asarray

    def flatten(self, weights, gradients):
        self.weights, self.gradients = weights, gradients

    def backward(self, batch, scale):
        curvature, minimum = batch
        loss = curvature * (self.weights[0] - minimum) ** 2 / 2
        self.gradients[:] = curvature * (self.weights - minimum)
        return lambda: loss

    def open_update(self, gradients, part, state):
        return lambda lr: np.subtract(self.weights, lr * gradients, out=self.weights)


def on_two_workers(algorithm, steps, **options):
    """Each worker's weight, loss and bytes after each step at a rate of 0.1."""
    barrier, posted = Barrier(2, timeout=10), {}

    def work(rank):
        def total(vector):
            posted[rank] = vector.copy()
            barrier.wait()
            vector[:] = posted[0] + posted[1]
            barrier.wait()

        worker = Worker(Quadratic(), SimpleNamespace(rank=rank), SimpleNamespace(sum=total), 2, {})
        step = algorithm(worker, **options).step
        runs = (worker.run(step, [(1, 10), (2, 20)][rank], 0.1) for _ in range(steps))
        return [(worker.weights[0], run.read_loss(), run.sent_bytes) for run in runs]

    with ThreadPoolExecutor(2) as threads:
        return np.array(list(threads.map(work, range(2))))


def test_conservative_matches_a_hand_calculation():
    # With a penalty of 3, the first worker goes 0, 1, 1.6, 1.96 and the second 0, 4, 6, 7.
    # From their mean, 4.48, they go on to 5.56192 and 9.912, as each step is 0.6 or 0.5 of the one before.
    first, second = on_two_workers(Conservative, 2, inner_steps=3, penalty=3)
    assert first[:, 0] == pytest.approx([4.48, (5.56192 + 9.912) / 2])
    assert second[:, 0] == pytest.approx(first[:, 0])
    assert (first[0, 1], second[0, 1]) == (50, 400)


def test_local_sgd_sends_only_after_every_k_steps():
    first, second = on_two_workers(LocalSGD, 3, k=2)
    assert first[:, 0] == pytest.approx([1, 4.55, 5.095])
    assert second[:, 0] == pytest.approx([4, 4.55, 7.64])
    assert first[:, 2].tolist() == [0, 4, 0]


@pytest.fixture
def worker():
    return Worker(Quadratic(), SimpleNamespace(rank=0), None, 2, {})


def test_a_step_without_a_backward_pass_is_an_error(worker):
    with pytest.raises(StudyError, match="never called"):
        worker.run(worker.update, (1, 1), 0.1)


def test_gradients_of_another_size_are_an_error(worker):
    with pytest.raises(ValueError, match="has 1 values"):
        worker.gradients = np.zeros(2)


def test_an_attribute_that_cannot_be_saved_is_named_as_the_cause(worker):
    with pytest.raises(StudyError, match=r"cannot be saved for a resume.*lambda"):
        Attributes(SimpleNamespace(rule=lambda: 1), worker, Quadratic()).save()


@given(st.lists(st.lists(st.integers(1, 5), min_size=1, max_size=3), min_size=1, max_size=5), st.integers(1, 7))
def test_the_workers_pieces_cover_each_weight_once_and_keep_its_kind(sizes, workers):
    shapes = {str(place): tuple(shape) for place, shape in enumerate(sizes)}
    covered = np.zeros(size_of(shapes))
    for part in even_parts(len(covered), workers):
        for name, place, shape in pieces(shapes, part):
            covered[place].reshape(shape)[...] += 1
            assert (len(shape) > 1) == (len(shapes[name]) > 1)
    assert (covered == 1).all()
