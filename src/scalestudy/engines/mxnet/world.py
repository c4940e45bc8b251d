"""The workers of a cell, joined by MPI."""

import copy
import ctypes
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from scalestudy.core.errors import StudyError
from scalestudy.engines.constants import BUCKET_BYTES
from scalestudy.engines.mxnet import halves

T = TypeVar("T")


def _add_halves(more: Any, total: Any, _: Any) -> None:
    halves.add_into(np.frombuffer(total, np.float16), np.frombuffer(more, np.float16))


_SUM_OF_HALVES = MPI.Op.Create(_add_halves, commute=True)  # MPI's standard has no such type.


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
        # It goes round each exchange, and is given its name. A profiler sets it.
        self.marking: Callable[[str], AbstractContextManager[object]] = nullcontext
        self._comm.Barrier()
        # MPICH removes its shared memory only if it ends well. All have it open by now, so its name can go.
        for path in re.findall(r" (/dev/shm/mpich_\w+)$", Path("/proc/self/maps").read_text(), re.MULTILINE):
            Path(path).unlink(missing_ok=True)

    def gather(self, value: T) -> list[T]:
        with self.marking("MPI allgather"):
            return list(self._comm.allgather(value))

    def sum(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        total = np.array(values)
        with self.marking("MPI Allreduce"):
            self._comm.Allreduce(MPI.IN_PLACE, total)
        return total

    def sum_in_place(self, address: int, size_bytes: int, half: bool = False) -> None:
        """All-reduce the floats at an address on the host or, if `takes_gpu_memory`, on a GPU."""
        datatype, add = (MPI.UINT16_T, _SUM_OF_HALVES) if half else (MPI.FLOAT, MPI.SUM)
        # MPICH allocates a scratch buffer as large as the message. A large one costs page faults, and leaves the cache.
        for start in range(0, size_bytes, BUCKET_BYTES):
            piece = MPI.buffer.fromaddress(address + start, min(BUCKET_BYTES, size_bytes - start))
            with self.marking("MPI Allreduce"):
                self._comm.Allreduce(MPI.IN_PLACE, [piece, datatype], add)

    def reduce_scatter(self, values: NDArray[Any], sizes: Sequence[int]) -> None:
        part = np.empty(sizes[self.rank], values.dtype)
        with self.marking("MPI Reduce_scatter"):
            self._comm.Reduce_scatter(values, part, sizes)
        start = sum(sizes[: self.rank])
        values[start : start + len(part)] = part

    def all_gather(self, values: NDArray[Any], sizes: Sequence[int]) -> None:
        with self.marking("MPI Allgatherv"):
            self._comm.Allgatherv(MPI.IN_PLACE, [values, list(sizes)])

    def exchange(self, values: NDArray[Any], to: int, source: int) -> NDArray[Any]:
        received = np.empty_like(values)
        self.exchange_into(received, values, to, source)
        return received

    def exchange_into(self, received: NDArray[Any], values: NDArray[Any], to: int, source: int) -> None:
        with self.marking("MPI Sendrecv"):
            self._comm.Sendrecv([values, MPI.BYTE], to, recvbuf=[received, MPI.BYTE], source=source)

    def barrier(self) -> None:
        with self.marking("MPI Barrier"):
            self._comm.Barrier()

    def among(self, ranks: Sequence[int]) -> "MPIWorld | None":
        """The world of those ranks, or None for a worker that is not one of them. All workers must call it."""
        subset = copy.copy(self)
        subset.marking = lambda name: self.marking(name)  # A profiler knows only the whole world.
        subset._comm = self._comm.Split(0 if self.rank in ranks else MPI.UNDEFINED, self.rank)
        if self.rank not in ranks:
            return None
        subset.rank = subset._comm.rank
        return subset

    @property
    def takes_gpu_memory(self) -> bool:
        # MPICH and Open MPI both have this query; mpi4py does not wrap it.
        query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
        return bool(query and query())

    def close(self) -> None:
        MPI.Finalize()
