"""The image task on MXNet: the project's own small CNNs, GluonCV's classifiers, and their loss.

It has the functions of `replica.MXNetTaskModule`.
"""

import re
import warnings
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from mxnet.gluon import nn
from numpy.typing import NDArray

from scalestudy.core.cell import Cell
from scalestudy.engines import own_model
from scalestudy.engines.imports import without_collecting
from scalestudy.tasks.images import model_contract, scoring
from scalestudy.tasks.images.loading import has_soft_labels

_ALIASES = {"resnet20": "cifar_resnet20_v1", "resnet50": "resnet50_v1b", "resnet152": "resnet152_v1b"}


def build_model(cell: Cell, model_file: Path | None) -> Any:
    if cell.has_own_model:
        net = own_model.build(cell, model_file, model_contract.offered_settings(cell), mx.gluon.Block)
    else:
        net = named_model(cell.model, cell.classes)
    with warnings.catch_warnings(action="ignore"):  # Gluon warns of weights that a user's model has set, and keeps.
        net.initialize(mx.init.Xavier(factor_type="in", magnitude=3), ctx=mx.cpu(), force_reinit=not cell.has_own_model)
    with model_contract.explaining_first_pass(cell, (mx.MXNetError, ValueError)):
        output = net(mx.nd.zeros(model_contract.one_image_shape(cell)))  # Gluon learns the layers' shapes from this.
        mx.nd.waitall()
    model_contract.check_output(cell, output)
    return net


def can_hybridize(model: str) -> bool:
    """GluonCV's group normalisation calls `reshape` in a way that only arrays take, not symbols."""
    return not model.endswith("_gn")


def build_loss(cell: Cell) -> Any:
    return mx.gluon.loss.SoftmaxCrossEntropyLoss(sparse_label=not has_soft_labels(cell))


def tally(outputs: Any, targets: NDArray[Any]) -> NDArray[np.float64]:
    return scoring.tally(outputs.asnumpy(), targets)


def named_model(name: str, classes: int) -> Any:
    if name == "lenet":
        return _lenet(classes, "relu", nn.MaxPool2D)
    if name in ("lenet_smooth", "lenet_smooth_bn"):
        # ReLU and max-pooling amplify rounding; without them N devices stay next to one device's weights.
        return _lenet(classes, "tanh", nn.AvgPool2D, normalised=name.endswith("_bn"))
    return _from_zoo(_ALIASES.get(name, name), classes)


def _lenet(classes: int, activation: str, pool: Any, normalised: bool = False) -> Any:
    net = nn.HybridSequential()
    for channels in (16, 32):
        net.add(nn.Conv2D(channels, kernel_size=5, activation=activation), pool(pool_size=2))
        if normalised:
            net.add(nn.BatchNorm())
    net.add(nn.Dense(128, activation=activation), nn.Dense(classes))
    return net


def _from_zoo(name: str, classes: int) -> Any:
    with without_collecting():
        from gluoncv.model_zoo import get_model  # The small models do without this import.

    if name.startswith("hrnet"):  # It ignores `classes`.
        return get_model(name, pretrained=False, num_classes=classes)
    if name.startswith("nasnet"):  # It would return the output of a second head too.
        return get_model(name, pretrained=False, classes=classes, use_aux=False)
    net = get_model(name, pretrained=False, classes=classes)
    if re.fullmatch(r"resnet\d+_v1._0\.\d+", name):  # Pruning sets the last layer back to 1,000 classes.
        net.fc = nn.Dense(classes)
    return net
