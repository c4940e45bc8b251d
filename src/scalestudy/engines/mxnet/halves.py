"""Half precision on the host. OpenCV uses the CPU's own instructions for it; MXNet and numpy take ten times as long."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

try:
    from cv2 import convertFp16  # type: ignore[attr-defined,unused-ignore]
except ImportError:  # A site's own Python needs OpenCV only for photos.
    convertFp16 = None

_CHUNK = 1 << 16  # Two chunks of this many floats stay in a core's own cache.


def convert(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Copy one vector into another of a different precision. Values are rounded to the nearest, and ties to even."""
    if convertFp16 and source.size and {source.dtype.type, target.dtype.type} == {np.float16, np.float32}:
        convertFp16(_for_opencv(source), _for_opencv(target))
    else:
        np.copyto(target, source)


def _for_opencv(values: NDArray[Any]) -> NDArray[Any]:
    """OpenCV takes a row of an image, and holds halves in 16-bit integers."""
    return (values.view(np.int16) if values.dtype == np.float16 else values).reshape(1, -1)


def add_into(total: NDArray[np.float16], more: NDArray[np.float16]) -> None:
    room = np.empty((2, _CHUNK), np.float32)
    for start in range(0, len(total), _CHUNK):
        chunk = total[start : start + _CHUNK]
        wide_total, wide_more = room[:, : len(chunk)]
        convert(chunk, wide_total)
        convert(more[start : start + _CHUNK], wide_more)
        wide_total += wide_more
        convert(wide_total, chunk)
