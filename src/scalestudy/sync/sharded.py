"""`sync: sharded`: reduce-scatter the gradients, update one slice of the weights on each worker, and gather them.

The CPU workers of a node share one copy of the weights, and see each other's gradients. Only their first one then
sends anything, and only to other nodes.
"""

import time
from itertools import accumulate

import numpy as np

from scalestudy.core.cell import Cell
from scalestudy.core.traffic import FLOAT_BYTES, all_reduce_bytes
from scalestudy.store.checkpoint import Arrays
from scalestudy.sync import shared_memory
from scalestudy.sync.interfaces import Collectives, Flat, even_parts, size_of
from scalestudy.training.interfaces import Passes, Step, Sync, World


class Sharded(Sync):
    same_state = False

    def __init__(self, cell: Cell, flat: Flat, world: World, collectives: Collectives, state: Arrays) -> None:
        size, rank = size_of(flat.shapes), world.rank
        edges = list(accumulate(cell.layout, initial=0))
        groups = list(map(range, edges, edges[1:]))  # The workers that share their memory.
        own = next(group for group in groups if rank in group)
        memory = shared_memory.zeros(world, own, (1 + len(own), size)) if cell.device == "cpu" else None
        if memory is None:
            groups, own = [range(one, one + 1) for one in range(cell.devices)], range(rank, rank + 1)
            memory = np.zeros((2, size), np.float32)
        flat.flatten(flat.from_numpy(memory[0]), flat.from_numpy(memory[1 + rank - own.start]))
        slices = even_parts(size, cell.devices)
        share = even_parts(size, len(own))[rank - own.start]
        self._rows = list(memory[1:, share.start : share.stop]) if len(own) > 1 else []  # The first takes the sum.
        total = flat.gradients if rank == own.start else flat.from_numpy(memory[1])
        self._update = flat.open_update(total, slices[rank], state)
        self._sizes = [sum(len(slices[one]) for one in group) for group in groups]
        self._firsts = collectives.among([group.start for group in groups]) if len(groups) > 1 else None
        self._waits = len(groups) < cell.devices
        self._flat, self._all, self._workers = flat, collectives, cell.devices
        self._bytes = all_reduce_bytes(size * FLOAT_BYTES, cell.devices)
        flat.drain()
        collectives.barrier()

    def state(self) -> Arrays:
        return self._update.state()

    def step(self, batch: Passes, lr: float) -> Step:
        read_loss = self._flat.backward(batch, 1 / self._workers)
        self._flat.drain()
        start = time.perf_counter()
        self._wait()
        for row in self._rows[1:]:
            self._rows[0] += row
        if len(self._sizes) > 1:
            self._wait()
            if self._firsts:
                self._firsts.reduce_scatter(self._flat.gradients, self._sizes)
            self._wait()
        seconds = time.perf_counter() - start
        self._update(lr)
        self._flat.drain()
        start = time.perf_counter()
        self._wait()
        if len(self._sizes) > 1:
            if self._firsts:
                self._firsts.all_gather(self._flat.weights, self._sizes)
            self._wait()
        return Step(read_loss, seconds + time.perf_counter() - start, self._bytes)

    def _wait(self) -> None:
        self._flat.drain()
        if self._waits:
            self._all.barrier()
