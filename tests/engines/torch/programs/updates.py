"""Applies a cell's optimiser to given weights and gradients, with a resume after every step, and prints the weights."""

import json
import sys

import torch

from scalestudy.core.cell import Cell
from scalestudy.engines.torch.optimizer import Updater

found = []
for spec, weights, steps in json.loads(sys.argv[1]):
    cell, state = Cell.from_json(spec), {}
    parameters = {name: torch.tensor(values, requires_grad=True) for name, values in weights.items()}
    for lr, gradients in steps:
        update = Updater(cell, parameters, torch.amp.GradScaler("cpu", enabled=False), state)
        for name, one in parameters.items():
            one.grad = torch.tensor(gradients[name]) / cell.global_batch
        update(lr)
        state = update.state()
    found.append({name: one.tolist() for name, one in parameters.items()})
print(json.dumps(found))
