"""One worker's model on its device."""

import contextlib
import importlib
import math
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
import torch
from numpy.typing import NDArray

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.store.checkpoint import Arrays
from scalestudy.tasks.interfaces import Batch
from scalestudy.tasks.registry import task_of
from scalestudy.training.interfaces import Passes

_HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


class TorchTaskModule(Protocol):
    """The functions of a task's module in this package, which is named after the task."""

    def build_model(self, cell: Cell, model_file: Path | None) -> Any:
        """The `torch.nn.Module`, initialised on the CPU."""

    def loss(self, outputs: Any, targets: Any) -> Any:
        """The mean training loss of a batch."""

    def tally(self, outputs: Any, targets: NDArray[Any]) -> NDArray[np.float64]:
        """The task's sums over a scoring batch."""


class TorchReplica:
    def __init__(self, cell: Cell, rank: int, device: Any, model_file: Path | None) -> None:
        self.device, self._cell, self._rank = device, cell, rank
        self._task = cast(TorchTaskModule, importlib.import_module(f"{__package__}.{task_of(cell).name}"))
        torch.manual_seed(cell.seed)  # The model is built on the CPU, so a seed gives the same weights on every device.
        self.net = self._task.build_model(cell, model_file).to(device)
        if not self.net.training:
            raise StudyError(f"{cell.model} returns a model in evaluation mode, which would not train as usual")
        self._memory_format = torch.channels_last if cell.channels_last else torch.contiguous_format
        if cell.channels_last:
            self.net.to(memory_format=self._memory_format)
        self.parameters = {name: weight for name, weight in self.net.named_parameters() if weight.requires_grad}
        self._statistics = {name: buffer for name, buffer in self.net.named_buffers() if buffer.is_floating_point()}
        self.scaler = torch.amp.GradScaler(device.type, enabled=cell.precision == "fp16")
        self._is_seeded = False
        self.read_forward_seconds: Callable[[], float] = lambda: math.nan  # Gives the latest step's forward pass.

    def seed_step(self, step: int) -> None:
        if self._cell.measures_convergence or not self._is_seeded:
            seed = int(np.random.SeedSequence([self._cell.seed, self._rank, step]).generate_state(1)[0])
            generator = torch.cuda if self.device.type == "cuda" else torch.default_generator
            generator.manual_seed(seed)
            self._is_seeded = True

    def _on_device(self, values: NDArray[Any]) -> Any:
        tensor = torch.from_numpy(values)
        # From memory that is not pinned, a copy to a GPU would wait for the device.
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor

    def _place_inputs(self, inputs: NDArray[Any]) -> Any:
        return self._on_device(inputs).contiguous(memory_format=self._memory_format)

    def place(self, batch: Batch) -> tuple[Any, Any]:
        inputs, targets = batch
        return self._place_inputs(inputs), self._on_device(targets)

    def compiled(self, model: Any) -> Any:
        return torch.compile(model) if self._cell.compile else model

    def _loss(self, model: Any, inputs: Any, targets: Any) -> Any:
        half_type = _HALF_TYPES.get(self._cell.precision)
        with torch.autocast(self.device.type, half_type) if half_type else contextlib.nullcontext():
            outputs = model(inputs)
            if not torch.is_tensor(outputs):
                raise StudyError(f"in training, {self._cell.model} gives a {type(outputs).__name__}; give one tensor")
            return self._task.loss(outputs, targets)

    def backward(self, model: Any, batch: Passes, unsynced: Callable[[], Any]) -> Callable[[], float]:
        """Queue both passes through `model`, which wraps the net. The gradients are means over the worker's samples.

        `unsynced` gives a context in which `model` keeps its gradients to itself.
        """
        if len(batch) > 1:
            return self._accumulate(model, batch, unsynced)
        clock = _Clock(self.device)
        loss = self._loss(model, *batch[0]())
        clock.stop()
        self.read_forward_seconds = clock.read
        read_loss = _loss_reader(loss.detach())
        self.scaler.scale(loss).backward()
        return read_loss

    def _accumulate(self, model: Any, batch: Passes, unsynced: Callable[[], Any]) -> Callable[[], float]:
        """Each simulated device starts from the step's running statistics, and they end as the mean of all."""
        statistics = list(self._statistics.values())
        statistics_at_start = [buffer.clone() for buffer in statistics]
        means = [torch.zeros_like(buffer) for buffer in statistics]
        mean_loss = 0.0
        for number, place_pass in enumerate(batch, start=1):
            is_last = number == len(batch)
            with contextlib.nullcontext() if is_last else unsynced():
                loss = self._loss(model, *place_pass()) / len(batch)
                self.scaler.scale(loss).backward()
            mean_loss += loss.item()
            for buffer, at_start, mean in zip(statistics, statistics_at_start, means, strict=True):
                mean.add_(buffer, alpha=1 / len(batch))
                buffer.copy_(mean if is_last else at_start)
        return lambda: mean_loss

    def gradient(self, batch: Batch) -> NDArray[np.float32]:
        try:
            loss = self.scaler.scale(self._loss(self.net, *self.place(batch)))
            parts = torch.autograd.grad(loss, list(self.parameters.values()), materialize_grads=True)
            return np.asarray(torch.cat([part.flatten() for part in parts]).cpu().numpy() / self.scaler.get_scale())
        except torch.OutOfMemoryError:  # A compiled model may fit where this does not, and the cell must go on.
            return np.full(1, np.nan, dtype=np.float32)

    def drain(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def tally(self, batch: Batch) -> NDArray[np.float64]:
        inputs, targets = batch
        with evaluating(self.net):
            return self._task.tally(self.net(self._place_inputs(inputs)), targets)

    @property
    def size_bytes(self) -> int:
        """The size of the weights, and so of their gradients."""
        return sum(weight.nbytes for weight in self.parameters.values())

    def weights(self) -> Arrays:
        return as_arrays(self.parameters)

    def fingerprint(self) -> bytes:
        sums = torch.stack([weight.detach().sum() for weight in self.parameters.values()])
        return bytes(sums.cpu().numpy())

    def statistics(self) -> Arrays:
        return as_arrays(self._statistics)

    def load(self, arrays: Arrays) -> None:
        named = self.parameters | self._statistics
        for name, values in arrays.items():
            named[name].detach().copy_(torch.from_numpy(np.asarray(values)))

    def describe(self) -> dict[str, Any]:
        versions = {
            name: str(sys.modules[name].__version__) for name in ("torch", "torchvision") if name in sys.modules
        }
        description = {"versions": versions, "parameters": sum(weight.numel() for weight in self.parameters.values())}
        if self.device.type == "cuda":
            description["device_model"] = torch.cuda.get_device_name(self.device)
            description["peak_device_bytes"] = torch.cuda.max_memory_reserved(self.device)
        return description


def as_arrays(tensors: dict[str, Any]) -> Arrays:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


@contextlib.contextmanager
def evaluating(net: Any) -> Iterator[None]:
    """While it lasts, the net uses no dropout or batch statistics, and keeps no gradients."""
    modes = [(module, module.training) for module in net.modules()]  # A user's model may keep some layers frozen.
    net.eval()
    with torch.no_grad():
        yield
    for module, training in modes:
        module.training = training


def _loss_reader(loss: Any) -> Callable[[], float]:
    """A call that waits for the loss alone. On a GPU, `item` would also wait for all that is queued after it."""
    if loss.device.type != "cuda":
        return lambda: float(loss)
    copy = loss.to("cpu", non_blocking=True)
    copied = torch.cuda.Event()
    copied.record()

    def read() -> float:
        copied.synchronize()
        return float(copy)

    return read


class _Clock:
    """A stopwatch that runs from when it is made. On a GPU it times the device, and only the reading waits."""

    def __init__(self, device: Any) -> None:
        self._on_gpu = device.type == "cuda"
        self._start = self._end = self._now()

    def _now(self) -> Any:
        if not self._on_gpu:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def stop(self) -> None:
        self._end = self._now()

    def read(self) -> float:
        if not self._on_gpu:
            return float(self._end - self._start)
        self._end.synchronize()
        return float(self._start.elapsed_time(self._end)) / 1000
