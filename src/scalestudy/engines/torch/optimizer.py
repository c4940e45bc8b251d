"""PyTorch's own optimisers, made to follow the same formulas as the MXNet engine's."""

from typing import Any

import numpy as np
import torch

from scalestudy.core.cell import Cell
from scalestudy.engines.constants import ADAM_BETA2, ADAM_EPSILON, LARS_TRUST
from scalestudy.engines.imports import without_collecting
from scalestudy.engines.torch.replica import as_arrays
from scalestudy.store.checkpoint import Arrays

# The names in a checkpoint of the gradient scaler's state, and of the latest learning rate.
_LOSS_SCALE = ":loss scale"
_LEARNING_RATE = ":rate"


class Updater:
    """Applies the gradients that the parameters hold, and then clears them."""

    def __init__(self, cell: Cell, parameters: dict[str, Any], scaler: Any, state: Arrays) -> None:
        self._cell, self._parameters, self._scaler = cell, parameters, scaler
        self._lr = cell.lr
        self._decays = {parameter: _weight_decay(cell, parameter) for parameter in parameters.values()}
        groups = []
        for decay in sorted(set(self._decays.values())):
            members = [parameter for parameter in self._decays if self._decays[parameter] == decay]
            # Under LARS the decay is already in the gradient that the optimiser gets.
            groups.append({"params": members, "weight_decay": 0 if cell.optimizer == "lars" else decay})
        with without_collecting():  # The first optimiser imports PyTorch's compiler.
            if cell.optimizer == "adamw":
                self._optimizer = torch.optim.AdamW(groups, cell.lr, (cell.momentum, ADAM_BETA2), ADAM_EPSILON)
            else:
                nesterov = cell.optimizer == "nesterov" and cell.momentum > 0
                self._optimizer = torch.optim.SGD(groups, cell.lr, cell.momentum, nesterov=nesterov)
        self._restore(state)

    def _restore(self, state: Arrays) -> None:
        for key, values in state.items():
            name, _, slot = key.rpartition(":")
            if key == _LEARNING_RATE:
                self._lr = values.item()
            elif key == _LOSS_SCALE:
                scale, good_steps = values.tolist()
                self._scaler.load_state_dict(
                    self._scaler.state_dict() | {"scale": scale, "_growth_tracker": int(good_steps)}
                )
            else:
                parameter = self._parameters[name]
                tensor = torch.empty(()) if slot == "step" else torch.empty_like(parameter)
                self._optimizer.state[parameter][slot] = tensor.copy_(torch.from_numpy(values).reshape(tensor.shape))

    def state(self) -> Arrays:
        tensors = {
            f"{name}:{slot}": torch.atleast_1d(values)
            for name, parameter in self._parameters.items()
            for slot, values in self._optimizer.state[parameter].items()
        }
        state = as_arrays(tensors) | {_LEARNING_RATE: np.array([self._lr])}
        if scaler_state := self._scaler.state_dict():
            state[_LOSS_SCALE] = np.array([scaler_state["scale"], scaler_state["_growth_tracker"]], np.float32)
        return state

    def __call__(self, lr: float) -> None:
        if lr != self._lr:
            self._change_learning_rate(lr)
        for group in self._optimizer.param_groups:
            group["lr"] = lr
        if self._cell.optimizer == "lars":
            self._scaler.unscale_(self._optimizer)
            for weight, decay in self._decays.items():
                if weight.grad is not None:
                    _apply_lars(weight.detach(), weight.grad, decay)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()

    def _change_learning_rate(self, lr: float) -> None:
        """PyTorch scales the whole momentum by the present learning rate. In a recipe each gradient keeps the one of
        its own step, so the momentum is scaled back."""
        momenta = [slots["momentum_buffer"] for slots in self._optimizer.state.values() if "momentum_buffer" in slots]
        if momenta:
            torch._foreach_mul_(momenta, self._lr / lr)
        self._lr = lr


def _weight_decay(cell: Cell, parameter: Any) -> float:
    is_decayed = cell.weight_decay_on == "all" or parameter.ndim > 1
    return cell.weight_decay if is_decayed else 0.0


def _apply_lars(weight: Any, gradient: Any, decay: float) -> None:
    """Add the weight decay to the gradient, and scale it by the layer's trust ratio, in place."""
    length, gradient_length = weight.norm(), gradient.norm()
    gradient.add_(weight, alpha=decay)
    if weight.ndim > 1:
        trust = LARS_TRUST * length / (gradient_length + decay * length)
        gradient.mul_(torch.where((length > 0) & (gradient_length > 0), trust, 1))
