"""One worker's model on its MXNet contexts."""

import importlib.metadata
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from numpy.typing import NDArray

from scalestudy.core.cell import Cell
from scalestudy.engines import own_model
from scalestudy.engines.mxnet import devices, models
from scalestudy.store.checkpoint import Arrays
from scalestudy.tasks.images.batches import Batch, has_soft_labels
from scalestudy.training.interfaces import Passes

Placed = list[tuple[Any, Any]]  # Images and labels, for each context.


class MXNetReplica:
    def __init__(self, cell: Cell, rank: int, contexts: list[Any], model_file: Path | None = None) -> None:
        self.contexts = contexts
        self._net = _initialised(cell, model_file)
        self._hybrid = isinstance(self._net, mx.gluon.HybridBlock) and models.can_hybridize(cell.model)
        # The copy also undoes oneDNN's blocked layout, with which a server is asked for a key before it has it.
        if contexts != [mx.cpu()] or cell.has_servers:
            self._net.collect_params().reset_ctx(contexts)
        # Names by place in the model; the usual ones carry a counter of the blocks that the process has made.
        named = self._net._collect_params_with_prefix()
        self._weights = {name: one for name, one in named.items() if one.grad_req != "null"}
        self._statistics = {name: one for name, one in named.items() if one.grad_req == "null"}
        self.names = list(self._weights)
        self.parameters = list(self._weights.values())
        self._loss = mx.gluon.loss.SoftmaxCrossEntropyLoss(sparse_label=not has_soft_labels(cell))
        self._predict = self._net
        if self._hybrid and cell.measure == "convergence":
            # A graph of its own over the same weights, in single precision. Sharing one would plan the training
            # graph's memory again after each validation, on the training clock.
            data = mx.sym.var("data", dtype="float32")
            self._predict = mx.gluon.SymbolBlock(self._net(data), data, params=self._net.collect_params())
        if cell.precision == "fp16":
            # Weights and the loss stay in single precision. The loss is summed over samples, not averaged, which
            # scales the gradients by the global batch and keeps them in half precision's range.
            importlib.import_module("mxnet.contrib.amp").init("float16")
        if self._hybrid:
            self._net.hybridize(static_alloc=True, static_shape=True)
        self._loss.hybridize(static_alloc=True, static_shape=True)
        mx.nd.waitall()
        self._is_flat, self._copies = False, list[Any]()
        self._seed = [cell.seed, rank]
        self._seeded = False
        # MXNet cannot save its generator, so a step that may follow a resume seeds it anew. That takes milliseconds,
        # and is left out where it changes nothing, and on GPUs, where runs differ anyway.
        on_cpu = contexts[0].device_type == "cpu"
        self._seeds_each_step = on_cpu and cell.measure == "convergence" and models.has_dropout(self._net)

    def seed_step(self, step: int) -> None:
        if self._seeds_each_step or not self._seeded:
            mx.random.seed(int(np.random.RandomState([*self._seed, step]).randint(2**31)))
            self._seeded = True

    def place(self, batch: Batch) -> Placed:
        size = len(batch.labels) // len(self.contexts)
        labels = batch.labels.astype(np.float32)
        return [
            (_on(context, batch.images[start : start + size]), _on(context, labels[start : start + size]))
            for context, start in zip(self.contexts, range(0, len(labels), size), strict=True)
        ]

    def move_into(self, weights: dict[str, Any], gradients: dict[str, Any]) -> None:
        """From now on the parameters are these arrays. Gluon has no public call for it."""
        for name, one in self._weights.items():
            weights[name][:] = one.data().asnumpy()
            one._data, one._grad = [weights[name]], [gradients[name]]
            mx.autograd.mark_variables(one._data, one._grad, one.grad_req)
        self._is_flat = True
        self.drain()

    def backward(self, batch: Passes, scale: float | None = None) -> Callable[[], float]:
        """Queue both passes. Each context's gradient is the sum over its samples, not their mean, times any `scale`."""
        self._copies = []
        return self._one_pass(batch[0](), scale) if len(batch) == 1 else self._accumulate(batch)

    def _one_pass(self, batch: Placed, scale: float | None = None) -> Callable[[], float]:
        with mx.autograd.record():
            losses = [self._loss(self._net(images), labels) for images, labels in batch]
        mx.autograd.backward(losses, scale and [mx.nd.full(loss.shape, scale, loss.context) for loss in losses])
        return lambda: sum(float(loss.asnumpy().mean()) for loss in losses) / len(losses)

    def _accumulate(self, batch: Passes) -> Callable[[], float]:
        """Each simulated device starts from the step's running statistics, and they end as the mean of all."""
        statistics = [array for one in self._statistics.values() for array in one.list_data()]
        arrays = statistics + [array for one in self.parameters for array in one.list_grad()]
        at_start = [array.copy() for array in statistics]
        sums = [mx.nd.zeros(array.shape, array.context) for array in arrays]
        loss = 0.0
        for placed in batch:
            loss += self._one_pass(placed())()
            if statistics:  # oneDNN updates them in the backward pass, without telling MXNet's scheduler.
                self.drain()
            for total, array in zip(sums, arrays, strict=True):
                total += array
            for first, array in zip(at_start, statistics, strict=True):
                first.copyto(array)
        for place, (total, array) in enumerate(zip(sums, arrays, strict=True)):
            (total / len(batch) if place < len(statistics) else total).copyto(array)
        return lambda: loss / len(batch)

    def gradient(self, batch: Batch) -> NDArray[np.float32]:
        context = self.contexts[0]
        self._one_pass([(_on(context, batch.images), _on(context, batch.labels.astype(np.float32)))])
        sums = np.concatenate([one.grad(context).asnumpy().ravel() for one in self.parameters])
        return np.asarray(sums / len(batch.labels))

    def drain(self) -> None:
        mx.nd.waitall()

    def logits(self, images: NDArray[np.float32]) -> NDArray[np.float32]:
        with self._on_copies() if self._is_flat else nullcontext():
            return np.asarray(self._predict(_on(self.contexts[0], images)).asnumpy(), dtype=np.float32)

    @contextmanager
    def _on_copies(self) -> Iterator[None]:
        """Outside training, oneDNN rearranges weights where they lie, which would spoil a vector that holds them."""
        own = [one._data for one in self.parameters]
        self._copies = self._copies or [[arrays[0].copy()] for arrays in own]
        for one, copy in zip(self.parameters, self._copies, strict=True):
            one._data = copy
        yield
        for one, arrays in zip(self.parameters, own, strict=True):
            one._data = arrays

    def weights(self) -> Arrays:
        return {name: one.data(self.contexts[0]).asnumpy() for name, one in self._weights.items()}

    def fingerprint(self) -> bytes:
        return b"".join(one.data(self.contexts[0]).sum().asnumpy().tobytes() for one in self.parameters)

    def statistics(self) -> Arrays:
        return {
            name: np.mean([copy.asnumpy() for copy in one.list_data()], axis=0)
            for name, one in self._statistics.items()
        }

    def load(self, arrays: Arrays) -> None:
        named = self._weights | self._statistics
        for name, values in arrays.items():
            named[name].set_data(mx.nd.array(values))

    def describe(self) -> dict[str, Any]:
        versions = {"mxnet": mx.__version__}
        if "gluoncv" in sys.modules:
            versions["gluoncv"] = importlib.metadata.version("gluoncv")
        parameters = sum(int(np.prod(one.shape)) for one in self.parameters)
        return {"versions": versions, "parameters": parameters, **devices.describe(self.contexts)}


