"""Keeps all the attributes of a user's algorithm across a resume, so that none can be forgotten."""

import io
import pickle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scalestudy.core.errors import StudyError
from scalestudy.core.traffic import FLOAT_BYTES
from scalestudy.sync.interfaces import Flat
from scalestudy.sync.worker_view import Worker

_VECTORS = ("weights", "gradients")


class Attributes:
    def __init__(self, algorithm: Any, worker: Worker, flat: Flat) -> None:
        self._algorithm, self._worker, self._flat = algorithm, worker, flat

    def save(self) -> NDArray[Any]:
        class Saver(pickle.Pickler):
            persistent_id = staticmethod(self._reference)

        file = io.BytesIO()
        try:
            Saver(file).dump(vars(self._algorithm))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise StudyError(
                f"the attributes of {type(self._algorithm).__name__} cannot be saved for a resume ({error}); keep only "
                "arrays, numbers and other things that pickle takes"
            ) from error
        return np.frombuffer(file.getvalue(), np.uint8)

    def restore(self, saved: NDArray[Any]) -> None:
        class Loader(pickle.Unpickler):
            persistent_load = staticmethod(self._resolve)

        vars(self._algorithm).update(Loader(io.BytesIO(saved.tobytes())).load())

    def _reference(self, value: Any) -> tuple[Any, ...] | None:
        """What is saved in place of a value that must not come back as a copy, such as a view of the weights."""
        if value is self._worker:
            return ("worker",)
        if value is self._algorithm:
            return ("algorithm",)
        address = self._flat.address(value)
        if address is None:
            return None
        for name in _VECTORS:
            vector_address = self._flat.address(getattr(self._flat, name)) or 0
            start = (address - vector_address) // FLOAT_BYTES
            if 0 <= start < self._worker.size:
                return name, start, tuple(value.shape)
        return None

    def _resolve(self, reference: tuple[Any, ...]) -> Any:
        if reference[0] == "worker":
            return self._worker
        if reference[0] == "algorithm":
            return self._algorithm
        name, start, shape = reference
        return getattr(self._flat, name)[start : start + int(np.prod(shape))].reshape(shape)
