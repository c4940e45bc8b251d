"""`sync: sharded`: reduce-scatter the gradients, update one slice of the weights on each worker, and gather them.

The CPU workers of a node share one copy of the weights, and see each other's gradients. Only their first one then
sends anything, and only to other nodes.
"""

import time
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from scalestudy.core.cell import Cell
from scalestudy.core.traffic import FLOAT_BYTES, all_reduce_bytes
from scalestudy.store.checkpoint import Arrays
from scalestudy.sync import shared_memory
from scalestudy.sync.interfaces import Collectives, Flat, even_parts, size_of
from scalestudy.training.interfaces import Passes, Step, Sync, World


class Sharded(Sync):
    same_state = False

    def __init__(self, cell: Cell, flat: Flat, world: World, collectives: Collectives, state: Arrays) -> None:
        self._flat, self._collectives, self._workers = flat, collectives, cell.devices
        size, rank = size_of(flat.shapes), world.rank
        groups, memory = _share_memory(cell, world, size)
        group = _group_of(rank, groups)
        place_in_group = rank - group.start
        weights, gradients = memory[0], memory[1:]
        flat.flatten(flat.from_numpy(weights), flat.from_numpy(gradients[place_in_group]))

        # The members of a group each sum a part of their gradients into the gradients of its first member.
        part = even_parts(size, len(group))[place_in_group]
        self._summed_part, *self._parts_to_add = gradients[:, part.start : part.stop]
        summed_gradients = flat.gradients if place_in_group == 0 else flat.from_numpy(gradients[0])
        slices = even_parts(size, cell.devices)  # The weights that each worker updates.
        self._update = flat.open_update(summed_gradients, slices[rank], state)

        # Only the first members send messages, each for the slices of its whole group.
        self._has_messages = len(groups) > 1
        self._group_sizes = [sum(len(slices[member]) for member in members) for members in groups]
        self._first_members = collectives.among([members.start for members in groups]) if self._has_messages else None
        self._shares_memory = len(groups) < cell.devices
        self._sent_bytes = all_reduce_bytes(size * FLOAT_BYTES, cell.devices)
        flat.drain()
        collectives.barrier()

    def state(self) -> Arrays:
        return self._update.state()

    def step(self, batch: Passes, lr: float) -> Step:
        read_loss = self._flat.backward(batch, 1 / self._workers)
        self._flat.drain()
        start = time.perf_counter()
        self._sum_gradients()
        sync_seconds = time.perf_counter() - start
        self._update(lr)
        self._flat.drain()
        start = time.perf_counter()
        self._gather_weights()
        sync_seconds += time.perf_counter() - start
        return Step(read_loss, sync_seconds, self._sent_bytes)

    def _sum_gradients(self) -> None:
        self._wait()
        for part in self._parts_to_add:
            self._summed_part += part
        if self._has_messages:
            self._wait()
            if self._first_members:
                self._first_members.reduce_scatter(self._flat.gradients, self._group_sizes)
            self._wait()

    def _gather_weights(self) -> None:
        self._wait()
        if self._has_messages:
            if self._first_members:
                self._first_members.all_gather(self._flat.weights, self._group_sizes)
            self._wait()

    def _wait(self) -> None:
        """Wait until every worker that shares this one's memory has done its part."""
        self._flat.drain()
        if self._shares_memory:
            self._collectives.barrier()


def _share_memory(cell: Cell, world: World, size: int) -> tuple[list[range], NDArray[np.float32]]:
    """The groups of workers that share their memory, and this worker's group's memory. That has a row for the weights,
    and then a row for each member's gradients."""
    if cell.device == "cpu":
        nodes = [range(start, stop) for start, stop in pairwise(accumulate(cell.layout, initial=0))]
        node = _group_of(world.rank, nodes)
        memory = shared_memory.zeros(world, node, (1 + len(node), size))
        if memory is not None:
            return nodes, memory
    return [range(rank, rank + 1) for rank in range(cell.devices)], np.zeros((2, size), np.float32)


def _group_of(rank: int, groups: list[range]) -> range:
    return next(group for group in groups if rank in group)