def _initialised(cell: Cell, model_file: Path | None) -> Any:
    """On the CPU, so that a seed gives the same weights on every device."""
    mx.random.seed(cell.seed)
    own = cell.has_own_model
    net = own_model.build(cell, model_file, mx.gluon.Block) if own else models.build(cell.model, cell.classes)
    with warnings.catch_warnings(action="ignore"):  # Of weights that a user's model has set, and keeps.
        net.initialize(mx.init.Xavier(factor_type="in", magnitude=3), ctx=mx.cpu(), force_reinit=not own)
    with own_model.explained(cell, (mx.MXNetError, ValueError)):  # Gluon learns the layers' shapes from an input.
        output = net(mx.nd.zeros((1, cell.channels, cell.image_size, cell.image_size)))
        mx.nd.waitall()
    own_model.check_output(cell, output)
    return net


def _on(context: Any, values: NDArray[np.float32]) -> Any:
    if context.device_type == "cpu":  # A copy would take longer than loading small images does.
        return mx.nd.from_numpy(np.ascontiguousarray(values, np.float32).view()).as_in_context(context)
    # By way of the host: a direct copy from numpy to a GPU would wait for the device.
    return mx.nd.array(values, ctx=mx.cpu_pinned(context.device_id)).as_in_context(context)
