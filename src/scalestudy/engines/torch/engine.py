"""Puts the PyTorch engine together for one worker."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from scalestudy.core.cell import NO_SYNC, Cell
from scalestudy.core.errors import StudyError
from scalestudy.engines.torch.allreduce import AllReduce
from scalestudy.engines.torch.flat import TorchCollectives, TorchFlat
from scalestudy.engines.torch.hybrid import Hybrid
from scalestudy.engines.torch.local_sgd import LocalSGD
from scalestudy.engines.torch.replica import TorchReplica
from scalestudy.engines.torch.world import TorchWorld
from scalestudy.store.checkpoint import Arrays
from scalestudy.sync.runner import Runner
from scalestudy.sync.sharded import Sharded
from scalestudy.training.interfaces import Alone, Replica, Sync, World
from scalestudy.training.schedule import Schedule


class TorchEngine:
    def __init__(self, cell: Cell, workers: int, model_file: Path | None) -> None:
        if cell.engine_version not in (version := str(torch.__version__), version.partition("+")[0]):
            raise StudyError(
                f"the cell is named for PyTorch {cell.engine_version}, but this Python has {version}; "
                f"set `engines.torch.version: {version}`"
            )
        self._cell, self._model_file = cell, model_file
        self._joined = TorchWorld(workers) if workers > 1 else None
        self.world: World = self._joined or Alone()
        self.versions: dict[str, str] = {}

    def open_replica(self, device: str, numbers: list[int]) -> Replica:
        self._replica = TorchReplica(self._cell, self.world.rank, self._open(device, numbers[0]), self._model_file)
        return self._replica

    def open_messages(self, device: str, numbers: list[int], sizes: Sequence[int]) -> list[Callable[[], None]]:
        assert self._joined is not None
        own = self._open(device, numbers[0])
        collectives = TorchCollectives(self._joined.group_for(own))

        def send(vector: Any) -> None:
            collectives.sum(vector)
            if vector.is_cuda:
                torch.cuda.synchronize()

        return [partial(send, torch.zeros(size, device=own)) for size in sizes]

    def describe_device(self) -> dict[str, Any]:
        gpu = {"device_model": torch.cuda.get_device_name()} if self._cell.device == "gpu" else {}
        return {"versions": self.versions | {"torch": str(torch.__version__)}, **gpu}

    def _open(self, device: str, number: int) -> Any:
        if device == "cpu":
            return torch.device("cpu")
        if number >= (visible := torch.cuda.device_count()):
            raise StudyError(
                f"hardware.device is gpu and the cell needs GPU number {number}, but PyTorch sees {visible} GPUs; "
                "check `nvidia-smi`, CUDA_VISIBLE_DEVICES, and that the driver is new enough for its CUDA "
                f"({torch.version.cuda or 'it has none'})"
            )
        torch.cuda.set_device(number)
        torch.backends.cudnn.benchmark = True  # As MXNet does by default.
        self.versions = {"cuda": str(torch.version.cuda), "nccl": ".".join(map(str, torch.cuda.nccl.version()))}
        return torch.device("cuda", number)

    def open_sync(self, schedule: Schedule, first_step: int, state: Arrays, file: Path | None) -> Sync:
        cell, replica = self._cell, self._replica
        group = self._joined.group_for(replica.device) if self._joined else None
        if cell.sync in (NO_SYNC, "allreduce", "fp16"):
            return AllReduce(cell, replica, group, state)
        if cell.sync == "local-sgd":
            return LocalSGD(cell, replica, group, first_step, state)
        if cell.sync == "hybrid":
            return Hybrid(cell, replica, group, state)
        flat, collectives = TorchFlat(cell, replica), TorchCollectives(group)
        if cell.sync == "sharded":
            return Sharded(cell, flat, self.world, collectives, state)
        return Runner(cell, file, flat, self.world, collectives, first_step, state)

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, torch.OutOfMemoryError) and self._cell.device == "gpu"

    def close(self) -> None:
        if self._joined:
            self._joined.close()
