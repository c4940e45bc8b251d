"""Prints how many bytes of each quick path differ from those of MXNet's or numpy's usual one."""

import json

import mxnet as mx
import numpy as np
from mxnet.gluon import nn

from scalestudy.engines.mxnet import halves
from scalestudy.engines.mxnet.bound_passes import BoundPasses
from scalestudy.engines.mxnet.optimizer import CpuSgd


def differing(found, expected):
    return int((found.view(np.uint8) != expected.view(np.uint8)).sum())


def trained(is_bound, optimizer_class):
    """Every loss, and the last weights and statistics. The batch, the scale and the learning rate change, or stay."""
    mx.random.seed(0)
    net, loss = nn.HybridSequential(), mx.gluon.loss.SoftmaxCrossEntropyLoss()
    net.add(nn.Conv2D(8, 3, activation="relu"), nn.BatchNorm(scale=False), nn.Dropout(0.5), nn.Dense(5))
    net.initialize(mx.init.Xavier())
    first, second = ((mx.nd.random.normal(shape=(4, 1, 8, 8)), mx.nd.arange(4) + shift) for shift in (0, 1))
    net(first[0])
    net.hybridize(static_alloc=True, static_shape=True)
    weights = [weight for weight in net.collect_params().values() if weight.grad_req != "null"]
    update = mx.optimizer.get_updater(optimizer_class(momentum=0.9, wd=0.01, rescale_grad=1 / 4))
    passes = BoundPasses(net, loss, *first)
    seen = []
    for (inputs, targets), scale, lr in [(first, 1, 0.1), (second, 0.3, 0.1), (second, 0.3, 0.03), (first, 1, 0.03)]:
        if is_bound:
            losses = passes(inputs, targets, scale)
        else:
            with mx.autograd.record():
                losses = loss(net(inputs), targets)
            losses.backward(mx.nd.full(4, scale))
        update.optimizer.lr = lr
        for index, weight in enumerate(weights):
            update(index, weight.grad(), weight.data())
        seen.append(losses.asnumpy())
        mx.nd.waitall()
    return np.concatenate([*seen, *(weight.data().asnumpy().ravel() for weight in net.collect_params().values())])


def converted(values, dtype):
    target = np.empty(len(values), dtype)
    halves.convert(values, target)
    return target


usual = trained(False, mx.optimizer.SGD)
every_half = np.arange(2**16, dtype=np.uint16).view(np.float16)
every_half = np.sort(every_half[np.isfinite(every_half)])
exact = every_half.astype(np.float32)
ties = (exact[1:] + exact[:-1]) / 2
floats = np.concatenate([ties, np.nextafter(ties, np.float32(0)), np.float32([1e-30, 1e5, -1e5])])
total, more = np.random.RandomState(0).choice(every_half, (2, 200_000))  # Several chunks, and a short one.
expected_total = total + more
halves.add_into(total, more)
found = {
    "bound passes": differing(trained(True, mx.optimizer.SGD), usual),
    "sgd": differing(trained(False, CpuSgd), usual),
    "to halves": differing(converted(floats, np.float16), mx.nd.array(floats).astype("float16").asnumpy()),
    "from halves": differing(converted(every_half, np.float32), exact),
    "sum of halves": differing(total, expected_total),
}
print(json.dumps(found))
