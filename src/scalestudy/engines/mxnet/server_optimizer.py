"""The optimiser that is pickled to the parameter servers."""

from typing import Any

import mxnet as mx


class ServerSGD(mx.optimizer.SGD):  # type: ignore[misc]
    """SGD whose momentum the workers can set and read, which MXNet's distributed store has no call for.

    The momentum of key k is stored as the value of key `offset + k`. One push to that key, before training, shows the
    optimiser the array. From then on a pull of it gives the momentum as it stands.
    """

    def __init__(self, offset: int, **settings: Any) -> None:
        super().__init__(**settings)
        self.aggregate_num = 0  # A server updates one key at a time.
        self._offset = offset
        self._momenta: dict[int, Any] = {}

    def create_state(self, index: int, weight: Any) -> Any:
        if index >= self._offset:
            self._momenta[index - self._offset] = weight
            return None
        return self._momenta[index]

    def update_multi_precision(self, index: int, weight: Any, grad: Any, state: Any) -> None:
        if index < self._offset:
            super().update_multi_precision(index, weight, grad, state)
