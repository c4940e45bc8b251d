"""`sync: ps`: MXNet's own parameter server. Workers push gradients; the servers update, and workers pull weights."""

import math
import os

import mxnet as mx

from scalestudy.engines.mxnet import optimizer
from scalestudy.engines.mxnet.replica import MXNetReplica
from scalestudy.engines.mxnet.server_optimizer import Resumable
from scalestudy.store.checkpoint import Arrays
from scalestudy.training.interfaces import Passes, Step
from scalestudy.training.schedule import RateByUpdate, Schedule


class ParameterServer:
    def __init__(self, schedule: Schedule, replica: MXNetReplica, first_step: int, state: Arrays) -> None:
        cell = schedule.cell
        self._replica = replica
        if cell.optimizer == "lars":  # It needs the length of a whole array, and large ones are split over servers.
            os.environ["MXNET_KVSTORE_BIGARRAY_BOUND"] = str(2**31 - 1)
        # dist_device_sync sums a worker's gradients on its devices before they go to the servers.
        self._store = mx.kv.create("dist_device_sync" if cell.worker_per_node else "dist_sync")
        self._arrays = [(parameter.list_grad(), parameter.list_data()) for parameter in replica.parameters]
        # Keys that differ by a multiple of the number of servers, and have one size, are stored alike.
        offset = len(self._arrays) * len(cell.layout)
        self._slots = {
            name + slot: (number * offset + key, replica.parameters[key].shape)
            for number, slot in enumerate(optimizer.slots(cell) if cell.measure == "convergence" else [], start=1)
            for key, name in enumerate(replica.names)
        }
        remote = optimizer.create(cell, replica.parameters, first_step)
        # The servers get one pickled copy of the optimiser, and never hear of a rate that is set later.
        remote.lr_scheduler = RateByUpdate(schedule)
        self._store.set_optimizer(Resumable(remote, offset) if self._slots else remote)
        for key, (_, weights) in enumerate(self._arrays):
            self._store.broadcast(key, weights[0], out=weights)
        for name, (key, shape) in self._slots.items():
            values = mx.nd.array(state[name]) if state else mx.nd.zeros(shape)
            self._store.init(key, values)
            self._store.push(key, values)
        # A first push that overtakes the initial values is taken for the weights.
        replica.drain()

    def state(self) -> Arrays:
        pulled = {name: mx.nd.empty(shape) for name, (_, shape) in self._slots.items()}
        for name, (key, _) in self._slots.items():
            self._store.pull(key, out=pulled[name])
        return {name: values.asnumpy() for name, values in pulled.items()}

    def step(self, batch: Passes, lr: float) -> Step:
        read_loss = self._replica.backward(batch)
        for key, (gradients, weights) in enumerate(self._arrays):
            self._store.pushpull(key, gradients, out=weights, priority=-key)
        return Step(read_loss, math.nan)  # Pushes overlap the backward pass, and pulls the next forward pass.
