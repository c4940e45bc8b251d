"""Prints torchvision's classifiers, and the parameters of the cells that are given."""

import json
import sys

import torch
import torchvision

from scalestudy.core.cell import Cell
from scalestudy.engines.torch.replica import TorchReplica

cells = map(Cell.from_json, json.loads(sys.argv[1]))
counts = {cell.model: TorchReplica(cell, 0, torch.device("cpu"), None).describe()["parameters"] for cell in cells}
print(json.dumps([torchvision.models.list_models(torchvision.models), counts]))
