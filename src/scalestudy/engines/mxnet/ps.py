"""`sync: ps`: MXNet's own parameter server. Workers push gradients; the servers update, and workers pull weights."""

import math

import mxnet as mx

from scalestudy.engines.mxnet import optimizer
from scalestudy.engines.mxnet.replica import MXNetReplica, Placed
from scalestudy.training.interfaces import Step
from scalestudy.training.schedule import RateByUpdate, Schedule


class ParameterServer:
    def __init__(self, schedule: Schedule, replica: MXNetReplica) -> None:
        cell = schedule.cell
        self._replica = replica
        # dist_device_sync sums a worker's gradients on its devices before they go to the servers.
        self._store = mx.kv.create("dist_device_sync" if cell.worker_per_node else "dist_sync")
        # The servers get one pickled copy of the optimiser, and never hear of a rate that is set later.
        remote = optimizer.create(cell)
        remote.lr_scheduler = RateByUpdate(schedule)
        self._store.set_optimizer(remote)
        self._arrays = [(parameter.list_grad(), parameter.list_data()) for parameter in replica.parameters]
        for key, (_, weights) in enumerate(self._arrays):
            self._store.broadcast(key, weights[0], out=weights)
        # A first push that overtakes the initial values is taken for the weights.
        replica.drain()

    def step(self, batch: Placed, lr: float) -> Step:
        read_loss = self._replica.backward(batch)
        for key, (gradients, weights) in enumerate(self._arrays):
            self._store.pushpull(key, gradients, out=weights, priority=-key)
        return Step(read_loss, math.nan)  # Pushes overlap the backward pass, and pulls the next forward pass.
