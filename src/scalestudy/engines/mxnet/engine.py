"""Puts the MXNet engine together for one worker."""

from pathlib import Path
from typing import TYPE_CHECKING

import mxnet as mx

from scalestudy.cell import NO_SYNC, Cell
from scalestudy.engines.mxnet import devices
from scalestudy.engines.mxnet.allreduce import AllReduce
from scalestudy.engines.mxnet.ps import ParameterServer
from scalestudy.engines.mxnet.replica import MXNetReplica
from scalestudy.engines.mxnet.updater import NoSync, Updater
from scalestudy.errors import StudyError
from scalestudy.store.checkpoint import Arrays
from scalestudy.training.interfaces import Alone, Replica, Sync, World
from scalestudy.training.schedule import Schedule

if TYPE_CHECKING:
    from scalestudy.engines.mxnet.world import MPIWorld


class MXNetEngine:
    is_out_of_memory = staticmethod(devices.is_out_of_memory)

    def __init__(self, cell: Cell, workers: int, model_file: Path | None) -> None:
        if mx.__version__ != cell.engine_version:
            raise StudyError(
                f"the cell is named for MXNet {cell.engine_version}, but this Python has {mx.__version__}; "
                f"set `engines.mxnet.version: {mx.__version__}`"
            )
        self._cell, self._model_file = cell, model_file
        self._mpi: MPIWorld | None = None
        if workers > 1:
            from scalestudy.engines.mxnet import world  # The import starts MPI.

            self._mpi = world.MPIWorld(workers)
        self.world: World = self._mpi or Alone()
        self.versions = {"mpi": self._mpi.version} if self._mpi else {}

    def open_replica(self, device: str, numbers: list[int]) -> Replica:
        self._replica = MXNetReplica(
            self._cell, self.world.rank, devices.open_contexts(device, numbers), self._model_file
        )
        return self._replica

    def open_sync(self, schedule: Schedule, first_step: int, state: Arrays) -> Sync:
        if self._cell.sync == "ps":
            return ParameterServer(schedule, self._replica, first_step, state)
        update = Updater(self._cell, self._replica, first_step, state)
        if self._cell.sync == NO_SYNC:
            return NoSync(self._replica, update)
        assert self._mpi is not None
        (context,) = self._replica.contexts
        direct = context.device_type == "cpu" or self._mpi.takes_gpu_memory
        host = None if direct else mx.cpu_pinned(context.device_id)
        return AllReduce(self._replica, update, self._mpi, host)

    def close(self) -> None:
        if self._mpi:
            self._mpi.close()
