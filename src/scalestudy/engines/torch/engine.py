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
from scalestudy.engines.torch.local_sgd import TorchLocalSGD
from scalestudy.engines.torch.replica import TorchReplica
from scalestudy.engines.torch.world import TorchWorld
from scalestudy.store.checkpoint import Arrays
from scalestudy.sync.runner import Runner
from scalestudy.sync.sharded import Sharded
from scalestudy.training.interfaces import Alone, Replica, Sync, World
from scalestudy.training.schedule import Schedule


class TorchEngine:
    def __init__(self, cell: Cell, workers: int, model_file: Path | None) -> None:
        version = str(torch.__version__)
        if cell.engine_version not in (version, version.partition("+")[0]):
            raise StudyError(
                f"the cell is named for PyTorch {cell.engine_version}, but this Python has {version}; "
                f"set `engines.torch.version: {version}`"
            )
        self._cell, self._model_file = cell, model_file
        self._torch_world = TorchWorld(workers) if workers > 1 else None
        self.world: World = self._torch_world or Alone()
        self.versions: dict[str, str] = {}

    def open_replica(self, device: str, device_numbers: list[int]) -> Replica:
        torch_device = self._open_device(device, device_numbers[0])
        self._replica = TorchReplica(self._cell, self.world.rank, torch_device, self._model_file)
        return self._replica

    def open_messages(self, device: str, device_numbers: list[int], sizes: Sequence[int]) -> list[Callable[[], None]]:
        assert self._torch_world is not None
        torch_device = self._open_device(device, device_numbers[0])
        collectives = TorchCollectives(self._torch_world.group_for(torch_device))

        def send(vector: Any) -> None:
            collectives.sum(vector)
            if vector.is_cuda:
                torch.cuda.synchronize()

        return [partial(send, torch.zeros(size, device=torch_device)) for size in sizes]

    def describe_device(self) -> dict[str, Any]:
        gpu = {"device_model": torch.cuda.get_device_name()} if self._cell.device == "gpu" else {}
        return {"versions": self.versions | {"torch": str(torch.__version__)}, **gpu}

    def _open_device(self, device: str, number: int) -> Any:
        if device == "cpu":
            return torch.device("cpu")
        visible = torch.cuda.device_count()
        if number >= visible:
            raise StudyError(
                f"hardware.device is gpu and the cell needs GPU number {number}, but PyTorch sees {visible} GPUs; "
                "check `nvidia-smi`, CUDA_VISIBLE_DEVICES, and that the driver is new enough for its CUDA "
                f"({torch.version.cuda or 'it has none'})"
            )
        torch.cuda.set_device(number)
        torch.backends.cudnn.benchmark = True  # MXNet also chooses its kernels by timing them.
        self.versions = {"cuda": str(torch.version.cuda), "nccl": ".".join(map(str, torch.cuda.nccl.version()))}
        return torch.device("cuda", number)

    def open_sync(self, schedule: Schedule, first_step: int, state: Arrays, sync_file: Path | None) -> Sync:
        cell, replica = self._cell, self._replica
        group = self._torch_world.group_for(replica.device) if self._torch_world else None
        if cell.sync in (NO_SYNC, "allreduce", "fp16"):
            return AllReduce(cell, replica, group, state)
        if cell.sync == "local-sgd":
            return TorchLocalSGD(cell, replica, group, first_step, state)
        if cell.sync == "hybrid":
            return Hybrid(cell, replica, group, state)
        flat, collectives = TorchFlat(cell, replica), TorchCollectives(group)
        if cell.sync == "sharded":
            return Sharded(cell, flat, self.world, collectives, state)
        return Runner(cell, sync_file, flat, self.world, collectives, first_step, state)

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, torch.OutOfMemoryError) and self._cell.device == "gpu"

    def close(self) -> None:
        if self._torch_world:
            self._torch_world.close()
