"""A sync that uses all that `worker` offers, and whose attributes are of every kind that a checkpoint must keep."""

import numpy as np


class RunningMean:
    """A checkpoint's pickle names this class by the module that scalestudy loaded this file as."""

    def __init__(self, size, decay):
        self.values, self.decay = np.zeros(size, np.float32), decay

    def add(self, values):
        self.values = self.decay * self.values + (1 - self.decay) * values
        return self.values


class Smoothed:
    def __init__(self, worker, decay=0.5):
        self.worker = worker
        self.gradient_mean = RunningMean(worker.size, decay)
        first_shape, *_ = worker.shapes.values()
        self.first_layer = worker.weights[: int(np.prod(first_shape))]  # A view, which must stay one.
        self.steps = 0

    def step(self, lr):
        worker = self.worker
        assert self.steps == worker.steps_done
        worker.backward()
        smoothed = self.gradient_mean.add(worker.numpy(worker.gradients))
        of_neighbour = worker.exchange(smoothed, to=worker.rank + 1, source=worker.rank - 1)
        worker.gradients = (of_neighbour + sum(worker.gather(smoothed)) / worker.workers) / 2
        worker.average(worker.gradients, wire="float32")
        worker.update(lr)
        self.first_layer *= 0.999
        self.steps += 1
