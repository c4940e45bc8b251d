"""All the images below a folder, for rows that do not say in which folder their image is."""

import os
from array import array
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scalestudy.tasks.images.formats import has_image_suffix
from scalestudy.tasks.images.sources.listing import ImageFiles, clean_name, split_named
from scalestudy.tasks.images.sources.names import holds_masks
from scalestudy.tasks.images.sources.walking import walk


class Candidate(NamedTuple):
    path: str
    split: str | None  # The split that one of its folders is named for.


class _Content(NamedTuple):
    files: ImageFiles  # An image's code is its folder's place in `splits`.
    splits: list[str | None]
    hashes: NDArray[np.int64]  # Sorted. Each image has that of its name, and that of its folder's name with its own.
    images: NDArray[np.int64]  # The image that each hash belongs to.


class ImageIndex:
    """The folders are read when it is first asked. A mask is found only by a path that names its folder."""

    def __init__(self, base: Path) -> None:
        self.base = base

    @cached_property
    def _content(self) -> _Content:
        files, splits, hashes = ImageFiles(), list[str | None](), array("q")
        for folder, names in walk(self.base):
            folder_names = folder.relative_to(self.base).parts
            images = list(filter(has_image_suffix, names))
            if not images or any(map(holds_masks, folder_names[:-1])):
                continue
            parent = _spelling(folder.name)
            are_masks = bool(folder_names) and holds_masks(folder.name)
            for name in images:
                files.add(f"{folder}/{name}", len(splits))
                stem = _stem(name)
                hashes.extend((0 if are_masks else hash(stem), hash((parent, stem))))
            splits.append(next(filter(None, map(split_named, folder_names)), None))
        order = np.argsort(hashes, kind="stable")
        return _Content(files, splits, np.array(hashes, dtype=np.int64)[order], order // 2)

    def __len__(self) -> int:
        return len(self._content.files.codes)

    @cached_property
    def splits(self) -> set[str | None]:
        return set(self._content.splits)

    def ending_in(self, names: list[str]) -> Iterator[Candidate]:
        """The images whose paths end in these names, in any letter case. The last may lack its suffix."""
        files, splits, hashes, images = self._content
        stem = _stem(names[-1])
        key = hash((_spelling(names[-2]), stem) if len(names) > 1 else stem)
        ending = os.sep + _spelling("/".join(names))
        for image in images[hashes.searchsorted(key) : hashes.searchsorted(key, "right")].tolist():
            path = files.name(image)
            spelling = os.sep + _spelling(path)
            if spelling.endswith(ending) or spelling.rpartition(".")[0].endswith(ending):
                yield Candidate(path, splits[files.codes[image]])


def _spelling(name: str) -> str:
    return clean_name(name).casefold()


def _stem(name: str) -> str:
    return _spelling(name.rpartition(".")[0] if has_image_suffix(name) else name)
