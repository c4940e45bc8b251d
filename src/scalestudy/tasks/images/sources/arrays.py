"""Images that are stored as one array, in whatever file."""

import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.formats import check_size
from scalestudy.tasks.images.sources.listing import (
    ONE_LABEL,
    SPLITS,
    Listing,
    Part,
    Pixels,
    class_number,
    classes_by_number,
    clean_name,
)

BLOCK_BYTES = 8 << 20  # An array is read in blocks of about this size.
_NUMERIC_KINDS = "biuf"  # numpy's codes for booleans, signed and unsigned integers, and floats.


@dataclass(frozen=True)
class ArrayOnDisk:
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
    """A scratch file with the stream's content. It is deleted when nothing uses it any more."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(stream, file)
    file.flush()
    file.seek(0)
    return file


def _blocks(array: Any) -> Iterator[NDArray[Any]]:
    rows = max(1, BLOCK_BYTES // (array.dtype.itemsize * math.prod(array.shape[1:])))
    return (array[start : start + rows] for start in range(0, array.shape[0], rows))


def _pixel_scale(arrays: Sequence[Any], where: object) -> float:
    """The factor that brings the pixels to 0 to 255. All splits share it, or a dark split would be brightened."""
    for array in arrays:
        if array.dtype.kind not in _NUMERIC_KINDS:
            raise StudyError(f"{where}: the images are of the type {array.dtype}, not pixels")
    dtypes = {array.dtype for array in arrays}
    if dtypes == {np.dtype(np.uint8)}:
        return 1
    ranges = np.array([(block.min(), block.max()) for array in arrays for block in _blocks(array)], dtype=float)
    lowest, highest = ranges.min(), ranges.max()
    if lowest >= -0.05 and highest <= 1.05:  # Resampling overshoots a little.
        return 255

    float_dtypes = {dtype for dtype in dtypes if dtype.kind == "f"}
    brightest_possible = 65535 if np.dtype(np.uint16) in dtypes else 255
    may_be_normalised = bool(float_dtypes) and highest < 16
    if may_be_normalised or not (lowest >= 0 and highest <= brightest_possible):
        raise StudyError(
            f"{where}: the images' values run from {lowest:g} to {highest:g}; pixels run from 0 to 1, or to 255"
        )
    if float_dtypes and float_dtypes != dtypes:
        raise StudyError(f"{where}: one split's images are whole numbers and another's are not; store all alike")
    return 1 if highest <= 255 else 255 / 65535


def _arrangement(shape: tuple[int, ...], where: str) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """A function that arranges images of this shape by image, row, column and channel."""
    if len(shape) == 2:  # Each image is a square that has been flattened.
        side = math.isqrt(shape[1])
        if side * side == shape[1]:
            return lambda block: block.reshape(-1, side, side, 1)
    if len(shape) == 3:
        return lambda block: block[..., np.newaxis]
    if len(shape) == 4 and shape[3] in (1, 3, 4):
        return lambda block: block
    if len(shape) == 4 and shape[1] in (1, 3, 4):
        return lambda block: block.transpose(0, 2, 3, 1)
    raise StudyError(f"{where} has the shape {shape}; images need N x H x W, with 1 or 3 channels first or last")


class _Spool:
    """An array's images as bytes in a scratch file, where any one can be read. A compressed array cannot do that."""

    def __init__(self, array: Any, scale: float, where: str) -> None:
        arrange = _arrangement(array.shape, where)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        for block in _blocks(array):
            if block.dtype != np.uint8 or scale != 1:
                block = np.rint(np.clip(block * np.float32(scale), 0, 255)).astype(np.uint8)
            pixels = np.ascontiguousarray(arrange(block))
            self._file.write(pixels.data)
        self._file.flush()
        self._image_shape = pixels.shape[1:]
        self._image_bytes = math.prod(self._image_shape)
        self.channels: int = self._image_shape[2]

    def read(self, index: int) -> Pixels:
        content = os.pread(self._file.fileno(), self._image_bytes, index * self._image_bytes)
        return np.frombuffer(content, np.uint8).reshape(self._image_shape)


def _check_shape(shape: tuple[int, ...], where: str) -> None:
    _arrangement(shape, where)
    if 0 in shape:
        raise StudyError(f"{where} is empty")
    two_longest_sides = sorted(shape[1:])[-2:]
    check_size(math.prod(two_longest_sides), where)


def _labels(array: Any, image_count: int, where: str) -> NDArray[Any]:
    """A class number or a name for each image, from a vector, a single row or column, or one-hot rows."""
    values = np.asarray(array[:]) if array.shape else np.empty(0)
    if values.ndim == 2 and 1 in values.shape and values.size == image_count:
        values = values.ravel()
    is_one_hot = values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()
    if is_one_hot:
        values = values.argmax(axis=1)
    if values.ndim != 1:
        raise StudyError(f"{where} has the shape {values.shape}; {ONE_LABEL}")
    if len(values) != image_count:
        raise StudyError(f"{where} has {len(values):,} labels for {image_count:,} images")
    if values.dtype.kind not in _NUMERIC_KINDS:
        return np.array(texts(values))
    if values.dtype.kind != "b":  # False and True are the classes 0 and 1.
        for value in np.unique(values):
            class_number(value, where)
    return values.astype(np.int64)


def texts(values: Any) -> list[str]:
    return [clean_name(os.fsdecode(value) if isinstance(value, bytes) else str(value)) for value in values]


def from_arrays(
    kind: str, where: object, arrays: Mapping[str, tuple[Any, Any]], class_names: Sequence[str] | None = None
) -> Listing:
    """`arrays` has each split's images and labels. `where` is what a message calls the source."""
    splits = [split for split in SPLITS if split in arrays]
    images = {split: arrays[split][0] for split in splits}
    titles = {split: f"{where}: the array of {split} images" for split in splits}
    for split in splits:
        _check_shape(images[split].shape, titles[split])
    scale = _pixel_scale(list(images.values()), where)
    spools = {split: _Spool(images[split], scale, titles[split]) for split in splits}
    labels = {
        split: _labels(arrays[split][1], images[split].shape[0], f"{where}: the array of {split} labels")
        for split in splits
    }

    most_channels = max(spool.channels for spool in spools.values())
    listing = Listing(kind, channels=min(3, most_channels))  # A fourth channel is transparency, which is not packed.
    label_kinds = {values.dtype.kind for values in labels.values()}
    if len(label_kinds) > 1:
        raise StudyError(f"{where}: one split has class names and another has numbers; use the same in all")
    if label_kinds == {"i"}:
        listing.classes = classes_by_number(labels.values(), class_names, where)
    else:
        listing.classes = np.unique(np.concatenate(list(labels.values()))).tolist()
        labels = {split: np.searchsorted(listing.classes, values) for split, values in labels.items()}
    for split in splits:
        listing.parts[split] = Part(labels[split], spools[split].read, partial(_image_name, split))
    return listing


def _image_name(split: str, index: int) -> str:
    return f"{split} image {index}"
