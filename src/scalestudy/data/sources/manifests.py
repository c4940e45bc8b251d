"""Manifests: their rows as files and classes."""

import os
import re
from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from scalestudy.data.formats import has_image_suffix
from scalestudy.data.sources.listing import (
    SPLITS,
    Files,
    Listing,
    by_name,
    class_number,
    clean_name,
    is_number,
    numbered,
)
from scalestudy.data.sources.rows import ONE_LABEL, read_rows
from scalestudy.errors import StudyError


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in (".lst", ".csv", ".tsv") and path.is_file()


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

    def read(self, manifest: Path, roots: Sequence[Path], split: str, files: dict[str, Files]) -> None:
        find = Finder([*roots, manifest.parent, manifest.with_suffix(""), manifest.parent / "images"])
        only, hashes, codes, lines, found_any = set(files), array("q"), array("q"), array("q"), False
        for row in read_rows(manifest, lambda text: bool(find(text))):
            if (name := clean_name(row.label)) not in self._codes:
                self._codes[name], self.first_seen[name] = len(self.names), f"{manifest}, line {row.line}"
                self.names.append(name)
            if (row.split or split) not in only:
                continue
            found = find(row.path)
            found_any |= bool(found)
            # A file that is missing is listed with the damaged ones.
            path = found or str((roots or [manifest.parent])[0] / row.path.replace("\\", "/").replace("\0", ""))
            files[row.split or split].add(path, self._codes[name])
            hashes.append(hash(os.path.normpath(path)))
            codes.append(self._codes[name])
            lines.append(row.line)
        if not lines:
            raise StudyError(f"{manifest} has no rows")
        if not found_any:
            raise StudyError(f"{manifest}: none of its files is there, such as {path}; give their folder as `root`")
        order = np.argsort(hashes, kind="stable")
        same, other = np.diff(np.array(hashes)[order]) == 0, np.diff(np.array(codes)[order]) != 0
        for place in np.flatnonzero(same & other)[:1]:
            both = f"lines {lines[order[place]]} and {lines[order[place + 1]]}"
            raise StudyError(f"{manifest}: {both} give one image different labels; {ONE_LABEL}")
        self._refuse_lists()

    def _refuse_lists(self) -> None:
        for name, where in self.first_seen.items():
            parts = re.split(r"\s*[;|,]\s*|\s+", name.strip("[]"))
            words = re.split(r"\s*[;|,]\s*", name)
            numbers = len(parts) > 1 and all(map(is_number, parts)) and not is_number(name)
            if numbers or (len(words) > 1 and not is_number(name) and any(word in self._codes for word in words)):
                raise StudyError(f'{where} has several labels, "{name}"; {ONE_LABEL}')


def open_manifests(manifests: dict[str, Path], root: Path | None) -> Listing:
    """Each manifest with the split of its rows, unless it has a column for that."""
    listing, table, files = Listing("a manifest"), Table([]), {split: Files() for split in SPLITS}
    for split, manifest in manifests.items():
        table.read(manifest, [root] if root else [], split, files)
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
