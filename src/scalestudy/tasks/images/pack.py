"""Packs the images of a listing into RecordIO."""

import os
import shutil
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scalestudy.core.errors import StudyError
from scalestudy.core.files import write_text
from scalestudy.core.locks import lock
from scalestudy.tasks.images.codec import BadImage, Prepared, prepare
from scalestudy.tasks.images.content import image_hash
from scalestudy.tasks.images.formats import TooLarge
from scalestudy.tasks.images.packed import DESCRIPTION
from scalestudy.tasks.images.recordio import pack_image, write_records
from scalestudy.tasks.images.sources.listing import Labels, Listing, clean_name
from scalestudy.tasks.images.sources.records import CLASSES
from scalestudy.tasks.images.threads import in_order, progress_bar

EXAMPLES = 20  # Of the names that were skipped for one reason.


class Selection(NamedTuple):
    """The images of one packed split, in order."""

    part: str
    indices: Labels


@dataclass
class Packer:
    listing: Listing
    resize: int | None
    quality: int
    skip_bad: bool
    threads: int
    in_place: bool = False  # Leaves images where they are, if they are in RecordIO and keep their size.
    hashes: int | None = None  # Set it to 0 to have the sum of `content.image_hash`.
    shapes: set[tuple[int, int]] = field(default_factory=set)  # Two at most: enough to tell whether all are alike.
    indexes: dict[str, Labels] = field(default_factory=dict)  # For each split, rows of offset, length and label.
    files: dict[str, Path] = field(default_factory=dict)
    _bad: list[tuple[str, str]] = field(default_factory=list)

    def pack(self, selections: Mapping[str, Selection], folder: Path) -> None:
        with progress_bar("Packing", sum(len(one.indices) for one in selections.values())) as advance:
            for split, selection in selections.items():
                self._pack_split(split, selection, folder, advance)
        self._bad.sort()
        if self._bad and not self.skip_bad:
            lines = "".join(f"  {name}: {reason}\n" for name, reason in self._bad)
            raise StudyError(
                f"{len(self._bad):,} of the images cannot be read:\n{lines}"
                "Mend or remove them; or leave them out with `--skip-bad`, which in a study is `skip_bad: true`."
            )
        for name, reason in self._bad:
            self.listing.skip(name, reason)
        if empty := [split for split, index in self.indexes.items() if not len(index)]:
            raise StudyError(f"no image of the {empty[0]} split can be read")
        write_text(folder / CLASSES, "".join(f"{name}\n" for name in self.listing.classes))

    def _pack_split(self, split: str, selection: Selection, folder: Path, advance: Callable[[], None]) -> None:
        part, kept = self.listing.parts[selection.part], array("q")

        def payloads() -> Iterator[bytes]:
            results = in_order(lambda index: self._prepare(selection.part, index), selection.indices, self.threads)
            for index, (image, hashed) in zip(selection.indices, results, strict=True):
                advance()
                self.hashes = None if self.hashes is None else self.hashes + hashed
                if isinstance(image, str):
                    self._bad.append((clean_name(part.name(index)), image))
                elif self.skip_bad or not self._bad:  # Else the rest is only checked, for one error that lists all.
                    if len(self.shapes) < 2:
                        self.shapes.add((image.rows, image.columns))
                    kept.append(index)
                    yield pack_image(len(kept) - 1, int(part.labels[index]), image.content)

        if self.in_place and part.records and self.resize is None:
            for _ in payloads():
                pass
            self.files[split], spans = part.records[0].absolute(), part.records[1][np.array(kept)]
        else:
            self.files[split] = Path(f"{split}.rec")
            offsets = np.array(write_records(folder / self.files[split], payloads()))
            spans = np.stack([offsets[:-1], np.diff(offsets)], axis=1)
        self.indexes[split] = np.column_stack([spans, part.labels[np.array(kept)]])

    def _prepare(self, split: str, index: int) -> tuple[Prepared | str, int]:
        part, hashed = self.listing.parts[split], 0
        try:
            image = part.read(index)
            hashed = 0 if self.hashes is None else image_hash(split, index, part.labels[index], image)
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
        """Names are given from `source`, so that the same images give the same summary anywhere."""
        listing, start = self.listing, f"{source if source and source.is_dir() else source and source.parent}/"
        counts = {split: Counter(index[:, 2].tolist()) for split, index in self.indexes.items()}
        used = sorted(set().union(*counts.values()))
        return {
            "kind": listing.kind,
            "classes": len(listing.classes),
            "labels": used,
            "class_names": [listing.classes[label] for label in used],
            "images_per_class": {split: [found[label] for label in used] for split, found in counts.items()},
            "skipped": {
                reason: {
                    "count": len(names),
                    "names": [clean_name(one).removeprefix(start) for one in names[:EXAMPLES]],
                }
                for reason, names in listing.skipped.items()
            },
            "warnings": listing.warnings + list(_oddities(listing, counts, used)),
        }


def _oddities(listing: Listing, counts: Mapping[str, Counter[int]], used: list[int]) -> Iterator[str]:
    names = [listing.classes[label] for label in used]
    if len(used) == 1:
        yield f"there is only one class, {names[0]}; if it holds the classes, give that folder"
    if unused := len(listing.classes) - len(used):
        yield f"{unused:,} of the {len(listing.classes):,} class numbers have no image; numbers are kept as they are"
    if untrained := [listing.classes[label] for label in used if "train" in counts and not counts["train"][label]]:
        yield f"these classes have no training image: {', '.join(untrained[:EXAMPLES])}"
    plain = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in names]
    spellings = Counter(plain)
    if alike := [name for name, key in zip(names, plain, strict=True) if spellings[key] > 1]:
        yield f"these classes are spelt almost alike, and are kept apart: {', '.join(alike[:EXAMPLES])}"


@contextmanager
def publishing(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder. If the block ends well its files go to `folder`, the description last."""
    scratch = folder / ".partial"
    with lock(folder / ".lock", f"another job that is packing into {folder}"):
        shutil.rmtree(scratch, ignore_errors=True)  # Of a run that was killed.
        scratch.mkdir()
        try:
            yield scratch
            for path in scratch.iterdir():
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            for path in sorted(scratch.iterdir(), key=lambda path: path.name == DESCRIPTION):
                path.replace(folder / path.name)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
