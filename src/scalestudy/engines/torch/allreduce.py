"""`sync: allreduce`: DistributedDataParallel. One device takes the same path without it."""

import contextlib
import math
from inspect import signature
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from scalestudy.cell import Cell
from scalestudy.engines.torch.optimizer import Updater
from scalestudy.engines.torch.replica import TorchReplica
from scalestudy.store.checkpoint import Arrays
from scalestudy.training.interfaces import Passes, Step

# Batch-norm's statistics stay each device's own until a validation averages them, also after a resume. The arguments
# for that differ by release.
_TAKEN = signature(DistributedDataParallel).parameters
_OWN_BUFFERS = {key: False for key in ("init_sync", "forward_sync_buffers") if key in _TAKEN}
_OWN_BUFFERS |= {} if "forward_sync_buffers" in _TAKEN else {"broadcast_buffers": False}


class AllReduce:
    def __init__(self, cell: Cell, replica: TorchReplica, update: Updater, group: Any | None) -> None:
        self._replica, self._update = replica, update
        model, self._unsynced, self._sync_seconds = replica.net, contextlib.nullcontext, 0.0
        if group is not None:
            model = DistributedDataParallel(model, process_group=group, gradient_as_bucket_view=True, **_OWN_BUFFERS)
            self._unsynced, self._sync_seconds = model.no_sync, math.nan  # It overlaps the backward pass.
        self._model = torch.compile(model) if cell.compile else model

    def state(self) -> Arrays:
        return self._update.state()

    def step(self, batch: Passes, lr: float) -> Step:
        read_loss = self._replica.backward(self._model, batch, self._unsynced)
        self._update(lr)
        return Step(read_loss, self._sync_seconds)
