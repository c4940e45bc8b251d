"""MXNet's own optimiser, set up the same way wherever it runs."""

from typing import Any

import mxnet as mx

from scalestudy.cell import Cell
from scalestudy.engines.mxnet.replica import MXNetReplica, Placed
from scalestudy.store.checkpoint import Arrays
from scalestudy.training.interfaces import Step


def settings(cell: Cell) -> dict[str, float]:
    # Gradients arrive summed over the whole global batch. Dividing by a worker's batch would multiply the rate by N.
    return {
        "learning_rate": cell.lr,
        "momentum": cell.momentum,
        "wd": cell.weight_decay,
        "rescale_grad": 1 / cell.global_batch,
    }


class Updater:
    """Applies gradients to the weights of a replica with one context, as Gluon's Trainer does."""

    def __init__(self, cell: Cell, replica: MXNetReplica, gradients: list[Any], state: Arrays) -> None:
        self._optimizer = mx.optimizer.SGD(**settings(cell))
        self._update = mx.optimizer.get_updater(self._optimizer)
        self._gradients = gradients
        self._names = replica.names
        self._weights = [parameter.data() for parameter in replica.parameters]
        for index, name in enumerate(self._names if state else []):
            self._update.states[index] = mx.nd.array(state[name], ctx=replica.contexts[0])
            self._update.states_synced[index] = True

    def state(self) -> Arrays:
        return {self._names[index]: one.asnumpy() for index, one in self._update.states.items() if one is not None}

    def __call__(self, lr: float) -> None:
        self._optimizer.lr = lr
        self._update(list(range(len(self._weights))), self._gradients, self._weights)


class NoSync:
    """One device."""

    def __init__(self, cell: Cell, replica: MXNetReplica, state: Arrays) -> None:
        self._replica = replica
        self._update = Updater(cell, replica, [parameter.grad() for parameter in replica.parameters], state)

    def state(self) -> Arrays:
        return self._update.state()

    def step(self, batch: Placed, lr: float) -> Step:
        read_loss = self._replica.backward(batch)
        self._update(lr)
        return Step(read_loss, 0.0)
