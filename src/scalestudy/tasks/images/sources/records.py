"""RecordIO files that were packed elsewhere."""

import os
from array import array
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images import recordio
from scalestudy.tasks.images.sources.listing import Listing, Part, class_number, classes_by_number

CLASSES = "classes.txt"


def open_records(files: Mapping[str, Path]) -> Listing:
    listing = Listing("RecordIO")
    listing.parts = {split: _part(path, listing) for split, path in files.items()}
    classes_file = next(iter(files.values())).with_name(CLASSES)
    class_names = None
    if classes_file.is_file():
        class_names = classes_file.read_text(encoding="utf-8-sig", errors="replace").strip().splitlines()
    listing.classes = classes_by_number((part.labels for part in listing.parts.values()), class_names, classes_file)
    return listing


def _part(path: Path, listing: Listing) -> Part:
    offsets = array("q")  # These are of all records, with an image or without.
    rows = array("q")  # This has each image's offset, length and label.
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
    table = np.array(rows).reshape(-1, 3)
    spans, labels = table[:, :2], table[:, 2]
    file = path.open("rb")

    def read(index: int) -> bytes:
        offset, length = spans[index]
        return recordio.image_in(os.pread(file.fileno(), length, offset))

    def name(index: int) -> str:
        offset, _ = spans[index]
        return f"{path}, offset {offset}"

    return Part(labels, read, name, records=(path, spans))


def _compare_index(path: Path, offsets: "array[int]", listing: Listing) -> None:
    """The index is built anew in any case. An old one can only show a cut between two records."""
    index, size = path.with_suffix(".idx"), path.stat().st_size
    try:
        with index.open("rb") as lines:
            listed = np.sort(np.fromiter((int(line.split()[1]) for line in lines if line.strip()), np.int64))
    except (OSError, ValueError, IndexError, OverflowError):
        listed = np.empty(0, np.int64)
    lists_a_record_at_the_end = np.array_equal(listed[: len(offsets) + 1], [*offsets, size])
    if lists_a_record_at_the_end:
        raise StudyError(
            f"{path} is cut short: it ends at offset {size}, after {len(offsets):,} of the {len(listed):,} records "
            f"that {index.name} lists; get it again, or delete the index if the file is meant to end there"
        )
    if not np.array_equal(listed, offsets):
        why = "is stale, or belongs to another file" if index.exists() else "is missing"
        listing.warnings.append(f"{index.name} {why}; the index was rebuilt from the records")
