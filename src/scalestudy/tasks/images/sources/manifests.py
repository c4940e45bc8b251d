"""Manifests: their rows as files and classes."""

import os
import re
from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.sources.finder import FileFinder
from scalestudy.tasks.images.sources.listing import (
    ONE_LABEL,
    SPLITS,
    ImageFiles,
    Listing,
    class_number,
    classes_by_name,
    classes_by_number,
    clean_name,
    is_number,
)
from scalestudy.tasks.images.sources.rows import read_rows

_ABSENT = ("nan", "n/a", "#n/a", "null", "#ref!", "#value!", "#name?")
_ABSENT_AMONG_NUMBERS = ("na", "none", "-", "?")  # Among names, these may be classes.
_ROW = np.dtype([(field, np.int64) for field in ("file_hash", "code", "split", "manifest", "line")])


def is_manifest(path: Path) -> bool:
    """Kaggle's sample submission is none: it looks like a manifest, and gives every image the same label."""
    return path.suffix.lower() in (".lst", ".csv", ".tsv") and "submission" not in path.stem.lower() and path.is_file()


class ManifestReader:
    """Reads one or more manifests, and checks their rows together. A label's code is its place in `names`."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.first_seen: dict[str, str] = {}  # For each label, the manifest and line that first has it.
        self._codes: dict[str, int] = {}
        self._manifests: list[Path] = []
        self._rows = array("q")  # The fields of `_ROW`, for one row after another.

    def read(self, manifest: Path, roots: Sequence[Path], default_split: str, files: dict[str, ImageFiles]) -> None:
        """Add each row's image to the files of its split. Rows of a split that is not in `files` are passed over."""
        folders_beside = [manifest.stem, f"{manifest.stem}_images", "images"]
        if default_split == "train":
            folders_beside.append("train")
        finder = FileFinder([*roots, manifest.parent, *(manifest.parent / name for name in folders_beside)])
        first_root = roots[0] if roots else manifest.parent
        manifest_number = len(self._manifests)
        self._manifests.append(manifest)

        path, has_any_file = None, False
        for row in read_rows(manifest, exists=lambda text: finder.find(text) is not None):
            split = row.split or default_split
            if split not in files:
                continue
            name = clean_name(row.label)
            if name not in self._codes:
                self._codes[name] = len(self.names)
                self.names.append(name)
                self.first_seen[name] = f"{manifest}, line {row.line}"
            path = finder.find(row.path)
            if path:
                has_any_file = True
            else:  # Packing lists a missing file with the damaged ones.
                path = str(first_root / row.path.replace("\\", "/").replace("\0", ""))
            code = self._codes[name]
            files[split].add(path, code)
            self._rows.extend((hash(os.path.normpath(path)), code, SPLITS.index(split), manifest_number, row.line))
        if not path:
            raise StudyError(f"{manifest} has no rows")
        if not has_any_file:
            raise StudyError(f"{manifest}: none of its files is there, such as {path}; give their folder as `root`")

    def check(self, listing: Listing) -> None:
        """Refuse what could mislabel an image, and add a warning to the listing for images that come twice."""
        for name, where in self.first_seen.items():
            if problem := self._problem_with_label(name):
                raise StudyError(f"{where} has {problem}")

        # In the order of their files' hashes, the rows of one image are neighbours.
        rows = np.frombuffer(self._rows, _ROW)
        order = np.argsort(rows["file_hash"], kind="stable")
        repeated = np.flatnonzero(np.diff(rows["file_hash"][order]) == 0)
        pairs = np.stack([rows[order[repeated]], rows[order[repeated + 1]]], axis=1)
        with_two_labels = pairs[pairs["code"][:, 0] != pairs["code"][:, 1]]
        in_two_splits = pairs[pairs["split"][:, 0] != pairs["split"][:, 1]]

        if len(with_two_labels):
            raise StudyError(f"{self._lines_of(with_two_labels[0])} give one image different labels; {ONE_LABEL}")
        if len(in_two_splits):
            listing.warnings.append(
                f"{len(in_two_splits):,} images are in two splits, which flatters scores: "
                f"see {self._lines_of(in_two_splits[0])}"
            )
        elif len(pairs):
            listing.warnings.append(
                f"{len(pairs):,} of the rows repeat an image; its copies may end in different splits"
            )

    def _lines_of(self, rows: Sequence[np.void]) -> str:
        return " and ".join(f"{self._manifests[row['manifest']].name}, line {row['line']}" for row in rows)

    def _problem_with_label(self, name: str) -> str | None:
        if is_number(name):
            return None
        is_absent = name.lower() in _ABSENT
        if name.lower() in _ABSENT_AMONG_NUMBERS:
            is_absent = any(map(is_number, self._codes))
        has_control_character = any(character < " " for character in name)
        if is_absent or has_control_character:
            return f"the label {name!r}, which is no class; fill it in, or remove the row"
        if self._is_several_labels(name.strip("[]")):
            return f'several labels, "{name}"; {ONE_LABEL}'
        return None

    def _is_several_labels(self, text: str) -> bool:
        """Whether the text is a list of numbers, or of labels that other rows have."""
        items = re.split(r"\s*[;|,]\s*", text)
        if len(items) > 1 and (all(map(is_number, items)) or any(item in self._codes for item in items)):
            return True
        words = text.split()  # One name may have spaces too, so here every word must be a label.
        return len(words) > 1 and (all(map(is_number, words)) or all(word in self._codes for word in words))


def open_manifests(manifests: dict[str, Path], root: Path | None) -> Listing:
    """`manifests` has each by the split of its rows. A column of splits in a manifest overrides that."""
    listing = Listing("a manifest")
    reader = ManifestReader([])
    files = {split: ImageFiles() for split in SPLITS}
    for split, manifest in manifests.items():
        reader.read(manifest, [root] if root else [], split, files)
    reader.check(listing)

    other_than_numbers = [name for name in reader.names if not is_number(name)]
    if other_than_numbers:
        listing.classes, labels = classes_by_name(reader.names)
        if len(other_than_numbers) < len(reader.names) / 2:
            name = other_than_numbers[0]
            listing.warnings.append(
                f'{reader.first_seen[name]} has the label "{name}", so the numbers too are taken as names'
            )
    else:
        labels = np.array([class_number(name, reader.first_seen[name]) for name in reader.names], dtype=np.int64)
        listing.classes = classes_by_number([labels])
    listing.parts = {split: images.part(labels) for split, images in files.items() if images.codes}
    listing.files = [[str(path) for path in manifests.values()], *files.values()]
    return listing
