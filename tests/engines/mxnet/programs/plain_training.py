"""Trains and scores an attempt's cell again with Gluon's Trainer and MXNet's own reader, and prints how they differ."""

import json
import sys
from pathlib import Path

import h5py
import mxnet as mx
import numpy as np

from scalestudy.engines.mxnet.images import named_model
from scalestudy.tasks.images.loading import sample_indices

attempt, data = map(Path, sys.argv[1:])
spec = json.loads((attempt.parents[1] / "spec.json").read_text())
scale = json.loads((data / "dataset.json").read_text())


def read(split):
    images, labels = zip(*mx.gluon.data.vision.ImageRecordDataset(str(data / f"{split}.rec"), flag=0), strict=True)
    pixels = np.stack([image.asnumpy().reshape(1, 28, 28) for image in images])
    return (pixels - scale["mean"]) / scale["std"], np.array(labels)


def weights():
    return {name: one.data().asnumpy() for name, one in net._collect_params_with_prefix().items()}


def distance(first, second):
    return max(float(np.abs(first[name] - second[name]).max()) for name in first)


images, labels = read("train")
mx.random.seed(spec["seed"])
net = named_model(spec["model"], 10)
net.initialize(mx.init.Xavier(factor_type="in", magnitude=3))
net(mx.nd.array(images[:1]))
initial = weights()
loss = mx.gluon.loss.SoftmaxCrossEntropyLoss()
trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"momentum": spec["momentum"], "wd": spec["weight_decay"]})
size = spec["global_batch"]
for step, rate in enumerate(h5py.File(attempt / "trace.h5")["steps/lr"][()]):
    chosen = sample_indices(spec["seed"], len(labels), step * size, (step + 1) * size)
    with mx.autograd.record():
        losses = loss(net(mx.nd.array(images[chosen])), mx.nd.array(labels[chosen]))
    losses.backward()
    trainer.set_learning_rate(rate)
    trainer.step(size)

images, labels = read("test")
logits = net(mx.nd.array(images))
hits = np.argsort(-logits.asnumpy()) == labels[:, np.newaxis]
found = {
    "moved": distance(weights(), initial),
    "difference": distance(weights(), np.load(attempt / "weights.npz")),
    "test_images": len(labels),
    "test_accuracy": hits[:, 0].mean(),
    "test_top5_accuracy": hits[:, :5].any(axis=1).mean(),
    "test_loss": float(loss(logits, mx.nd.array(labels)).mean().asscalar()),
}
print(json.dumps(found))
