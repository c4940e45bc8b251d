"""Builds a model by name: the project's own small CNNs, and torchvision's classifiers."""

import math
from typing import Any

import torch
from torch import nn

from scalestudy.core.cell import Cell


def build(cell: Cell) -> Any:
    if cell.model.startswith("lenet"):
        return _initialised(_lenet(cell))
    if cell.model == "resnet20":
        return _initialised(_resnet20(cell.classes))
    from torchvision.models import get_model  # Seconds of start-up that the small models do without.

    name = "inception_v3" if cell.model == "inceptionv3" else cell.model
    options: dict[str, Any] = {"image_size": cell.image_size} if name.startswith("vit_") else {}
    if name in ("inception_v3", "googlenet"):  # They would return the output of further heads too.
        options = {"aux_logits": False, "init_weights": True}
    return get_model(name, weights=None, num_classes=cell.classes, **options)


def _initialised(net: Any) -> Any:
    """From the distribution that the MXNet engine uses."""
    for layer in net.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            bound = math.sqrt(3 / layer.weight[0].numel())
            nn.init.uniform_(layer.weight, -bound, bound)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return net


def _lenet(cell: Cell) -> Any:
    activation, pool = (nn.Tanh, nn.AvgPool2d) if "smooth" in cell.model else (nn.ReLU, nn.MaxPool2d)
    net, side = nn.Sequential(), cell.image_size
    for before, after in ((cell.channels, 16), (16, 32)):
        net.extend([nn.Conv2d(before, after, 5), activation(), pool(2)])
        if cell.model.endswith("_bn"):
            net.append(nn.BatchNorm2d(after))
        side = max(1, (side - 4) // 2)
    return net.extend([nn.Flatten(), nn.Linear(32 * side**2, 128), activation(), nn.Linear(128, cell.classes)])


def _convolution(before: int, after: int, size: int, stride: int = 1) -> Any:
    return nn.Sequential(nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after))


class _Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.body = nn.Sequential(_convolution(before, after, 3, stride), nn.ReLU(), _convolution(after, after, 3))
        self.shortcut = nn.Identity() if stride == 1 else _convolution(before, after, 1, stride)

    def forward(self, values: Any) -> Any:
        return torch.relu(self.body(values) + self.shortcut(values))


def _resnet20(classes: int) -> Any:
    """He et al. (2016), with projections as shortcuts and no ReLU after the first layer, as GluonCV has it."""
    widths = [16] * 4 + [32] * 3 + [64] * 3
    blocks = map(_Residual, widths, widths[1:])
    return nn.Sequential(_convolution(3, 16, 3), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))
