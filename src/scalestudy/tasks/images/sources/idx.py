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
from scalestudy.tasks.images.sources.arrays import OnDisk, from_arrays, unpacked
from scalestudy.tasks.images.sources.listing import Listing, split_named

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_IDX_NAME = re.compile(r"images[-._]idx[34][-_]ubyte(\.gz)?$")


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
            file = unpacked(gunzipped(stream))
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
