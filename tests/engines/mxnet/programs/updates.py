"""Applies a cell's optimiser to given weights and gradients, with a resume after every step, and prints the weights."""

import json
import sys
from types import SimpleNamespace

import mxnet as mx

from scalestudy.cell import Cell
from scalestudy.engines.mxnet.updater import Updater

found = []
for spec, weights, steps in json.loads(sys.argv[1]):
    parameters = [mx.gluon.Parameter(name, shape=mx.nd.array(values).shape) for name, values in weights.items()]
    for parameter, values in zip(parameters, weights.values(), strict=True):
        parameter.initialize(mx.init.Zero(), force_reinit=True)
        parameter.set_data(mx.nd.array(values))
    replica, state = SimpleNamespace(names=list(weights), parameters=parameters), {}
    for step, (lr, gradients) in enumerate(steps):
        update = Updater(Cell.from_json(spec), replica, step, state)
        update([mx.nd.array(gradients[name]) for name in weights], lr)
        state = update.state()
    found.append({parameter.name: parameter.data().asnumpy().tolist() for parameter in parameters})
print(json.dumps(found))
