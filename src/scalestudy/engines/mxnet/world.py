"""The workers of a cell, joined by MPI."""

import ctypes
import re
from pathlib import Path
from typing import TypeVar

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from scalestudy.errors import StudyError

T = TypeVar("T")


class MPIWorld:
    def __init__(self, workers: int) -> None:
        self._comm = MPI.COMM_WORLD
        if self._comm.size != workers:
            # An MPI library that does not match its launcher starts N worlds of one: perfect scaling, falsely.
            raise StudyError(
                f"the cell has {workers} workers, but MPI joined {self._comm.size}; "
                "start them with the launcher that belongs to this MPI library"
            )
        self.rank: int = self._comm.rank
        self.version: str = " ".join(MPI.Get_library_version().splitlines()[0].split())
        self._comm.Barrier()
        # MPICH removes its shared memory only if it ends well. All have it open by now, so its name can go.
        for path in re.findall(r" (/dev/shm/mpich_\w+)$", Path("/proc/self/maps").read_text(), re.MULTILINE):
            Path(path).unlink(missing_ok=True)

    def gather(self, value: T) -> list[T]:
        return list(self._comm.allgather(value))

    def sum(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        total = np.array(values)
        self._comm.Allreduce(MPI.IN_PLACE, total)
        return total

    def sum_in_place(self, address: int, size_bytes: int) -> None:
        """All-reduce the float32 values at an address on the host or, if `takes_gpu_memory`, on a GPU."""
        self._comm.Allreduce(MPI.IN_PLACE, [MPI.buffer.fromaddress(address, size_bytes), MPI.FLOAT])

    @property
    def takes_gpu_memory(self) -> bool:
        # MPICH and Open MPI both have this query; mpi4py does not wrap it.
        query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
        return bool(query and query())

    def close(self) -> None:
        MPI.Finalize()
