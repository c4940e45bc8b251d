"""PyTorch's own optimisers, made to follow the same formulas as the MXNet engine's."""

from typing import Any

import numpy as np
import torch

from scalestudy.core.cell import Cell
from scalestudy.engines.constants import ADAM_BETA2, ADAM_EPSILON, LARS_TRUST
from scalestudy.engines.imports import without_collecting
from scalestudy.engines.torch.replica import as_arrays
from scalestudy.store.checkpoint import Arrays

_SCALE, _RATE = ":loss scale", ":rate"


class Updater:
    def __init__(self, cell: Cell, parameters: dict[str, Any], scaler: Any, state: Arrays) -> None:
        self._cell, self._parameters, self._scaler, self._lr = cell, parameters, scaler, cell.lr
        self._decays = {
            one: cell.weight_decay * (cell.weight_decay_on == "all" or one.ndim > 1) for one in parameters.values()
        }
        groups = [
            {"params": [one for one, own in self._decays.items() if own == decay]}
            | {"weight_decay": 0 if cell.optimizer == "lars" else decay}
            for decay in sorted(set(self._decays.values()))
        ]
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
            if key == _RATE:
                self._lr = values.item()
            elif key == _SCALE:
                scale, good_steps = values.tolist()
                self._scaler.load_state_dict(
                    self._scaler.state_dict() | {"scale": scale, "_growth_tracker": int(good_steps)}
                )
            else:
                one = self._parameters[name]
                like = torch.empty(()) if slot == "step" else torch.empty_like(one)
                self._optimizer.state[one][slot] = like.copy_(torch.from_numpy(values).reshape(like.shape))

    def state(self) -> Arrays:
        tensors = {
            f"{name}:{slot}": torch.atleast_1d(values)
            for name, one in self._parameters.items()
            for slot, values in self._optimizer.state[one].items()
        }
        state = as_arrays(tensors) | {_RATE: np.array([self._lr])}
        if scale := self._scaler.state_dict():
            state[_SCALE] = np.array([scale["scale"], scale["_growth_tracker"]], np.float32)
        return state

    def __call__(self, lr: float) -> None:
        # PyTorch scales the whole momentum by the present rate. In a recipe each gradient keeps the rate of its step.
        states = self._optimizer.state.values()
        if lr != self._lr and (momenta := [own["momentum_buffer"] for own in states if "momentum_buffer" in own]):
            torch._foreach_mul_(momenta, self._lr / lr)
        for group in self._optimizer.param_groups:
            group["lr"] = self._lr = lr
        if self._cell.optimizer == "lars":
            self._scaler.unscale_(self._optimizer)
            for weight, decay in self._decays.items():
                if weight.grad is not None:
                    _adapt(weight.detach(), weight.grad, decay)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()


def _adapt(weight: Any, gradient: Any, decay: float) -> None:
    """LARS, in place."""
    length, gradient_length = weight.norm(), gradient.norm()
    gradient.add_(weight, alpha=decay)
    if weight.ndim > 1:
        trust = LARS_TRUST * length / (gradient_length + decay * length)
        gradient.mul_(torch.where((length > 0) & (gradient_length > 0), trust, 1))
