"""The update inside a worker, and the sync of a cell that needs no more than that."""

from typing import Any

import mxnet as mx

from scalestudy.cell import Cell
from scalestudy.engines.mxnet import optimizer
from scalestudy.engines.mxnet.replica import MXNetReplica
from scalestudy.store.checkpoint import Arrays
from scalestudy.training.interfaces import Passes, Step


class Updater:
    """Applies gradients to the weights of a replica with one context, as Gluon's Trainer does."""

    def __init__(self, cell: Cell, replica: MXNetReplica, first_step: int, state: Arrays) -> None:
        self._optimizer = optimizer.create(cell, replica.parameters, first_step)
        self._update = mx.optimizer.get_updater(self._optimizer)
        self._weights = [parameter.data() for parameter in replica.parameters]
        self._slots: dict[str, Any] = {}
        for index, (name, weight) in enumerate(zip(replica.names, self._weights, strict=True)):
            own = {
                key: mx.nd.array(state[key], ctx=weight.context) if state else mx.nd.zeros(weight.shape, weight.context)
                for key in (name + slot for slot in optimizer.slots(cell))
            }
            self._slots |= own
            self._update.states[index] = optimizer.as_state(list(own.values()))
            self._update.states_synced[index] = True

    def state(self) -> Arrays:
        return {key: values.asnumpy() for key, values in self._slots.items()}

    def __call__(self, gradients: list[Any], lr: float) -> None:
        self._optimizer.lr = lr
        self._update(list(range(len(self._weights))), gradients, self._weights)


class NoSync:
    """One device."""

    def __init__(self, replica: MXNetReplica, update: Updater) -> None:
        self._replica = replica
        self._update = update
        self._gradients = [parameter.grad() for parameter in replica.parameters]

    def state(self) -> Arrays:
        return self._update.state()

    def step(self, batch: Passes, lr: float) -> Step:
        read_loss = self._replica.backward(batch)
        self._update(self._gradients, lr)
        return Step(read_loss, 0.0)
