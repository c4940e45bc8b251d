"""One worker's model on its MXNet contexts."""

import importlib.metadata
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol, cast

import mxnet as mx
import numpy as np
from numpy.typing import NDArray

from scalestudy.core.cell import Cell
from scalestudy.core.measures import Measure
from scalestudy.core.traffic import FLOAT_BYTES
from scalestudy.engines.constants import BUCKET_BYTES
from scalestudy.engines.mxnet.bound_passes import BoundPasses
from scalestudy.engines.mxnet.contexts import describe_gpus, uses_tf32
from scalestudy.engines.mxnet.flops import count_flops
from scalestudy.engines.mxnet.inlet import CallbackInlet
from scalestudy.store.checkpoint import Arrays
from scalestudy.tasks.interfaces import Batch
from scalestudy.tasks.registry import task_of
from scalestudy.training.host_description import MXNET_CPU_SPEED_REVISION
from scalestudy.training.interfaces import Flops, Inlet, Passes, Replica

Placed = list[tuple[Any, Any]]  # The inputs and the targets, for each context.


class MXNetTaskModule(Protocol):
    """The functions of a task's module in this package, which is named after the task."""

    def build_model(self, cell: Cell, model_file: Path | None) -> Any:
        """The Gluon block, initialised on the CPU."""

    def can_hybridize(self, model: str) -> bool: ...

    def build_loss(self, cell: Cell) -> Any:
        """A hybrid block that gives each sample's training loss, from the model's outputs and the targets."""

    def tally(self, outputs: Any, targets: NDArray[Any]) -> NDArray[np.float64]:
        """The task's sums over a scoring batch."""


