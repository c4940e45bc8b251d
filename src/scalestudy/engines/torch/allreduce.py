"""`sync: allreduce` and `fp16`: DistributedDataParallel. One device takes the same path without it."""

import contextlib
import math
from inspect import signature
from typing import Any

from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel

from scalestudy.core.cell import Cell
from scalestudy.core.traffic import all_reduce_bytes
from scalestudy.engines.torch.optimizer import Updater
from scalestudy.engines.torch.replica import TorchReplica
from scalestudy.store.checkpoint import Arrays
from scalestudy.training.interfaces import Passes, Step, Sync

# Batch-norm's statistics stay each device's own until a validation averages them, also after a resume. The arguments
# for that differ by release.
_TAKEN = signature(DistributedDataParallel).parameters
_OWN_BUFFERS = {key: False for key in ("init_sync", "forward_sync_buffers") if key in _TAKEN}
_OWN_BUFFERS |= {} if "forward_sync_buffers" in _TAKEN else {"broadcast_buffers": False}


def data_parallel(net: Any, group: Any) -> Any:
    return DistributedDataParallel(net, process_group=group, gradient_as_bucket_view=True, **_OWN_BUFFERS)


class AllReduce(Sync):
    def __init__(self, cell: Cell, replica: TorchReplica, group: Any | None, state: Arrays) -> None:
        self._replica, self._update = replica, Updater(cell, replica.parameters, replica.scaler, state)
        model, self._unsynced, self._sync_seconds = replica.net, contextlib.nullcontext, 0.0
        self._bytes = all_reduce_bytes(sum(one.nbytes for one in replica.parameters.values()), cell.devices)
        if group is not None:
            model = data_parallel(model, group)
            self._unsynced, self._sync_seconds = model.no_sync, math.nan  # It overlaps the backward pass.
            if cell.sync == "fp16":
                model.register_comm_hook(group, fp16_compress_hook)
                self._bytes /= 2
        self._model = replica.compiled(model)

    def state(self) -> Arrays:
        return self._update.state()

    def step(self, batch: Passes, lr: float) -> Step:
        read_loss = self._replica.backward(self._model, batch, self._unsynced)
        self._update(lr)
        return Step(read_loss, self._sync_seconds, self._bytes, self._replica.read_forward_seconds)
