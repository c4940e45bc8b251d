"""One worker's model on its device."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.engines import own_model
from scalestudy.engines.torch import models
from scalestudy.store.checkpoint import Arrays
from scalestudy.tasks.images.batches import Batch
from scalestudy.training.interfaces import Passes

_HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}


class TorchReplica:
    def __init__(self, cell: Cell, rank: int, device: Any, model_file: Path | None) -> None:
        self.device, self._cell, self._rank = device, cell, rank
        self._layout = torch.channels_last if cell.channels_last else torch.contiguous_format
        self.net = _checked(cell, model_file).to(device)
        if cell.channels_last:
            self.net.to(memory_format=self._layout)
        self.parameters = {name: one for name, one in self.net.named_parameters() if one.requires_grad}
        self._statistics = {name: one for name, one in self.net.named_buffers() if one.is_floating_point()}
        self.scaler = torch.amp.GradScaler(device.type, enabled=cell.precision == "fp16")
        self._seeded = False
        self.read_forward_seconds: Callable[[], float] = lambda: math.nan

    def seed_step(self, step: int) -> None:
        if self._cell.measure == "convergence" or not self._seeded:
            seed = int(np.random.SeedSequence([self._cell.seed, self._rank, step]).generate_state(1)[0])
            (torch.cuda if self.device.type == "cuda" else torch.default_generator).manual_seed(seed)
            self._seeded = True

    def _on_device(self, values: NDArray[Any]) -> Any:
        tensor = torch.from_numpy(values)
        # From memory that is not pinned, a copy to a GPU would wait for the device.
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor

    def place(self, batch: Batch) -> tuple[Any, Any]:
        return self._on_device(batch.images).contiguous(memory_format=self._layout), self._on_device(batch.labels)

    def compiled(self, model: Any) -> Any:
        return torch.compile(model) if self._cell.compile else model

    def _loss(self, model: Any, images: Any, labels: Any) -> Any:
        half = _HALVES.get(self._cell.precision)
        with torch.autocast(self.device.type, half) if half else contextlib.nullcontext():
            if not torch.is_tensor(scores := model(images)):
                raise StudyError(f"in training, {self._cell.model} gives a {type(scores).__name__}; give one tensor")
            return torch.nn.functional.cross_entropy(scores.float(), labels)

    def backward(self, model: Any, batch: Passes, unsynced: Callable[[], Any]) -> Callable[[], float]:
        """Queue both passes through `model`, which wraps the net. The gradients are means over the worker's samples."""
        if len(batch) == 1:
            clock = _Clock(self.device)
            loss = self._loss(model, *batch[0]())
            clock.stop()
            read_loss, self.read_forward_seconds = _reader(loss.detach()), clock.read
            self.scaler.scale(loss).backward()
            return read_loss
        # Each simulated device starts from the step's running statistics, and they end as the mean of all.
        statistics = list(self._statistics.values())
        at_start, means, mean_loss = [one.clone() for one in statistics], list(map(torch.zeros_like, statistics)), 0.0
        for number, placed in enumerate(batch, start=1):
            with unsynced() if number < len(batch) else contextlib.nullcontext():
                loss = self._loss(model, *placed()) / len(batch)
                self.scaler.scale(loss).backward()
            mean_loss += loss.item()
            for one, first, mean in zip(statistics, at_start, means, strict=True):
                mean.add_(one, alpha=1 / len(batch))
                one.copy_(first if number < len(batch) else mean)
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

    def logits(self, images: NDArray[np.float32]) -> NDArray[np.float32]:
        with _scoring(self.net):
            output = self.net(self._on_device(images).contiguous(memory_format=self._layout))
        return np.asarray(output.float().cpu().numpy())

    def weights(self) -> Arrays:
        return as_arrays(self.parameters)

    def fingerprint(self) -> bytes:
        return bytes(torch.stack([one.detach().sum() for one in self.parameters.values()]).cpu().numpy())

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
        found = {"versions": versions, "parameters": sum(one.numel() for one in self.parameters.values())}
        if self.device.type == "cuda":
            found["device_model"] = torch.cuda.get_device_name(self.device)
            found["peak_device_bytes"] = torch.cuda.max_memory_reserved(self.device)
        return found


def as_arrays(tensors: dict[str, Any]) -> Arrays:
    return {name: one.detach().cpu().numpy().copy() for name, one in tensors.items()}


@contextlib.contextmanager
def _scoring(net: Any) -> Iterator[None]:
    modes = [(module, module.training) for module in net.modules()]  # A user's model may keep some layers frozen.
    net.eval()
    with torch.no_grad():
        yield
    for module, training in modes:
        module.training = training


def _reader(loss: Any) -> Callable[[], float]:
    """On a GPU, `item` would also wait for all that is queued later."""
    if loss.device.type != "cuda":
        return lambda: float(loss)
    copy, copied = loss.to("cpu", non_blocking=True), torch.cuda.Event()
    copied.record()

    def read() -> float:
        copied.synchronize()
        return float(copy)

    return read


class _Clock:
    """Runs from when it is made. On a GPU it times the device, and only the reading waits."""

    def __init__(self, device: Any) -> None:
        self._on_gpu = device.type == "cuda"
        self._start = self._end = self._now()

    def _now(self) -> Any:
        if not self._on_gpu:
            return time.perf_counter()
        (event := torch.cuda.Event(enable_timing=True)).record()
        return event

    def stop(self) -> None:
        self._end = self._now()

    def read(self) -> float:
        if not self._on_gpu:
            return float(self._end - self._start)
        self._end.synchronize()
        return float(self._start.elapsed_time(self._end)) / 1000


def _checked(cell: Cell, model_file: Path | None) -> Any:
    """Built on the CPU, so that a seed gives the same weights on every device."""
    torch.manual_seed(cell.seed)
    with own_model.explained(cell, (RuntimeError, AssertionError)):
        net = own_model.build(cell, model_file, torch.nn.Module) if cell.has_own_model else models.build(cell)
        with _scoring(net):  # This also gives lazy layers their shapes.
            output = net(torch.zeros(1, cell.channels, cell.image_size, cell.image_size))
    if not net.training:
        raise StudyError(f"{cell.model} returns a model in evaluation mode, which would not train as usual")
    own_model.check_output(cell, output)
    return net
