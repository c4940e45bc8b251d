"""Finds the file that a manifest's row names, although the row may have been written on Windows, or elsewhere."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from scalestudy.tasks.images.formats import has_image_suffix
from scalestudy.tasks.images.sources.listing import clean_name


class _Start(NamedTuple):
    """Where a row's path starts on this machine."""

    root: str
    dropped_folders: int  # The root stands for this many of the path's leading folders.


class FileFinder:
    """Paths are plain strings here, since a million `Path` objects would take longer than finding the files."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = [str(root) for root in roots if root.is_dir()]
        self._first_start: _Start | None = None
        self._spellings_in = lru_cache(maxsize=64)(_names_by_spelling)

    def find(self, written: str) -> str | None:
        text = written.replace("\\", "/")
        if text.startswith("/") and os.path.isfile(text):  # noqa: PTH113
            return text
        names = [name for name in text.split("/") if name not in ("", ".")]
        is_absolute = re.match(r"/|[A-Za-z]:/", text) is not None
        for start in self._starts_to_try(names, is_absolute):
            if path := self._file_below(start.root, names[start.dropped_folders :]):
                self._first_start = self._first_start or start
                return path
        return None

    def _starts_to_try(self, names: list[str], is_absolute: bool) -> list[_Start]:
        """Once one row's file is found, rows like it are looked for only there, so that none meets a namesake."""
        if self._first_start and is_absolute == (self._first_start.dropped_folders > 0):
            return [self._first_start]
        if is_absolute:  # It is from another machine, and the longest end of it that exists here is used.
            return [_Start(root, dropped) for dropped in range(len(names)) for root in self._roots]
        return [_Start(root, 0) for root in self._roots]

    def _file_below(self, root: str, names: list[str]) -> str | None:
        path = "/".join([root, *names])
        if os.path.isfile(path):  # noqa: PTH113
            return path
        path = root
        for name in names:
            matches = [name] if name == ".." else self._spellings_in(path).get(clean_name(name).casefold(), [])
            if name in matches:
                path = f"{path}/{name}"
            elif len(matches) == 1:
                path = f"{path}/{matches[0]}"
            else:
                return None
        return path if Path(path).is_file() else None


def _names_by_spelling(folder: str) -> dict[str, list[str]]:
    """The names in a folder, by their spelling in lower case. An image is there without its suffix too."""
    names: dict[str, list[str]] = defaultdict(list)
    if not Path(folder).is_dir():
        return names
    for name in os.listdir(folder):  # noqa: PTH208
        spelling = clean_name(name).casefold()
        names[spelling].append(name)
        if has_image_suffix(name):
            names[spelling.rpartition(".")[0]].append(name)
    return names