class MXNetReplica(Replica):
    def __init__(self, cell: Cell, rank: int, contexts: list[Any], model_file: Path | None = None) -> None:
        self.contexts, self._cell = contexts, cell
        self._task = cast(MXNetTaskModule, importlib.import_module(f"{__package__}.{task_of(cell).name}"))
        mx.random.seed(cell.seed)  # The model is built on the CPU, so a seed gives the same weights on every device.
        self._net = self._task.build_model(cell, model_file)
        is_hybrid = isinstance(self._net, mx.gluon.HybridBlock) and self._task.can_hybridize(cell.model)
        # The copy also undoes oneDNN's blocked layout, with which a server is asked for a key before it has it.
        if contexts != [mx.cpu()] or cell.has_servers:
            self._net.collect_params().reset_ctx(contexts)
        # These names go by place in the model. The usual ones carry a counter of the blocks that the process has made.
        named = self._net._collect_params_with_prefix()
        self._weights = {name: parameter for name, parameter in named.items() if parameter.grad_req != "null"}
        self._statistics = {name: parameter for name, parameter in named.items() if parameter.grad_req == "null"}
        self.names = list(self._weights)
        self.parameters = list(self._weights.values())
        self._loss = self._task.build_loss(cell)
        self._predict = self._net
        if is_hybrid and Measure.CONVERGENCE in (cell.measure, cell.sizing):
            # Scoring gets a graph of its own over the same weights, in single precision. Sharing one would plan the
            # training graph's memory again after each validation, on the training clock.
            data = mx.sym.var("data", dtype="float32")
            self._predict = mx.gluon.SymbolBlock(self._net(data), data, params=self._net.collect_params())
        if cell.precision == "fp16":
            # Weights and the loss stay in single precision. The loss is summed over samples, not averaged, which
            # scales the gradients by the global batch and keeps them in half precision's range.
            importlib.import_module("mxnet.contrib.amp").init("float16")
        if is_hybrid:
            self._net.hybridize(static_alloc=True, static_shape=True)
        self._loss.hybridize(static_alloc=True, static_shape=True)
        mx.nd.waitall()
        self._size = sum(int(np.prod(parameter.shape)) for parameter in self.parameters)
        is_on_cpu = contexts[0].device_type == "cpu"
        # A larger model would gain nothing, and its gradients must be ready one by one for a sync to overlap them.
        # A user's own may do what only autograd can.
        is_small = self._size * FLOAT_BYTES <= BUCKET_BYTES
        self._binds_passes = is_on_cpu and is_hybrid and is_small and not cell.has_own_model
        self._bound_passes: list[BoundPasses] = []  # For each context, from its first batch on.
        self._accumulation = cell.accumulation or 1
        self._simulated_devices = cell.passes  # For each real one.
        self._is_flat = False
        self._scoring_copies: list[Any] = []
        self._seed = [cell.seed, rank]
        self._is_seeded = False
        # MXNet cannot save its generator, so a step that may follow a resume seeds it anew. That takes milliseconds,
        # and is left out where it changes nothing, and on GPUs, where runs differ anyway.
        self._seeds_each_step = is_on_cpu and cell.measures_convergence and _has_dropout(self._net)

    def seed_step(self, step: int) -> None:
        if self._seeds_each_step or not self._is_seeded:
            mx.random.seed(int(np.random.RandomState([*self._seed, step]).randint(2**31)))
            self._is_seeded = True

    def place(self, batch: Batch) -> Placed:
        inputs, targets = batch
        size = len(targets) // len(self.contexts)
        return [
            (_on(context, inputs[start : start + size]), _on(context, targets[start : start + size]))
            for context, start in zip(self.contexts, range(0, len(targets), size), strict=True)
        ]

    def open_gpu_inlet(self) -> Inlet:
        return CallbackInlet(self.place, self.parameters)

    def move_into(self, weights: dict[str, Any], gradients: dict[str, Any]) -> None:
        """From now on the parameters are these arrays. Gluon has no public call for it."""
        for name, parameter in self._weights.items():
            weights[name][:] = parameter.data().asnumpy()
            parameter._data, parameter._grad = [weights[name]], [gradients[name]]
            mx.autograd.mark_variables(parameter._data, parameter._grad, parameter.grad_req)
        self._is_flat = True
        self.drain()

    def backward(self, batch: Passes, scale: float | None = None) -> Callable[[], float]:
        """Queue both passes. Each context's gradient is the sum over its samples, not their mean, times any `scale`."""
        self._scoring_copies = []  # The weights are about to change.
        return self._one_pass(batch[0](), scale) if len(batch) == 1 else self._accumulate(batch, scale)

    def _one_pass(self, batch: Placed, scale: float | None = None) -> Callable[[], float]:
        if self._binds_passes:
            for inputs, targets in batch[len(self._bound_passes) :]:
                self._bound_passes.append(BoundPasses(self._net, self._loss, inputs, targets))
            losses = [passes(*part, scale or 1.0) for passes, part in zip(self._bound_passes, batch, strict=False)]
        else:
            with mx.autograd.record():
                losses = [self._loss(self._net(inputs), targets) for inputs, targets in batch]
            head_gradients = [mx.nd.full(loss.shape, scale, loss.context) for loss in losses] if scale else None
            mx.autograd.backward(losses, head_gradients)
        return lambda: sum(_mean(loss.asnumpy()) for loss in losses) / len(losses)

    def _accumulate(self, batch: Passes, scale: float | None) -> Callable[[], float]:
        """The sums are kept apart, since under `grad_req="add"` every operator of a model would have to heed that."""
        gradients = [array for parameter in self.parameters for array in parameter.list_grad()]
        earlier_sums: list[Any] = []
        summed_loss = 0.0
        with self._simulating() as end_simulated_device:
            for number, place_pass in enumerate(batch, start=1):
                read_loss = self._one_pass(place_pass(), scale)
                if number == 1:
                    earlier_sums = [gradient.copy() for gradient in gradients]
                else:
                    for total, gradient in zip(earlier_sums, gradients, strict=True):
                        mx.nd.elemwise_add(total, gradient, out=gradient if number == len(batch) else total)
                summed_loss += read_loss()  # The wait keeps the host from placing every pass's batch at once.
                if number % self._accumulation == 0:
                    end_simulated_device()
        return lambda: summed_loss / len(batch)

    @contextmanager
    def _simulating(self) -> Iterator[Callable[[], None]]:
        """Each simulated device starts from the step's running statistics, and they end as the mean of all."""
        simulated = self._statistics.values() if self._simulated_devices > 1 else []
        statistics = [array for parameter in simulated for array in parameter.list_data()]
        statistics_at_start = [array.copy() for array in statistics]
        sums = [mx.nd.zeros(array.shape, array.context) for array in statistics]

        def end_device() -> None:
            if statistics:  # oneDNN updates them in the backward pass, without telling MXNet's scheduler.
                self.drain()
            for array, at_start, total in zip(statistics, statistics_at_start, sums, strict=True):
                total += array
                at_start.copyto(array)

        yield end_device
        for array, total in zip(statistics, sums, strict=True):
            (total / self._simulated_devices).copyto(array)

    def gradient(self, batch: Batch) -> NDArray[np.float32]:
        inputs, targets = batch
        context = self.contexts[0]
        self._one_pass([(_on(context, inputs), _on(context, targets))])
        sums = np.concatenate([parameter.grad(context).asnumpy().ravel() for parameter in self.parameters])
        return np.asarray(sums / len(targets))

    def drain(self) -> None:
        mx.nd.waitall()

    def tally(self, batch: Batch) -> NDArray[np.float64]:
        inputs, targets = batch
        with self._on_scoring_copies() if self._is_flat else nullcontext():
            return self._task.tally(self._predict(_on(self.contexts[0], inputs)), targets)

    @contextmanager
    def _on_scoring_copies(self) -> Iterator[None]:
        """Outside training, oneDNN rearranges weights where they lie, which would spoil a vector that holds them."""
        originals = [parameter._data for parameter in self.parameters]
        if not self._scoring_copies:
            self._scoring_copies = [[arrays[0].copy()] for arrays in originals]
        for parameter, copies in zip(self.parameters, self._scoring_copies, strict=True):
            parameter._data = copies
        yield
        for parameter, arrays in zip(self.parameters, originals, strict=True):
            parameter._data = arrays

    def weights(self) -> Arrays:
        return {name: parameter.data(self.contexts[0]).asnumpy() for name, parameter in self._weights.items()}

    def fingerprint(self) -> bytes:
        return b"".join(parameter.data(self.contexts[0]).sum().asnumpy().tobytes() for parameter in self.parameters)

    def statistics(self) -> Arrays:
        return {
            name: np.mean([array.asnumpy() for array in parameter.list_data()], axis=0)
            for name, parameter in self._statistics.items()
        }

    def load(self, arrays: Arrays) -> None:
        named = self._weights | self._statistics
        for name, values in arrays.items():
            named[name].set_data(mx.nd.array(values))

    def count_flops(self) -> Flops:
        inputs, _ = task_of(self._cell).synthetic_batch(self._cell, range(1))
        precision = "tf32" if self._cell.precision == "fp32" and uses_tf32(self.contexts[0]) else self._cell.precision
        return count_flops(self._net, inputs.shape, precision)

    def describe(self) -> dict[str, Any]:
        versions = {"mxnet": mx.__version__}
        if "gluoncv" in sys.modules:
            versions["gluoncv"] = importlib.metadata.version("gluoncv")
        of_devices = describe_gpus(self.contexts) or {"speed_revision": MXNET_CPU_SPEED_REVISION}
        return {"versions": versions, "parameters": self._size, **of_devices}


def _mean(values: NDArray[np.float32]) -> float:
    """As numpy's, which takes twice as long when a pass has just emptied the caches."""
    return float(np.float32(float(np.add.reduce(values)) / len(values)))


def _has_dropout(net: Any) -> bool:
    blocks: list[Any] = []
    net.apply(blocks.append)
    return any("drop" in type(block).__name__.lower() for block in blocks)  # GluonCV has a DropBlock too.


def _on(context: Any, values: NDArray[Any]) -> Any:
    """The values in that context, as float32, which MXNet also takes for labels."""
    floats = np.ascontiguousarray(values, np.float32)
    if context.device_type == "cpu":  # It shares their memory: a copy would take longer than loading a small batch.
        return mx.nd.from_numpy(floats.view()).as_in_context(context)
    # They go by way of pinned memory, since a direct copy from numpy to a GPU would wait for the device.
    return mx.nd.array(floats, ctx=mx.cpu_pinned(context.device_id)).as_in_context(context)
