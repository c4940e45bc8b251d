"""Images that are stored as one array: IDX, NPZ and HDF5."""

import gzip
import math
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from scalestudy.data.formats import check_size
from scalestudy.data.sources.listing import (
    SPLITS,
    Listing,
    Part,
    Pixels,
    by_name,
    class_number,
    clean_name,
    numbered,
    split_named,
)
from scalestudy.data.sources.members import check_member
from scalestudy.errors import StudyError

BLOCK_BYTES = 8 << 20
_ROLES = {"images": "x images image imgs img data features pixels", "labels": "y labels label targets target"}
_CLASS_NAMES = ("classes", "class_names", "label_names", "list_classes")
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_IDX_NAME = re.compile(r"images[-._]idx[34][-_]ubyte(\.gz)?$")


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


def _unpacked(stream: Any) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(stream, file)
    file.flush()
    file.seek(0)
    return file


def _blocks(array: Any) -> Iterator[NDArray[Any]]:
    rows = max(1, BLOCK_BYTES // (array.dtype.itemsize * math.prod(array.shape[1:])))
    return (array[start : start + rows] for start in range(0, array.shape[0], rows))


def _to_bytes(array: Any, where: str) -> Callable[[NDArray[Any]], NDArray[Any]]:
    if array.dtype == np.uint8:
        return lambda block: block
    if array.dtype.kind not in "biuf":
        raise StudyError(f"{where} holds {array.dtype}, not pixels")
    ranges = np.array([(block.min(), block.max()) for block in _blocks(array)], dtype=float)
    low, high = ranges.min(), ranges.max()
    if not (low >= 0 and high <= (65535 if array.dtype == np.uint16 else 255)):
        raise StudyError(f"{where} has values from {low:g} to {high:g}; pixels run from 0 to 1, or from 0 to 255")
    scale = 255 if high <= 1 else 1 if high <= 255 else 1 / 257
    return lambda block: np.rint(block * np.float32(scale)).astype(np.uint8)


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


def _spooled(array: Any, where: str) -> tuple[Callable[[int], Pixels], int]:
    """A way to read any image, which a compressed array does not give; and the number of channels."""
    arranged = _to_rows(array.shape, where)
    if 0 in array.shape:
        raise StudyError(f"{where} is empty")
    check_size(math.prod(sorted(array.shape[1:])[-2:]), where)
    scaled, file = _to_bytes(array, where), tempfile.TemporaryFile()  # noqa: SIM115
    for block in _blocks(array):
        file.write((pixels := np.ascontiguousarray(arranged(scaled(block)))).data)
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
        return np.array(_texts(values))
    for value in np.unique(values):
        class_number(value + 0, where)
    return values.astype(np.int64)


def _texts(values: Any) -> list[str]:
    return [clean_name(os.fsdecode(one) if isinstance(one, bytes) else str(one)) for one in values]


def from_arrays(
    kind: str, where: object, arrays: Mapping[str, tuple[Any, Any]], names: Sequence[str] | None = None
) -> Listing:
    """`arrays` has each split's images and labels."""
    splits = [split for split in SPLITS if split in arrays]
    spools = {split: _spooled(arrays[split][0], f"{where}: the array of {split} images") for split in splits}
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


def _paired(kind: str, path: Path, arrays: Mapping[str, Any]) -> Listing:
    """By names such as x_train, train/labels or images."""
    found: dict[str, dict[str, str]] = {}
    for key in arrays:
        words = set(re.split(r"[\W_]+", key.lower()))
        roles = [role for role, known in _ROLES.items() if words & set(known.split())]
        if roles and key.lower() not in _CLASS_NAMES:
            own = found.setdefault(split_named(key) or "train", {})
            if own.setdefault(roles[-1], key) != key:
                raise StudyError(f"{path}: both {own[roles[-1]]} and {key} look like the {roles[-1]}; keep one")
    if not found or any(len(own) < 2 for own in found.values()):
        raise StudyError(
            f"{path} needs an array of images and one of labels for each split, named as in images and labels, or "
            f"x_train, y_train, x_test and y_test; it has {', '.join(list(arrays)[:12]) or 'none'}"
        )
    names = next((_texts(arrays[key][:]) for key in _CLASS_NAMES if key in arrays), None)
    pairs = {split: (arrays[own["images"]], arrays[own["labels"]]) for split, own in found.items()}
    return from_arrays(kind, path, pairs, names)


def open_npz(path: Path) -> Listing:
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                check_member(path, name)
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            return _paired("NPZ arrays", path, {name[:-4]: _npy(archive.open(name)) for name in names})
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise StudyError(f"{path} cannot be read as NPZ: {error}") from error


def _npy(stream: IO[bytes]) -> OnDisk:
    file = _unpacked(stream)
    first = np.lib.format.read_magic(file) == (1, 0)
    shape, fortran, dtype = (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(
        file
    )
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code; save arrays of numbers or of text")
    return OnDisk(file, file.tell(), shape, dtype, "F" if fortran else "C")


def open_hdf5(path: Path) -> Listing:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            keys: list[str] = []
            file.visit(keys.append)
            return _paired("HDF5 arrays", path, {key: file[key] for key in keys if isinstance(file[key], h5py.Dataset)})
    except OSError as error:
        raise StudyError(f"{path} cannot be read as HDF5: {error}") from error


def idx_pairs(paths: Sequence[Path]) -> dict[str, tuple[Path, Path]]:
    """For each split, those of the files that hold IDX images, each with the labels beside it."""
    pairs: dict[str, tuple[Path, Path]] = {}
    for path in paths:
        if (match := _IDX_NAME.search(path.name)) and path.is_file():
            stem = path.name[: match.start()]
            labels = sorted(path.parent.glob("*labels?idx1?ubyte*"))
            if not (labels := [one for one in labels if one.name.startswith(f"{stem}labels") and one.is_file()]):
                raise StudyError(f"{path} has no labels beside it; add {stem}labels-idx1-ubyte")
            first, _ = pairs.setdefault(split_named(stem) or "train", (path, labels[0]))
            if not first.name.startswith(f"{stem}images"):
                raise StudyError(f"{first} and {path} are of the same split; give each dataset a folder of its own")
    return pairs


def open_idx(pairs: Mapping[str, tuple[Path, Path]], names: Sequence[str] | None = None) -> Listing:
    arrays = {split: (_idx(images), _idx(labels)) for split, (images, labels) in pairs.items()}
    return from_arrays("IDX files", next(iter(pairs.values()))[0].parent, arrays, names)


def gunzipped(file: IO[bytes]) -> Any:
    """By content, since browsers unpack a download and keep its name."""
    compressed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    return gzip.GzipFile(fileobj=file) if compressed else file


def _idx(path: Path) -> OnDisk:
    try:
        with path.open("rb") as stream:
            file = _unpacked(gunzipped(stream))
    except (OSError, EOFError, zlib.error) as error:
        raise StudyError(f"{path} cannot be read ({error}); replace it with a whole copy") from error
    start = file.read(4)
    if len(start) < 4 or start[:2] != b"\0\0" or start[2] not in _IDX_TYPES:
        raise StudyError(f"{path} is not an IDX file")
    shape, dtype = tuple(int.from_bytes(file.read(4)) for _ in range(start[3])), np.dtype(_IDX_TYPES[start[2]])
    due = 4 + 4 * len(shape) + math.prod(shape) * dtype.itemsize
    if (size := os.fstat(file.fileno()).st_size) != due:
        raise StudyError(f"{path} holds {size:,} bytes, and its header says {due:,}; replace it with a whole copy")
    return OnDisk(file, 4 + 4 * len(shape), shape, dtype)
