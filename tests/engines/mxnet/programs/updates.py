"""Applies a cell's optimiser to given weights and gradients, with a resume after every step, and prints the weights."""

import json
import sys

import mxnet as mx

from scalestudy.core.cell import Cell
from scalestudy.engines.mxnet.updater import Updater

found = []
for spec, weights, steps in json.loads(sys.argv[1]):
    arrays, state, cell = {name: mx.nd.array(values) for name, values in weights.items()}, {}, Cell.from_json(spec)
    for lr, gradients in steps:
        update = Updater(cell, arrays, state, cell.global_batch)
        update([mx.nd.array(gradients[name]) for name in weights], lr)
        state = update.state()
    found.append({name: array.asnumpy().tolist() for name, array in arrays.items()})
print(json.dumps(found))
