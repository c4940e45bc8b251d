"""The digest of a source's content, and the stamp that says cheaply whether it may have changed."""

import hashlib
import itertools
import os
from collections.abc import Iterable

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.augment import SMALL_SIDE
from scalestudy.tasks.images.codec import prepare
from scalestudy.tasks.images.dataset import DEFAULT_QUALITY
from scalestudy.tasks.images.sources.listing import Listing, Pixels
from scalestudy.tasks.images.threads import all_cores, in_order, progress_bar


def image_hash(split: str, index: int, label: int, image: bytes | Pixels) -> int:
    """These are summed, so that packing can check the digest in any order. No path is in them."""
    place = f"{split} {index} {label} {getattr(image, 'shape', '')}\n".encode()
    return int.from_bytes(hashlib.sha256(place + bytes(image)).digest())


def finished_digest(listing: Listing, hashes: int) -> str:
    return hashlib.sha256(f"{hashes} {list(listing.classes)!a}".encode()).hexdigest()


def digest_of(listing: Listing) -> str:
    total = 0
    with progress_bar("Reading", sum(len(part.labels) for part in listing.parts.values())) as advance:
        for split, part in listing.parts.items():

            def one(index: int, split: str = split) -> int:
                part = listing.parts[split]
                try:
                    return image_hash(split, index, part.labels[index], part.read(index))
                except OSError:  # Packing names it.
                    return 0

            for found in in_order(one, range(len(part.labels)), all_cores()):
                total += found
                advance()
    return finished_digest(listing, total)


def stamp_of(groups: Iterable[Iterable[object]]) -> str:
    """From names, sizes and times. The time of the last change of status also shows an edit that put its date back."""
    stamp = hashlib.sha256()
    for path in map(str, itertools.chain.from_iterable(groups)):
        try:
            status = os.stat(path)  # noqa: PTH116
            stamp.update(f"{path!a} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\n".encode())
        except OSError:
            stamp.update(f"{path!a}\n".encode())
    return stamp.hexdigest()


def small_side(listing: Listing) -> int | None:
    """Of the first image, if that is small and square."""
    try:
        _, rows, columns = prepare(next(iter(listing.parts.values())).read(0), None, DEFAULT_QUALITY)
    except (StudyError, OSError):  # Packing names it.
        return None
    return rows if rows == columns <= SMALL_SIDE else None
