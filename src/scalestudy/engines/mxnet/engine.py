"""Puts the MXNet engine together for one worker."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scalestudy.core.cell import NO_SYNC, Cell
from scalestudy.core.errors import StudyError
from scalestudy.engines.imports import without_extras
from scalestudy.engines.mxnet.lazy_operators import lazy_operators
from scalestudy.engines.mxnet.wire import MPIWire
from scalestudy.store.checkpoint import Arrays
from scalestudy.sync.runner import Runner
from scalestudy.sync.sharded import Sharded
from scalestudy.training.interfaces import Alone, Replica, Sync, World
from scalestudy.training.schedule import Schedule

with without_extras(), lazy_operators():  # These are the worker's first imports of MXNet.
    import mxnet as mx

    from scalestudy.engines.mxnet import contexts, ps
    from scalestudy.engines.mxnet.allreduce import AllReduce, Bucket
    from scalestudy.engines.mxnet.flat import MPICollectives, MXNetFlat
    from scalestudy.engines.mxnet.profiler import MXNetRecorder
    from scalestudy.engines.mxnet.replica import MXNetReplica
    from scalestudy.engines.mxnet.updater import NoSync, Updater

if TYPE_CHECKING:
    from scalestudy.engines.mxnet.world import MPIWorld


class MXNetEngine:
    is_out_of_memory = staticmethod(contexts.is_out_of_memory)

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

    def open_replica(self, device: str, device_numbers: list[int]) -> Replica:
        self._replica = MXNetReplica(
            self._cell, self.world.rank, contexts.open_contexts(device, device_numbers), self._model_file
        )
        return self._replica

    def open_sync(self, schedule: Schedule, first_step: int, state: Arrays, sync_file: Path | None) -> Sync:
        cell, replica = self._cell, self._replica
        if cell.has_servers:
            return ps.ParameterServer(schedule, replica, self.world, first_step, state)
        if cell.sync == NO_SYNC:
            return NoSync(replica, Updater.of(cell, replica, state))
        assert self._mpi is not None
        if cell.sync == "allreduce":
            return AllReduce(cell, replica, state, self._mpi, self._host(*replica.contexts))
        flat, collectives = MXNetFlat(cell, replica), MPICollectives(self._mpi)
        if cell.sync == "sharded":
            return Sharded(cell, flat, self.world, collectives, state)
        return Runner(cell, sync_file, flat, self.world, collectives, first_step, state)

    def open_messages(self, device: str, device_numbers: list[int], sizes: Sequence[int]) -> list[Callable[[], None]]:
        self._contexts = contexts.open_contexts(device, device_numbers)
        arrays = [[mx.nd.zeros(size, ctx=context) for context in self._contexts] for size in sizes]
        if self._cell.has_servers:
            return ps.messages(self._cell, arrays)
        assert self._mpi is not None
        host = self._host(*self._contexts)
        return [partial(Bucket(copies, host).send, self._mpi) for copies in arrays]

    def open_ring_messages(self, sizes: Sequence[int]) -> list[Callable[[], None]]:
        return []

    def open_part_messages(self, sizes: Sequence[int]) -> dict[str, list[Callable[[], None]]]:
        if self._cell.has_servers:
            return {}
        assert self._mpi is not None
        ranks, collectives = self._cell.devices, MPICollectives(self._mpi)
        vectors = [mx.nd.zeros(size, ctx=self._contexts[0]) for size in sizes]
        mx.nd.waitall()

        def send(call: Callable[[Any, Sequence[int]], None], vector: Any) -> None:
            call(vector, [vector.size // ranks] * ranks)
            mx.nd.waitall()

        calls = {"all_gather": collectives.all_gather, "reduce_scatter": collectives.reduce_scatter}
        return {name: [partial(send, call, vector) for vector in vectors] for name, call in calls.items()}

    def open_wire(self) -> MPIWire:
        """Under a parameter server too, although that sends its gradients by TCP."""
        assert self._mpi is not None
        return MPIWire(self._mpi, self._cell.device == "gpu")

    def open_recorder(self) -> MXNetRecorder:
        return MXNetRecorder(self._mpi)

    def describe_device(self) -> dict[str, Any]:
        return {"versions": self.versions | {"mxnet": mx.__version__}} | contexts.describe_gpus(self._contexts)

    def _host(self, context: Any) -> Any | None:
        """The context that gradients must go through, if MPI cannot read this one."""
        is_readable = context.device_type == "cpu" or (self._mpi and self._mpi.takes_gpu_memory)
        return None if is_readable else mx.cpu_pinned(context.device_id)

    def close(self) -> None:
        if self._mpi:
            self._mpi.close()
