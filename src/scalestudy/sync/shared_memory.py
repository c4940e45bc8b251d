"""Memory that the workers of a node share. It has no name, so it needs no room in /dev/shm and dies with them."""

import contextlib
import mmap
import os
import uuid
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scalestudy.core.traffic import FLOAT_BYTES
from scalestudy.training.interfaces import World


def zeros(world: World, members: range, shape: tuple[int, ...]) -> NDArray[np.float32] | None:
    """An array that the `members` share. All workers call it together, and all get None if one of them cannot share,
    as when each is in a container of its own."""
    token, path = uuid.uuid4().hex, ""
    with contextlib.ExitStack() as files:
        if world.rank == members.start and hasattr(os, "memfd_create"):
            descriptor = os.memfd_create(token)
            files.callback(os.close, descriptor)
            os.ftruncate(descriptor, prod(shape) * FLOAT_BYTES)
            path = f"/proc/{os.getpid()}/fd/{descriptor}"
        token, path = world.gather((token, path))[members.start]
        memory = None
        with contextlib.suppress(OSError):
            if token in str(Path(path).readlink()):  # In another container, the path may be some other process's file.
                with Path(path).open("r+b") as file:
                    memory = np.frombuffer(mmap.mmap(file.fileno(), 0), np.float32).reshape(shape)
        if all(world.gather(memory is not None)):
            return memory
    print("The workers cannot share memory, so they send messages inside a node too.")
    return None
