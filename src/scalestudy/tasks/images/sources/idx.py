"""IDX, the format of MNIST."""

import gzip
import math
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.sources.arrays import ArrayOnDisk, from_arrays, unpacked
from scalestudy.tasks.images.sources.listing import Listing, split_named
from scalestudy.tasks.images.sources.members import GZIP_START

_DTYPE_BY_CODE = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_IMAGES_NAME = re.compile(r"images[-._]idx[34][-_]ubyte(\.gz)?$")


def idx_pairs(paths: Sequence[Path]) -> dict[str, tuple[Path, Path]]:
    """For each split that has IDX images among the paths, their file and the file of labels beside it."""
    pairs: dict[str, tuple[Path, Path]] = {}
    for path in paths:
        match = _IMAGES_NAME.search(path.name)
        if not match or not path.is_file():
            continue
        prefix = path.name[: match.start()]  # It is train- for train-images-idx3-ubyte.
        label_files = [
            labels
            for labels in sorted(path.parent.glob("*labels?idx1?ubyte*"))
            if labels.name.startswith(f"{prefix}labels") and labels.is_file()
        ]
        if not label_files:
            raise StudyError(f"{path} has no labels beside it; add {prefix}labels-idx1-ubyte")
        # A second file with the same prefix is the first one again, compressed.
        first_images, _ = pairs.setdefault(split_named(prefix) or "train", (path, label_files[0]))
        if not first_images.name.startswith(f"{prefix}images"):
            raise StudyError(f"{first_images} and {path} are of the same split; give each dataset a folder of its own")
    return pairs


def open_idx(pairs: Mapping[str, tuple[Path, Path]], class_names: Sequence[str] | None = None) -> Listing:
    arrays = {split: (_idx(images), _idx(labels)) for split, (images, labels) in pairs.items()}
    first_images, _ = next(iter(pairs.values()))
    return from_arrays("IDX files", first_images.parent, arrays, class_names)


def gunzipped(file: IO[bytes]) -> Any:
    """The file, unpacked if it is gzipped. Its content decides, since browsers unpack a download and keep its name."""
    is_compressed = file.read(len(GZIP_START)) == GZIP_START
    file.seek(0)
    return gzip.GzipFile(fileobj=file) if is_compressed else file


def _idx(path: Path) -> ArrayOnDisk:
    """The header is two zero bytes, the code of the type, the number of dimensions, and four bytes for each of them."""
    try:
        with path.open("rb") as stream:
            file = unpacked(gunzipped(stream))
    except (OSError, EOFError, zlib.error) as error:
        raise StudyError(f"{path} cannot be read ({error}); replace it with a whole copy") from error
    start = file.read(4)
    if len(start) < 4 or start[:2] != b"\0\0" or start[2] not in _DTYPE_BY_CODE:
        raise StudyError(f"{path} is not an IDX file")
    dtype, dimensions = np.dtype(_DTYPE_BY_CODE[start[2]]), start[3]
    shape = tuple(int.from_bytes(file.read(4)) for _ in range(dimensions))
    header_bytes = 4 + 4 * dimensions
    expected_bytes = header_bytes + math.prod(shape) * dtype.itemsize
    file_bytes = os.fstat(file.fileno()).st_size
    if file_bytes != expected_bytes:
        raise StudyError(
            f"{path} holds {file_bytes:,} bytes, and its header says {expected_bytes:,}; replace it with a whole copy"
        )
    return ArrayOnDisk(file, header_bytes, shape, dtype)
