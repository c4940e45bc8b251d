"""An operator that is called again and again on the same arrays."""

import ctypes
import operator
from typing import Any

from mxnet.base import _LIB, NDArrayHandle, OpHandle, c_handle_array, c_str, c_str_array, check_call


class PreparedCall:
    """MXNet's functions build their C arguments at every call, which takes longer than a small array's update.

    This one keeps them until they change. The operator writes into its first array.
    """

    def __init__(self, name: str) -> None:
        self._operator = OpHandle()
        check_call(_LIB.NNGetOpHandle(c_str(name), ctypes.byref(self._operator)))
        self._arrays: tuple[Any, ...] = ()
        self._settings: dict[str, float] | None = None

    def __call__(self, *arrays: Any, **settings: float) -> None:
        if len(arrays) != len(self._arrays) or not all(map(operator.is_, arrays, self._arrays)):
            self._arrays = arrays
            handles = c_handle_array(arrays)
            outputs = ctypes.cast(handles, ctypes.POINTER(NDArrayHandle))
            self._c_arrays = len(arrays), handles, ctypes.byref(ctypes.c_int(1)), ctypes.byref(outputs)
        if settings != self._settings:
            self._settings = settings
            self._c_settings = len(settings), c_str_array(list(settings)), c_str_array([*map(str, settings.values())])
        check_call(_LIB.MXImperativeInvoke(self._operator, *self._c_arrays, *self._c_settings))
