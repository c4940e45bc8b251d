"""The peer: one rank of the DistributedDataParallel script that a user would write. It prints samples a second."""

import json
import os
import sys
import time

import torch
import torch.distributed as dist

from scalestudy.core.cell import Cell
from scalestudy.engines.torch.images import named_model

cell = Cell.from_json(json.loads(sys.argv[1]))
dist.init_process_group("gloo", f"file://{sys.argv[2]}", rank=int(os.environ["RANK"]), world_size=cell.devices)
model = torch.nn.parallel.DistributedDataParallel(named_model(cell))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
images = torch.randn(cell.batch_per_device, cell.channels, cell.image_size, cell.image_size)
labels = torch.randint(cell.classes, (cell.batch_per_device,))


def train(steps):
    dist.barrier()
    start = time.perf_counter()
    for _ in range(steps):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    return time.perf_counter() - start


train(cell.untimed_steps)
print(cell.steps * cell.batch_per_device / train(cell.steps))
dist.destroy_process_group()
