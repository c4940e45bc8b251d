"""MXNet's RecordIO container and its image payload. docs/formats.md has the byte layout."""

import io
import struct
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from scalestudy.core.errors import StudyError

MAGIC = struct.pack("<I", 0xCED7230A)
LENGTH_BITS = 29
WHOLE, FIRST, MIDDLE, LAST = range(4)
IMAGE_HEADER = struct.Struct("<IfQQ")  # It has the count of extra labels, the label, and two ids.
LARGEST_LABEL = 2**24  # float32 holds every whole number up to here.


def encode(payload: bytes) -> bytes:
    """Make a record. The payload is cut at each aligned magic word, so that a scan for it finds only records."""
    if len(payload) >= 1 << LENGTH_BITS:
        raise StudyError(f"a record of {len(payload):,} bytes is too large: RecordIO holds under 512 MiB")
    parts = []
    start = 0
    position = payload.find(MAGIC)
    while position >= 0:
        if position % 4 == 0:
            parts.append(payload[start:position])
            start = position + 4
        position = payload.find(MAGIC, position + 1)
    parts.append(payload[start:])
    if len(parts) == 1:
        return _framed(WHOLE, payload)
    first, *middle, last = parts
    return b"".join([_framed(FIRST, first), *(_framed(MIDDLE, part) for part in middle), _framed(LAST, last)])


def _framed(flag: int, part: bytes) -> bytes:
    return MAGIC + struct.pack("<I", flag << LENGTH_BITS | len(part)) + part + bytes(_padding(len(part)))


def _padding(length: int) -> int:
    """The number of zeros that bring this length up to a multiple of 4."""
    return -length % 4


def write_records(path: Path, payloads: Iterable[bytes]) -> "array[int]":
    """Write `path`, and beside it the `.idx`. Return each record's offset, and last the file's size."""
    offsets = array("q", [0])
    with path.open("wb") as records, path.with_suffix(".idx").open("w") as index:
        for key, payload in enumerate(payloads):
            index.write(f"{key}\t{offsets[-1]}\n")
            offsets.append(offsets[-1] + records.write(encode(payload)))
    return offsets


def scan(path: Path) -> Iterator[tuple[int, int, bytes]]:
    """Each record's offset, length and payload. The format has no count, so a cut between two records passes."""
    size = path.stat().st_size
    with path.open("rb") as file:
        while (offset := file.tell()) < size:
            try:
                payload = _read_record(file, size)
            except ValueError as error:
                raise StudyError(f"{path}: the record at offset {offset} {error}") from error
            yield offset, file.tell() - offset, payload


def image_in(record: bytes) -> bytes:
    try:
        return unpack_image(_read_record(io.BytesIO(record), len(record)))[1]
    except ValueError as error:
        raise StudyError(f"a record {error}") from error


def _read_record(file: BinaryIO, size: int) -> bytes:
    parts: list[bytes] = []
    while True:
        header = file.read(8)
        if len(header) < 8:
            raise ValueError("is cut short")
        if header[:4] != MAGIC:
            raise ValueError("lacks RecordIO's magic word")
        flag, length = divmod(int.from_bytes(header[4:], "little"), 1 << LENGTH_BITS)
        possible_flags = (MIDDLE, LAST) if parts else (WHOLE, FIRST)
        if flag not in possible_flags:
            raise ValueError("has its parts out of order")
        padded = length + _padding(length)
        if file.tell() + padded > size:
            raise ValueError("is cut short")
        parts.append(file.read(padded)[:length])
        if flag in (WHOLE, LAST):
            return MAGIC.join(parts)


def pack_image(key: int, label: int, image: bytes) -> bytes:
    if not 0 <= label <= LARGEST_LABEL:
        raise StudyError(f"label {label} is outside 0 to {LARGEST_LABEL}, the whole numbers that float32 holds")
    return IMAGE_HEADER.pack(0, label, key, 0) + image


def has_image(payload: bytes) -> bool:
    extra_labels = int.from_bytes(payload[:4], "little")
    return len(payload) != IMAGE_HEADER.size + 4 * extra_labels


def unpack_image(payload: bytes) -> tuple[int, bytes]:
    """The class number and the encoded image that a record's payload holds."""
    start = IMAGE_HEADER.size
    if len(payload) < start:
        raise StudyError(f"a record of {len(payload)} bytes is too short to hold an image")
    extra_labels, label, key, _ = IMAGE_HEADER.unpack_from(payload)
    if extra_labels > 1:
        raise StudyError(f"record {key} has {extra_labels} labels; training needs one label for each image")
    if extra_labels == 1:  # It takes the place of the header's label.
        if len(payload) < start + 4:
            raise StudyError(f"record {key} ends before its label")
        (label,) = struct.unpack_from("<f", payload, start)
        start += 4
    if not (label.is_integer() and label >= 0):
        raise StudyError(f"record {key} has the label {label}, which is not a class number")
    return int(label), payload[start:]
