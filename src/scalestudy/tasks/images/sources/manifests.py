"""Manifests: their rows as files and classes."""

import os
import re
from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.formats import has_image_suffix
from scalestudy.tasks.images.sources.listing import (
    SPLITS,
    Files,
    Listing,
    by_name,
    class_number,
    clean_name,
    is_number,
    numbered,
)
from scalestudy.tasks.images.sources.rows import ONE_LABEL, read_rows

_ABSENT = ("nan", "n/a", "#n/a", "null", "#ref!", "#value!", "#name?")
_MAYBE_ABSENT = ("na", "none", "-", "?")  # Among names, these may be classes.


def is_manifest(path: Path) -> bool:
    """Kaggle's sample submission looks like one, and gives every image the same label."""
    return path.suffix.lower() in (".lst", ".csv", ".tsv") and "submission" not in path.stem.lower() and path.is_file()


class Finder:
    """Finds a row's file, although the row may have been written on Windows, or on another machine."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = [str(root) for root in roots if root.is_dir()]
        self._chosen: tuple[str, int] | None = None  # The root, and how many leading folders of a path it stands for.
        self._names = lru_cache(maxsize=64)(self._names_in)

    def __call__(self, written: str) -> str | None:
        """Once one row is found, the others are looked for in the same way alone, so that none meets a namesake."""
        text = written.replace("\\", "/")
        if text.startswith("/") and os.path.isfile(text):  # noqa: PTH113
            return text
        names = [name for name in text.split("/") if name not in ("", ".")]
        foreign = bool(re.match(r"/|[A-Za-z]:/", text))
        ways = [(root, cut) for cut in range(len(names) if foreign else 1) for root in self._roots]
        if self._chosen and foreign == bool(self._chosen[1]):
            ways = [self._chosen]
        for root, cut in ways:
            if found := self._below(root, names[cut:]):
                self._chosen = self._chosen or (root, cut)
                return found
        return None

    def _below(self, root: str, names: list[str]) -> str | None:
        if os.path.isfile(path := "/".join([root, *names])):  # noqa: PTH113
            return path
        for name in names:
            matches = [name] if name == ".." else self._names(root).get(clean_name(name).casefold(), [])
            if name not in matches and len(matches) != 1:
                return None
            root = f"{root}/{name if name in matches else matches[0]}"
        return root if Path(root).is_file() else None

    @staticmethod
    def _names_in(folder: str) -> dict[str, list[str]]:
        """By the name in lower case, and an image also without its suffix."""
        found = defaultdict(list)
        for name in os.listdir(folder) if Path(folder).is_dir() else ():  # noqa: PTH208
            key = clean_name(name).casefold()
            for spelling in {key, key.rpartition(".")[0] if has_image_suffix(name) else key}:
                found[spelling].append(name)
        return found


class Table:
    """Gathers manifests. A label's code is its place in `names`."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.first_seen: dict[str, str] = {}
        self._codes: dict[str, int] = {}
        self._manifests: list[Path] = []
        self._rows = array("q")  # For each: the hash of its file, its code, its split, its manifest and its line.

    def read(self, manifest: Path, roots: Sequence[Path], split: str, files: dict[str, Files]) -> None:
        """Rows of a split that is not in `files` are passed over."""
        beside = (manifest.stem, f"{manifest.stem}_images", "images", *["train"] * (split == "train"))
        find = Finder([*roots, manifest.parent, *(manifest.parent / name for name in beside)])
        self._manifests.append(manifest)
        path, found_any = "", False
        for row in read_rows(manifest, lambda text: bool(find(text))):
            if (own := row.split or split) not in files:
                continue
            if (name := clean_name(row.label)) not in self._codes:
                self._codes[name], self.first_seen[name] = len(self.names), f"{manifest}, line {row.line}"
                self.names.append(name)
            found = find(row.path)
            found_any |= bool(found)
            # A file that is missing is listed with the damaged ones.
            path = found or str((roots or [manifest.parent])[0] / row.path.replace("\\", "/").replace("\0", ""))
            files[own].add(path, code := self._codes[name])
            self._rows.extend((hash(os.path.normpath(path)), code, SPLITS.index(own), len(self._manifests), row.line))
        if not path:
            raise StudyError(f"{manifest} has no rows")
        if not found_any:
            raise StudyError(f"{manifest}: none of its files is there, such as {path}; give their folder as `root`")

    def check(self, listing: Listing) -> None:
        for name, where in self.first_seen.items():
            if problem := self._problem(name):
                raise StudyError(f"{where} has {problem}")
        rows = np.frombuffer(self._rows, np.int64).reshape(-1, 5)
        order = np.argsort(rows[:, 0], kind="stable")
        again = np.flatnonzero(np.diff(rows[order, 0]) == 0)
        other_label, other_split = (again[rows[order[again], one] != rows[order[again + 1], one]] for one in (1, 2))

        def both(place: int) -> str:
            pair = rows[order[place : place + 2]]
            return " and ".join(f"{self._manifests[one - 1].name}, line {line}" for *_, one, line in pair)

        if len(other_label):
            raise StudyError(f"{both(other_label[0])} give one image different labels; {ONE_LABEL}")
        if len(other_split):
            listing.warnings.append(
                f"{len(other_split):,} images are in two splits, which flatters scores: see {both(other_split[0])}"
            )
        elif len(again):
            listing.warnings.append(
                f"{len(again):,} of the rows repeat an image; its copies may end in different splits"
            )

    def _problem(self, name: str) -> str:
        if is_number(name):
            return ""
        among_numbers = name.lower() in _MAYBE_ABSENT and any(map(is_number, self._codes))
        if name.lower() in _ABSENT or among_numbers or min(name, default=" ") < " ":
            return f"the label {name!r}, which is no class; fill it in, or remove the row"
        marked, spaced = re.split(r"\s*[;|,]\s*", name.strip("[]")), name.strip("[]").split()
        is_list = len(marked) > 1 and (all(map(is_number, marked)) or not self._codes.keys().isdisjoint(marked))
        if is_list or (len(spaced) > 1 and (all(map(is_number, spaced)) or self._codes.keys() >= set(spaced))):
            return f'several labels, "{name}"; {ONE_LABEL}'
        return ""


def open_manifests(manifests: dict[str, Path], root: Path | None) -> Listing:
    """Each manifest with the split of its rows, unless it has a column for that."""
    listing, table, files = Listing("a manifest"), Table([]), {split: Files() for split in SPLITS}
    for split, manifest in manifests.items():
        table.read(manifest, [root] if root else [], split, files)
    table.check(listing)
    numbers = [name for name in table.names if is_number(name)]
    if numbers == table.names:
        labels = np.array([class_number(name, table.first_seen[name]) for name in numbers], dtype=np.int64)
        listing.classes = numbered([labels], None, "")
    elif len(numbers) > len(table.names) / 2:
        odd = next(name for name in table.names if not is_number(name))
        listing.warnings.append(f'{table.first_seen[odd]} has the label "{odd}", so the numbers too are taken as names')
    if not listing.classes:
        listing.classes, labels = by_name(table.names)
    listing.parts = {split: found.part(labels) for split, found in files.items() if found.codes}
    listing.files = [[str(path) for path in manifests.values()], *files.values()]
    return listing
