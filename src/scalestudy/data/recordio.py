"""MXNet's RecordIO container and its image payload. docs/formats.md has the byte layout."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from scalestudy.errors import StudyError
from scalestudy.files import replacing

MAGIC = struct.pack("<I", 0xCED7230A)
LENGTH_BITS = 29
WHOLE, FIRST, MIDDLE, LAST = range(4)
IMAGE_HEADER = struct.Struct("<IfQQ")  # Count of extra labels, label, id, second id.
LARGEST_LABEL = 2**24  # float32 holds every whole number up to here.


def encode(payload: bytes) -> bytes:
    """One record. The payload is cut at each aligned magic word, so that a scan for that word finds only records."""
    if len(payload) >= 1 << LENGTH_BITS:
        raise StudyError(f"a record of {len(payload):,} bytes is too large: RecordIO holds under 512 MiB")
    parts = []
    start = 0
    found = payload.find(MAGIC)
    while found >= 0:
        if found % 4 == 0:
            parts.append(payload[start:found])
            start = found + 4
        found = payload.find(MAGIC, found + 1)
    parts.append(payload[start:])
    flags = [WHOLE] if len(parts) == 1 else [FIRST, *[MIDDLE] * (len(parts) - 2), LAST]
    return b"".join(
        MAGIC + struct.pack("<I", flag << LENGTH_BITS | len(part)) + part + bytes(-len(part) % 4)
        for flag, part in zip(flags, parts, strict=True)
    )


def write_records(path: Path, payloads: Iterable[bytes]) -> None:
    """Write `path`, and beside it the `.idx` of its offsets."""
    with (
        replacing(path) as rec_path,
        replacing(path.with_suffix(".idx")) as idx_path,
        rec_path.open("wb") as records,
        idx_path.open("w") as index,
    ):
        for key, payload in enumerate(payloads):
            index.write(f"{key}\t{records.tell()}\n")
            records.write(encode(payload))


def read_records(path: Path) -> Iterator[bytes]:
    """Every payload, in order. The format has no count, so the caller must notice a cut between two records."""
    size = path.stat().st_size
    with path.open("rb") as file:
        while (offset := file.tell()) < size:
            try:
                yield _read_record(file, size)
            except ValueError as error:
                raise StudyError(f"{path}: the record at offset {offset} {error}") from error


def _read_record(file: BinaryIO, size: int) -> bytes:
    parts: list[bytes] = []
    while True:
        header = file.read(8)
        if len(header) < 8:
            raise ValueError("is cut short")
        if header[:4] != MAGIC:
            raise ValueError("lacks RecordIO's magic word")
        flag, length = divmod(int.from_bytes(header[4:], "little"), 1 << LENGTH_BITS)
        if flag not in ((MIDDLE, LAST) if parts else (WHOLE, FIRST)):
            raise ValueError("has its parts out of order")
        padded = length + -length % 4
        if file.tell() + padded > size:
            raise ValueError("is cut short")
        parts.append(file.read(padded)[:length])
        if flag in (WHOLE, LAST):
            return MAGIC.join(parts)


def pack_image(key: int, label: int, image: bytes) -> bytes:
    if not 0 <= label <= LARGEST_LABEL:
        raise StudyError(f"label {label} is outside 0 to {LARGEST_LABEL}, the whole numbers that float32 holds")
    return IMAGE_HEADER.pack(0, label, key, 0) + image


def unpack_image(payload: bytes) -> tuple[int, bytes]:
    """The class and the encoded image."""
    start = IMAGE_HEADER.size
    if len(payload) < start:
        raise StudyError(f"a record of {len(payload)} bytes is too short to hold an image")
    count, label, key, _ = IMAGE_HEADER.unpack_from(payload)
    if count > 1:
        raise StudyError(f"record {key} has {count} labels; training needs one label for each image")
    if count == 1:
        if len(payload) < start + 4:
            raise StudyError(f"record {key} ends before its label")
        (label,) = struct.unpack_from("<f", payload, start)
        start += 4
    if not (label.is_integer() and label >= 0):
        raise StudyError(f"record {key} has the label {label}, which is not a class number")
    return int(label), payload[start:]
