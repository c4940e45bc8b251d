"""The optimiser that is pickled to the parameter servers."""

from collections import defaultdict
from typing import Any

import mxnet as mx

from scalestudy.engines.mxnet.optimizer import as_state


class Resumable(mx.optimizer.Optimizer):  # type: ignore[misc]
    """An optimiser whose state the workers can set and read, which MXNet's distributed store has no call for.

    Slot s of key k is stored as the value of key `(s + 1) * offset + k`. One push to that key, before training, shows
    the optimiser the array. From then on a pull of it gives the state as it stands.
    """

    def __init__(self, inner: Any, offset: int) -> None:
        super().__init__()
        self._inner = inner
        self._offset = offset
        self._slots: dict[int, dict[int, Any]] = defaultdict(dict)

    def create_state(self, index: int, weight: Any) -> Any:
        slot, key = divmod(index, self._offset)
        if slot:
            self._slots[key][slot] = weight
            return None
        return as_state([self._slots[key][slot] for slot in sorted(self._slots[key])])

    def update_multi_precision(self, index: int, weight: Any, grad: Any, state: Any) -> None:
        if index < self._offset:
            self._inner.update_multi_precision(index, weight, grad, state)
