"""Images that are stored as one array, in whatever file."""

import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.formats import check_size
from scalestudy.tasks.images.sources.listing import (
    SPLITS,
    Listing,
    Part,
    Pixels,
    by_name,
    class_number,
    clean_name,
    numbered,
)

BLOCK_BYTES = 8 << 20


@dataclass(frozen=True)
class OnDisk:
    """An array in a scratch file. Each slice is mapped anew, so that what has been read does not stay in memory."""

    file: IO[bytes]
    offset: int
    shape: tuple[int, ...]
    dtype: Any
    order: Any = "C"

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        if self.offset + math.prod(self.shape) * self.dtype.itemsize > os.fstat(self.file.fileno()).st_size:
            raise ValueError("an array is cut short")
        return np.array(np.memmap(self.file, self.dtype, "r", self.offset, self.shape, self.order)[rows])


def unpacked(stream: Any) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(stream, file)
    file.flush()
    file.seek(0)
    return file


def _blocks(array: Any) -> Iterator[NDArray[Any]]:
    rows = max(1, BLOCK_BYTES // (array.dtype.itemsize * math.prod(array.shape[1:])))
    return (array[start : start + rows] for start in range(0, array.shape[0], rows))


def _scale(arrays: Sequence[Any], where: object) -> float:
    """What brings the pixels to 0 to 255. One for all splits, or a dark split would be brightened."""
    if odd := [array.dtype for array in arrays if array.dtype.kind not in "biuf"]:
        raise StudyError(f"{where}: the images are of the type {odd[0]}, not pixels")
    if all(array.dtype == np.uint8 for array in arrays):
        return 1
    ranges = np.array([(block.min(), block.max()) for array in arrays for block in _blocks(array)], dtype=float)
    low, high, kinds = ranges.min(), ranges.max(), {array.dtype for array in arrays}
    if low >= -0.05 and high <= 1.05:  # Resampling overshoots a little.
        return 255
    is_unclear = high < 16 and any(kind.kind == "f" for kind in kinds)
    if is_unclear or not (low >= 0 and high <= (65535 if np.dtype(np.uint16) in kinds else 255)):
        raise StudyError(f"{where}: the images' values run from {low:g} to {high:g}; pixels run from 0 to 1, or to 255")
    if len({kind.kind == "f" for kind in kinds}) > 1:
        raise StudyError(f"{where}: one split's images are whole numbers and another's are not; store all alike")
    return 1 if high <= 255 else 1 / 257


def _to_rows(shape: tuple[int, ...], where: str) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """To image, row, column, channel."""
    if len(shape) == 2 and (side := math.isqrt(shape[1])) ** 2 == shape[1]:
        return lambda block: block.reshape(-1, side, side, 1)
    if len(shape) == 3:
        return lambda block: block[..., np.newaxis]
    if len(shape) == 4 and shape[3] in (1, 3, 4):
        return lambda block: block
    if len(shape) == 4 and shape[1] in (1, 3, 4):
        return lambda block: block.transpose(0, 2, 3, 1)
    raise StudyError(f"{where} has the shape {shape}; images need N x H x W, with 1 or 3 channels first or last")


def _spooled(array: Any, scale: float, where: str) -> tuple[Callable[[int], Pixels], int]:
    """A way to read any image, which a compressed array does not give; and the number of channels."""
    arranged, file = _to_rows(array.shape, where), tempfile.TemporaryFile()  # noqa: SIM115
    for block in _blocks(array):
        if block.dtype != np.uint8 or scale != 1:
            block = np.rint(np.clip(block * np.float32(scale), 0, 255)).astype(np.uint8)
        file.write((pixels := np.ascontiguousarray(arranged(block))).data)
    file.flush()
    shape, size = pixels.shape[1:], pixels[0].size

    def read(index: int) -> Pixels:
        return np.frombuffer(os.pread(file.fileno(), size, index * size), np.uint8).reshape(shape)

    return read, shape[2]


def _labels(array: Any, count: int, where: str) -> NDArray[Any]:
    values = np.asarray(array[:]) if array.shape else np.empty(0)
    if values.ndim == 2 and 1 in values.shape and values.size == count:
        values = values.ravel()
    if values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
        values = values.argmax(axis=1)
    if values.ndim != 1:
        raise StudyError(f"{where} has the shape {values.shape}; training takes one label for each image")
    if len(values) != count:
        raise StudyError(f"{where} has {len(values):,} labels for {count:,} images")
    if values.dtype.kind not in "biuf":
        return np.array(texts(values))
    for value in np.unique(values):
        class_number(value + 0, where)
    return values.astype(np.int64)


def texts(values: Any) -> list[str]:
    return [clean_name(os.fsdecode(one) if isinstance(one, bytes) else str(one)) for one in values]


def from_arrays(
    kind: str, where: object, arrays: Mapping[str, tuple[Any, Any]], names: Sequence[str] | None = None
) -> Listing:
    """`arrays` has each split's images and labels."""
    splits = [split for split in SPLITS if split in arrays]
    images = {split: (arrays[split][0], f"{where}: the array of {split} images") for split in splits}
    for array, name in images.values():
        _to_rows(array.shape, name)
        if 0 in array.shape:
            raise StudyError(f"{name} is empty")
        check_size(math.prod(sorted(array.shape[1:])[-2:]), name)
    scale = _scale([array for array, _ in images.values()], where)
    spools = {split: _spooled(array, scale, name) for split, (array, name) in images.items()}
    labels = {
        split: _labels(arrays[split][1], arrays[split][0].shape[0], f"{where}: the array of {split} labels")
        for split in splits
    }
    listing = Listing(kind, channels=min(3, max(channels for _, channels in spools.values())))
    if len({values.dtype.kind for values in labels.values()}) > 1:
        raise StudyError(f"{where}: one split has class names and another has numbers; use the same in all")
    if labels[splits[0]].dtype.kind == "i":
        listing.classes = numbered(labels.values(), names, where)
    else:
        listing.classes, _ = by_name(np.unique(np.concatenate(list(labels.values()))).tolist())
        labels = {split: np.searchsorted(listing.classes, values) for split, values in labels.items()}
    for split in splits:
        listing.parts[split] = Part(labels[split], spools[split][0], f"{split} image {{}}".format)
    return listing
