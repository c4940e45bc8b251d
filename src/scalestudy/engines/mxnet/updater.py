"""The update inside a worker, and the sync of a cell that needs no more than that."""

from typing import Any

import mxnet as mx
import numpy as np

from scalestudy.core.cell import Cell
from scalestudy.engines.mxnet import optimizer
from scalestudy.engines.mxnet.replica import MXNetReplica
from scalestudy.store.checkpoint import Arrays
from scalestudy.training.interfaces import Passes, Step, Sync

_COUNT = ":updates"
_LARGE = 50_000


class Updater:
    """Applies gradients, which are sums over some `samples`, to weights in one context, as Gluon's Trainer does."""

    def __init__(self, cell: Cell, weights: dict[str, Any], state: Arrays, samples: int) -> None:
        self._weights = list(weights.values())
        self._optimizer = optimizer.create(cell, self._weights, int(state[_COUNT][0]) if state else 0, samples)
        # The kernel that updates several arrays at once saves calls, but on a CPU is slower for large arrays.
        if cell.device == "cpu" and max(weight.size for weight in self._weights) > _LARGE:
            self._optimizer.aggregate_num = 0
        self._update = mx.optimizer.get_updater(self._optimizer)
        self._slots: dict[str, Any] = {}
        for index, (name, weight) in enumerate(weights.items()):
            own = {
                key: mx.nd.array(state[key], ctx=weight.context) if state else mx.nd.zeros(weight.shape, weight.context)
                for key in (name + slot for slot in optimizer.slots(cell))
            }
            self._slots |= own
            self._update.states[index] = optimizer.as_state(list(own.values()))
            self._update.states_synced[index] = True

    @classmethod
    def of(cls, cell: Cell, replica: MXNetReplica, state: Arrays) -> "Updater":
        weights = {name: one.data() for name, one in zip(replica.names, replica.parameters, strict=True)}
        # Gradients arrive summed over the global batch. Dividing by a worker's batch would multiply the rate by N.
        return cls(cell, weights, state, cell.global_batch)

    def state(self) -> Arrays:
        count = np.array([self._optimizer.num_update])
        return {key: values.asnumpy() for key, values in self._slots.items()} | {_COUNT: count}

    def __call__(self, gradients: list[Any], lr: float, first: int = 0) -> None:
        self._optimizer.lr = lr
        self._update(list(range(first, first + len(gradients))), gradients, self._weights[first:][: len(gradients)])


class NoSync(Sync):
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
        return Step(read_loss, 0.0, 0.0)
