"""Packs the images of a listing into RecordIO."""

import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scalestudy.core.errors import StudyError
from scalestudy.core.files import write_text
from scalestudy.tasks.images.codec import BadImage, Prepared, prepare
from scalestudy.tasks.images.content import image_hash
from scalestudy.tasks.images.formats import TooLarge
from scalestudy.tasks.images.progress_bar import progress_bar
from scalestudy.tasks.images.recordio import pack_image, write_records
from scalestudy.tasks.images.sources.listing import Labels, Listing, clean_name
from scalestudy.tasks.images.sources.records import CLASSES
from scalestudy.tasks.images.threads import in_order

EXAMPLES = 20  # A summary lists at most this many names for one reason or warning.


class Selection(NamedTuple):
    """The images of one packed split, in order."""

    part: str  # The split of the source that they come from.
    indices: Labels


@dataclass
class Packer:
    """Packs a listing once. The fields from `hashes` on then say what was packed."""

    listing: Listing
    resize: int | None
    quality: int
    skip_bad: bool
    threads: int
    in_place: bool = False  # Leaves images where they are, if they are in RecordIO and keep their size.
    hashes: int | None = None  # Set it to 0 to have the sum of `content.image_hash`.
    shapes: set[tuple[int, int]] = field(default_factory=set)  # It keeps two, enough to tell whether all are alike.
    indexes: dict[str, Labels] = field(default_factory=dict)  # For each split, rows of offset, length and label.
    files: dict[str, Path] = field(default_factory=dict)  # For each split, its .rec.
    _bad_images: list[tuple[str, str]] = field(default_factory=list)  # Each one's name, and what is wrong with it.

    def pack(self, selections: Mapping[str, Selection], folder: Path) -> None:
        image_count = sum(len(selection.indices) for selection in selections.values())
        with progress_bar("Packing", image_count) as advance:
            for split, selection in selections.items():
                self._pack_split(split, selection, folder, advance)
        self._bad_images.sort()
        if self._bad_images and not self.skip_bad:
            lines = "".join(f"  {name}: {reason}\n" for name, reason in self._bad_images)
            raise StudyError(
                f"{len(self._bad_images):,} of the images cannot be read:\n{lines}"
                "Fix or remove them; or leave them out with `--skip-bad`, which in a study is `skip_bad: true`."
            )
        for name, reason in self._bad_images:
            self.listing.skip(name, reason)
        for split, index in self.indexes.items():
            if len(index) == 0:
                raise StudyError(f"no image of the {split} split can be read")
        write_text(folder / CLASSES, "".join(f"{name}\n" for name in self.listing.classes))

    def _pack_split(self, split: str, selection: Selection, folder: Path, advance: Callable[[], None]) -> None:
        part = self.listing.parts[selection.part]
        good_images = self._good_images(selection, advance)
        kept_indices = array("q")

        def payloads() -> Iterator[bytes]:
            for key, (index, image) in enumerate(good_images):
                kept_indices.append(index)
                yield pack_image(key, int(part.labels[index]), image.content)

        if self.in_place and part.records and self.resize is None:
            kept_indices.extend(index for index, _ in good_images)
            path, all_spans = part.records
            self.files[split] = path.absolute()
            spans = all_spans[np.array(kept_indices)]
        else:
            self.files[split] = Path(f"{split}.rec")
            offsets = np.array(write_records(folder / self.files[split], payloads()))
            spans = np.stack([offsets[:-1], np.diff(offsets)], axis=1)
        self.indexes[split] = np.column_stack([spans, part.labels[np.array(kept_indices)]])

    def _good_images(self, selection: Selection, advance: Callable[[], None]) -> Iterator[tuple[int, Prepared]]:
        """Prepare the images, and yield each good one after its index. The bad ones are noted."""
        part = self.listing.parts[selection.part]
        results = in_order(partial(self._prepare, selection.part), selection.indices, self.threads)
        for index, (image_or_problem, hashed) in zip(selection.indices, results, strict=True):
            advance()
            if self.hashes is not None:
                self.hashes += hashed
            if isinstance(image_or_problem, str):
                self._bad_images.append((clean_name(part.name(index)), image_or_problem))
            elif self.skip_bad or not self._bad_images:  # Else the rest is only checked, for one error that lists all.
                if len(self.shapes) < 2:
                    self.shapes.add((image_or_problem.rows, image_or_problem.columns))
                yield index, image_or_problem

    def _prepare(self, split: str, index: int) -> tuple[Prepared | str, int]:
        """The prepared image, or what is wrong with it; and its hash, which is 0 if it is unread or not wanted."""
        part = self.listing.parts[split]
        hashed = 0
        try:
            image = part.read(index)
            if self.hashes is not None:
                hashed = image_hash(split, index, part.labels[index], image)
            return prepare(image, self.resize, self.quality), hashed
        except FileNotFoundError:
            return "it is missing", hashed
        except OSError as error:
            return f"it cannot be read ({error.strerror})", hashed
        except BadImage as error:
            return str(error), hashed
        except TooLarge as error:
            raise StudyError(f"{clean_name(part.name(index))}: {error}; shrink or remove it") from error

    def summary(self, source: Path | None) -> dict[str, Any]:
        """What dataset.json says of the packing. Its paths start at `source`, so that it is the same anywhere."""
        listing = self.listing
        prefix = ""
        if source:
            prefix = f"{source if source.is_dir() else source.parent}/"
        skipped = {}
        for reason, names in listing.skipped.items():
            examples = [clean_name(name).removeprefix(prefix) for name in names[:EXAMPLES]]
            skipped[reason] = {"count": len(names), "names": examples}
        counts_by_split = {split: Counter(index[:, 2].tolist()) for split, index in self.indexes.items()}
        labels = sorted(set().union(*counts_by_split.values()))
        return {
            "kind": listing.kind,
            "classes": len(listing.classes),
            "labels": labels,
            "class_names": [listing.classes[label] for label in labels],
            "images_per_class": {
                split: [counts[label] for label in labels] for split, counts in counts_by_split.items()
            },
            "skipped": skipped,
            "warnings": [*listing.warnings, *_class_warnings(listing.classes, labels, counts_by_split.get("train"))],
        }


def _class_warnings(classes: Sequence[str], labels: list[int], training_counts: Counter[int] | None) -> Iterator[str]:
    """`labels` are those that have an image in any split."""
    names = [classes[label] for label in labels]
    if len(labels) == 1:
        yield f"there is only one class, {names[0]}; if it holds the classes, give that folder"
    if unused := len(classes) - len(labels):
        yield f"{unused:,} of the {len(classes):,} class numbers have no image; numbers are kept as they are"
    if training_counts is not None:
        untrained = [classes[label] for label in labels if not training_counts[label]]
        if untrained:
            yield f"these classes have no training image: {', '.join(untrained[:EXAMPLES])}"
    spellings = Counter(map(_plain_spelling, names))
    if alike := [name for name in names if spellings[_plain_spelling(name)] > 1]:
        yield f"these classes are spelt almost alike, and are kept apart: {', '.join(alike[:EXAMPLES])}"


def _plain_spelling(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")
