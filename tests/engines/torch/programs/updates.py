"""Applies a cell's optimiser to given weights and gradients, with a resume after every step, and prints the weights."""

import json
import sys
from types import SimpleNamespace

import torch

from scalestudy.cell import Cell
from scalestudy.engines.torch.optimizer import Updater

found = []
for spec, weights, steps in json.loads(sys.argv[1]):
    cell, state = Cell.from_json(spec), {}
    parameters = {name: torch.tensor(values, requires_grad=True) for name, values in weights.items()}
    replica = SimpleNamespace(parameters=parameters, scaler=torch.amp.GradScaler("cpu", enabled=False))
    for step, (lr, gradients) in enumerate(steps):
        update = Updater(SimpleNamespace(cell=cell, lr=[lr for lr, _ in steps].__getitem__), replica, step, state)
        for name, one in parameters.items():
            one.grad = torch.tensor(gradients[name]) / cell.global_batch
        update(lr)
        state = update.state()
    found.append({name: one.tolist() for name, one in parameters.items()})
print(json.dumps(found))
