"""The peer: the Gluon script that a user would write. It runs in the MXNet environment, and prints samples a second.

With `--kvstore dist_sync` and the DMLC variables it is one worker of MXNet's parameter server.
"""

import argparse
import time

import mxnet as mx

from scalestudy.engines.mxnet.images import named_model

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
for name in ("batch", "channels", "image_size", "classes", "untimed_steps", "steps"):
    parser.add_argument(name, type=int)
parser.add_argument("--kvstore")
arguments = parser.parse_args()

store = arguments.kvstore and mx.kv.create(arguments.kvstore)
mx.random.seed(0)
net = named_model(arguments.model, arguments.classes)
net.initialize(mx.init.Xavier())
net.hybridize(static_alloc=True, static_shape=True)
loss = mx.gluon.loss.SoftmaxCrossEntropyLoss()
loss.hybridize(static_alloc=True, static_shape=True)
trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1e-4, "momentum": 0.9}, kvstore=store)
images = mx.nd.random.normal(shape=(arguments.batch, arguments.channels, arguments.image_size, arguments.image_size))
labels = mx.nd.random.randint(0, arguments.classes, shape=arguments.batch).astype("float32")


def train(steps):
    start = time.perf_counter()
    for _ in range(steps):
        with mx.autograd.record():
            losses = loss(net(images), labels)
        losses.backward()
        trainer.step(arguments.batch * (store.num_workers if store else 1))
    mx.nd.waitall()
    return time.perf_counter() - start


train(arguments.untimed_steps)
print(arguments.steps * arguments.batch / train(arguments.steps))
