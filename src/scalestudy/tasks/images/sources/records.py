"""RecordIO files that were packed elsewhere."""

import os
from array import array
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images import recordio
from scalestudy.tasks.images.sources.listing import Listing, Part, class_number, numbered

CLASSES = "classes.txt"


def open_records(files: Mapping[str, Path]) -> Listing:
    listing = Listing("RecordIO")
    listing.parts = {split: _part(path, listing) for split, path in files.items()}
    named = next(iter(files.values())).with_name(CLASSES)
    names = named.read_text(encoding="utf-8-sig", errors="replace").strip().splitlines() if named.is_file() else None
    listing.classes = numbered((part.labels for part in listing.parts.values()), names, named)
    return listing


def _part(path: Path, listing: Listing) -> Part:
    offsets, rows = array("q"), array("q")
    for offset, length, payload in recordio.scan(path):
        offsets.append(offset)
        where = f"{path}, offset {offset}"
        if not recordio.has_image(payload):  # InsightFace's files have such a record for each identity.
            listing.skip(where, "a record without an image")
            continue
        try:
            label, _ = recordio.unpack_image(payload)
        except StudyError as error:
            raise StudyError(f"{where}: {error}") from error
        rows.extend((offset, length, class_number(label, where)))
    if not rows:
        raise StudyError(f"{path} has no images")
    _compare_index(path, offsets, listing)
    table, file = np.array(rows).reshape(-1, 3), path.open("rb")

    def read(index: int) -> bytes:
        return recordio.image_in(os.pread(file.fileno(), table[index, 1], table[index, 0]))

    return Part(table[:, 2], read, lambda index: f"{path}, offset {table[index, 0]}", (path, table[:, :2]))


def _compare_index(path: Path, offsets: "array[int]", listing: Listing) -> None:
    """The index is built anew in any case. An old one can only show a cut between two records."""
    index, size = path.with_suffix(".idx"), path.stat().st_size
    try:
        with index.open("rb") as lines:
            listed = np.sort(np.fromiter((int(line.split()[1]) for line in lines if line.strip()), np.int64))
    except (OSError, ValueError, IndexError, OverflowError):
        listed = np.empty(0, np.int64)
    if np.array_equal(listed[: len(offsets) + 1], [*offsets, size]):
        raise StudyError(
            f"{path} is cut short: it ends at offset {size}, after {len(offsets):,} of the {len(listed):,} records "
            f"that {index.name} lists; get it again, or delete the index if the file is meant to end there"
        )
    if not np.array_equal(listed, offsets):
        why = "is stale, or belongs to another file" if index.exists() else "is missing"
        listing.warnings.append(f"{index.name} {why}; the index was rebuilt from the records")
