"""The digest of a source's content."""

import hashlib
from functools import partial

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.augment import SMALL_SIDE
from scalestudy.tasks.images.codec import prepare
from scalestudy.tasks.images.dataset import DEFAULT_QUALITY
from scalestudy.tasks.images.progress_bar import progress_bar
from scalestudy.tasks.images.sources.listing import Listing, Part, Pixels
from scalestudy.tasks.images.threads import all_cores, in_order


def image_hash(split: str, index: int, label: int, image: bytes | Pixels) -> int:
    """The hash of an image, its label and its place, without its path. A sum of them can be made in any order."""
    shape = "" if isinstance(image, bytes) else image.shape
    return int.from_bytes(hashlib.sha256(f"{split} {index} {label} {shape}\n".encode() + bytes(image)).digest())


def finished_digest(listing: Listing, hashes: int) -> str:
    """The digest of a source, from the sum of its images' hashes. It is part of the names of stored cells."""
    return hashlib.sha256(f"{hashes} {list(listing.classes)!a}".encode()).hexdigest()


def digest_of(listing: Listing) -> str:
    total = 0
    with progress_bar("Reading", sum(len(part.labels) for part in listing.parts.values())) as advance:
        for split, part in listing.parts.items():
            for hashed in in_order(partial(_read_and_hash, split, part), range(len(part.labels)), all_cores()):
                total += hashed
                advance()
    return finished_digest(listing, total)


def _read_and_hash(split: str, part: Part, index: int) -> int:
    try:
        return image_hash(split, index, part.labels[index], part.read(index))
    except OSError:  # Packing will name the file that cannot be read.
        return 0


def small_side(listing: Listing) -> int | None:
    """The side of the source's first image, if that is small and square."""
    first_part = next(iter(listing.parts.values()))
    try:
        image = prepare(first_part.read(0), None, DEFAULT_QUALITY)
    except (StudyError, OSError):  # Packing will name the image that cannot be read.
        return None
    return image.rows if image.rows == image.columns <= SMALL_SIDE else None
