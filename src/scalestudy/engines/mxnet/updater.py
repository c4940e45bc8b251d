"""The update inside a worker, and the sync of a cell that needs no more than that."""

from typing import Any

import mxnet as mx
import numpy as np

from scalestudy.core.cell import Cell
from scalestudy.engines.mxnet import optimizer
from scalestudy.engines.mxnet.replica import MXNetReplica
from scalestudy.store.checkpoint import Arrays
from scalestudy.training.interfaces import Passes, Step, Sync

_COUNT = ":updates"  # The name in a checkpoint of the number of updates so far.


class Updater:
    """Applies gradients, which are sums over some `samples`, to weights in one context, as Gluon's Trainer does."""

    def __init__(self, cell: Cell, weights: dict[str, Any], state: Arrays, samples: int) -> None:
        self._weights = list(weights.values())
        updates = int(state[_COUNT][0]) if state else 0
        self._optimizer = optimizer.create(cell, self._weights, updates, samples)
        self._update = mx.optimizer.get_updater(self._optimizer)
        self._slots: dict[str, Any] = {}
        for index, (name, weight) in enumerate(weights.items()):
            keys = [name + slot for slot in optimizer.slots(cell)]
            if state:
                slots = [mx.nd.array(state[key], ctx=weight.context) for key in keys]
            else:
                slots = [mx.nd.zeros(weight.shape, weight.context) for _ in keys]
            self._slots.update(zip(keys, slots, strict=True))
            self._update.states[index] = optimizer.as_state(slots)
            self._update.states_synced[index] = True

    @classmethod
    def of(cls, cell: Cell, replica: MXNetReplica, state: Arrays) -> "Updater":
        """Of the weights in the replica's first context."""
        arrays = [parameter.data(replica.contexts[0]) for parameter in replica.parameters]
        weights = dict(zip(replica.names, arrays, strict=True))
        # Gradients arrive summed over the global batch. A worker's batch here would multiply the learning rate by N.
        return cls(cell, weights, state, cell.global_batch)

    def state(self) -> Arrays:
        count = np.array([self._optimizer.num_update])
        return {key: values.asnumpy() for key, values in self._slots.items()} | {_COUNT: count}

    def __call__(self, gradients: list[Any], lr: float, first_index: int = 0) -> None:
        """The gradients are those of the weights from `first_index` on."""
        self._optimizer.lr = lr
        if self._optimizer.aggregate_num:
            stop = first_index + len(gradients)
            self._update(list(range(first_index, stop)), gradients, self._weights[first_index:stop])
            return
        # With no arrays to group for one kernel, MXNet's updater would only add its own time.
        for index, gradient in enumerate(gradients, first_index):
            self._optimizer.update_multi_precision(index, self._weights[index], gradient, self._update.states[index])


class NoSync(Sync):
    """The sync of a cell with one device, which has nothing to exchange; and that of any worker alone."""

    def __init__(self, replica: MXNetReplica, update: Updater) -> None:
        self._replica = replica
        self._update = update
        self._gradients = [parameter.grad(replica.contexts[0]) for parameter in replica.parameters]

    def state(self) -> Arrays:
        return self._update.state()

    def step(self, batch: Passes, lr: float) -> Step:
        read_loss = self._replica.backward(batch)
        self._update(self._gradients, lr)
        return Step(read_loss, 0.0, 0.0)
