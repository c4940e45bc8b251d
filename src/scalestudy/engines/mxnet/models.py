"""Builds a model by name: the project's own small CNNs, and GluonCV's classifiers."""

import re
from typing import Any

from mxnet.gluon import nn

_ALIASES = {"resnet20": "cifar_resnet20_v1", "resnet50": "resnet50_v1b", "resnet152": "resnet152_v1b"}


def build(name: str, classes: int) -> Any:
    if name == "lenet":
        return _lenet(classes, "relu", nn.MaxPool2D)
    if name in ("lenet_smooth", "lenet_smooth_bn"):
        # ReLU and max-pooling amplify rounding; without them N devices stay next to one device's weights.
        return _lenet(classes, "tanh", nn.AvgPool2D, normalised=name.endswith("_bn"))
    return _from_zoo(_ALIASES.get(name, name), classes)


def can_hybridize(name: str) -> bool:
    """GluonCV's group normalisation calls `reshape` in a way that only arrays take, not symbols."""
    return not name.endswith("_gn")


def has_dropout(net: Any) -> bool:
    blocks: list[Any] = []
    net.apply(blocks.append)
    return any("drop" in type(block).__name__.lower() for block in blocks)  # GluonCV has a DropBlock too.


def _lenet(classes: int, activation: str, pool: Any, normalised: bool = False) -> Any:
    net = nn.HybridSequential()
    for channels in (16, 32):
        net.add(nn.Conv2D(channels, kernel_size=5, activation=activation), pool(pool_size=2))
        if normalised:
            net.add(nn.BatchNorm())
    net.add(nn.Dense(128, activation=activation), nn.Dense(classes))
    return net


def _from_zoo(name: str, classes: int) -> Any:
    from gluoncv.model_zoo import get_model  # A second of start-up that the small models do without.

    if name.startswith("hrnet"):  # It ignores `classes`.
        return get_model(name, pretrained=False, num_classes=classes)
    if name.startswith("nasnet"):  # It would return the output of a second head too.
        return get_model(name, pretrained=False, classes=classes, use_aux=False)
    net = get_model(name, pretrained=False, classes=classes)
    if re.fullmatch(r"resnet\d+_v1._0\.\d+", name):  # Pruning sets the last layer back to 1,000 classes.
        net.fc = nn.Dense(classes)
    return net
