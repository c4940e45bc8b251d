"""A cell's optimiser, set up the same way wherever it runs."""

import math
from typing import Any

import mxnet as mx
from mxnet import ndarray as nd  # A server runs while MXNet is being imported, before it has the name `nd`.

from scalestudy.core.cell import Cell
from scalestudy.engines.constants import ADAM_EPSILON, LARS_TRUST
from scalestudy.engines.mxnet.prepared_call import PreparedCall


class CpuSgd(mx.optimizer.SGD):  # type: ignore[misc]
    """MXNet's own always takes the kernel for several arrays, which gives the same weights but is slower on a CPU."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.aggregate_num = 0
        self._calls: dict[int, PreparedCall] = {}

    def update_multi_precision(self, index: int, weight: Any, grad: Any, state: Any) -> None:
        if state is None:  # Without momentum the two kernels round the decay differently.
            super().update_multi_precision(index, weight, grad, state)
            return
        self._update_count(index)
        if index not in self._calls:
            self._calls[index] = PreparedCall("sgd_mom_update")
        lr, decay = self._get_lr(index), self._get_wd(index)
        self._calls[index](weight, grad, state, lr=lr, wd=decay, momentum=self.momentum, rescale_grad=self.rescale_grad)


class Nesterov(mx.optimizer.NAG):  # type: ignore[misc]
    """MXNet's kernel puts the decay of the new weights into the momentum, in place of the old ones'."""

    def update_multi_precision(self, index: int, weight: Any, grad: Any, state: Any) -> None:
        self._update_count(index)
        direction = grad * self.rescale_grad + self._get_wd(index) * weight
        nd.nag_mom_update(weight, direction, state, lr=self._get_lr(index), momentum=self.momentum, out=weight)


class Lars(mx.optimizer.SGD):  # type: ignore[misc]
    """You, Gitman and Ginsburg (2017). MXNet's own tells biases by their names, which a server does not know."""

    def __init__(self, vector_indices: set[int], **settings: Any) -> None:
        super().__init__(**settings)
        self.aggregate_num = 0
        self._vector_indices = vector_indices  # Biases and the like, which LARS leaves alone.

    def update_multi_precision(self, index: int, weight: Any, grad: Any, state: Any) -> None:
        self._update_count(index)
        decay = self._get_wd(index)
        grad = grad * self.rescale_grad
        direction = grad + decay * weight
        if index not in self._vector_indices:
            length, grad_length = weight.norm(), grad.norm()
            trust = LARS_TRUST * length / (grad_length + decay * length)
            direction *= nd.where(nd.logical_and(length > 0, grad_length > 0), trust, nd.ones_like(trust))
        if state is None:
            nd.sgd_update(weight, direction, lr=self._get_lr(index), out=weight)
        else:
            nd.sgd_mom_update(weight, direction, state, lr=self._get_lr(index), momentum=self.momentum, out=weight)


class AdamW(mx.optimizer.Adam):  # type: ignore[misc]
    """Loshchilov and Hutter (2019). The decay is scaled by the learning rate, as in PyTorch."""

    def update(self, index: int, weight: Any, grad: Any, state: Any) -> None:
        self._update_count(index)
        lr, count = self._get_lr(index), self._index_update_count[index]
        correction = math.sqrt(1 - self.beta2**count)
        weight *= 1 - lr * self._get_wd(index)
        nd.adam_update(
            weight,
            grad,
            *state,
            lr=lr * correction / (1 - self.beta1**count),
            epsilon=self.epsilon * correction,
            beta1=self.beta1,
            beta2=self.beta2,
            rescale_grad=self.rescale_grad,
            out=weight,
        )


def create(cell: Cell, parameters: list[Any], updates: int, samples: int) -> Any:
    """The optimiser for gradients that are sums over that many `samples`, as it stands after that many `updates`."""
    vector_indices = {index for index, parameter in enumerate(parameters) if len(parameter.shape) == 1}
    settings: dict[str, Any] = {"rescale_grad": 1 / samples, "begin_num_update": updates}
    settings |= {"learning_rate": cell.lr, "wd": cell.weight_decay}
    if cell.optimizer == "adamw":
        optimizer = AdamW(beta1=cell.momentum, beta2=cell.beta2, epsilon=ADAM_EPSILON, **settings)
    elif cell.optimizer == "lars":
        optimizer = Lars(vector_indices, momentum=cell.momentum, **settings)
    elif cell.optimizer == "nesterov" and cell.momentum:
        optimizer = Nesterov(momentum=cell.momentum, **settings)
    elif cell.device == "cpu":
        optimizer = CpuSgd(momentum=cell.momentum, **settings)
    else:
        optimizer = mx.optimizer.SGD(momentum=cell.momentum, **settings)
    if cell.weight_decay_on == "weights":
        optimizer.set_wd_mult(dict.fromkeys(vector_indices, 0.0))
    return optimizer


def slots(cell: Cell) -> list[str]:
    """The arrays that the optimiser keeps for each parameter, as the ends of their names in a checkpoint."""
    if cell.optimizer == "adamw":
        return [".mean", ".variance"]
    return [""] if cell.momentum > 0 else []


def as_state(arrays: list[Any]) -> Any:
    """A parameter's slots in the form that MXNet's optimisers take."""
    if not arrays:
        return None
    return arrays[0] if len(arrays) == 1 else tuple(arrays)
