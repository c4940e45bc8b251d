"""The image task on PyTorch: the project's own small CNNs, torchvision's classifiers, and their loss.

It has the functions of `replica.TorchTaskModule`.
"""

import math
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from scalestudy.core.cell import Cell
from scalestudy.engines import own_model
from scalestudy.engines.imports import without_collecting
from scalestudy.engines.torch.replica import evaluating
from scalestudy.tasks.images import model_contract, scoring


def build_model(cell: Cell, model_file: Path | None) -> Any:
    with model_contract.explaining_first_pass(cell, (RuntimeError, AssertionError)):
        if cell.has_own_model:
            net = own_model.build(cell, model_file, model_contract.offered_settings(cell), nn.Module)
        else:
            net = named_model(cell)
        with evaluating(net):  # This pass also gives lazy layers their shapes.
            output = net(torch.zeros(model_contract.one_image_shape(cell)))
    model_contract.check_output(cell, output)
    return net


def loss(outputs: Any, targets: Any) -> Any:
    return nn.functional.cross_entropy(outputs.float(), targets)


def tally(outputs: Any, targets: NDArray[Any]) -> NDArray[np.float64]:
    return scoring.tally(outputs.float().cpu().numpy(), targets)


def named_model(cell: Cell) -> Any:
    if cell.model.startswith("lenet"):
        return _initialised(_lenet(cell))
    if cell.model == "resnet20":
        return _initialised(_resnet20(cell.classes))
    with without_collecting():
        from torchvision.models import get_model  # The import takes seconds, which the small models do without.

    name = "inception_v3" if cell.model == "inceptionv3" else cell.model
    options: dict[str, Any] = {"image_size": cell.image_size} if name.startswith("vit_") else {}
    if name in ("inception_v3", "googlenet"):  # They would return the output of further heads too.
        options = {"aux_logits": False, "init_weights": True}
    return get_model(name, weights=None, num_classes=cell.classes, **options)


def _initialised(net: Any) -> Any:
    """Draw the net's weights from the distribution that the MXNet engine uses."""
    for layer in net.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            bound = math.sqrt(3 / layer.weight[0].numel())
            nn.init.uniform_(layer.weight, -bound, bound)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return net


def _lenet(cell: Cell) -> Any:
    activation, pool = (nn.Tanh, nn.AvgPool2d) if "smooth" in cell.model else (nn.ReLU, nn.MaxPool2d)
    net = nn.Sequential()
    side = cell.image_size
    for in_channels, out_channels in ((cell.channels, 16), (16, 32)):
        net.extend([nn.Conv2d(in_channels, out_channels, 5), activation(), pool(2)])
        if cell.model.endswith("_bn"):
            net.append(nn.BatchNorm2d(out_channels))
        side = max(1, (side - 4) // 2)
    return net.extend([nn.Flatten(), nn.Linear(32 * side**2, 128), activation(), nn.Linear(128, cell.classes)])


def _convolution(in_channels: int, out_channels: int, size: int, stride: int = 1) -> Any:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, size, stride, size // 2, bias=False), nn.BatchNorm2d(out_channels)
    )


class _Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = out_channels // in_channels
        self.body = nn.Sequential(
            _convolution(in_channels, out_channels, 3, stride), nn.ReLU(), _convolution(out_channels, out_channels, 3)
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(in_channels, out_channels, 1, stride)

    def forward(self, values: Any) -> Any:
        return torch.relu(self.body(values) + self.shortcut(values))


def _resnet20(classes: int) -> Any:
    """He et al. (2016), with projections as shortcuts and no ReLU after the first layer, as GluonCV has it."""
    widths = [16] * 4 + [32] * 3 + [64] * 3
    blocks = [_Residual(in_channels, out_channels) for in_channels, out_channels in pairwise(widths)]
    return nn.Sequential(_convolution(3, 16, 3), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))
