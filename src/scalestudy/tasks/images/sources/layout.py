"""What the folders of a source stand for: splits, classes, or only a wrapping."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.sources.listing import SPLITS, clean_name, split_named
from scalestudy.tasks.images.sources.names import holds_masks, is_container
from scalestudy.tasks.images.sources.walking import DEEPEST, has_images, holds_images, subfolders


class TwoFoldersForSplit(StudyError):
    """The folders alone do not tell the splits."""


def unwrapped(folder: Path) -> Path:
    """The folder that has the content. Archives often unpack into one that holds only another, or no other images."""
    inner_folders = subfolders(folder)
    if len(inner_folders) > 1:
        inner_folders = list(itertools.islice(filter(holds_images, inner_folders), 2))
    if len(inner_folders) != 1:
        return folder
    (inner,) = inner_folders
    if inner.is_symlink() and (not is_container(inner.name) or folder.resolve().is_relative_to(inner.resolve())):
        return folder
    if inner.name == folder.name:
        return unwrapped(inner)
    if has_images(inner) or split_named(inner.name):
        return folder
    deepest = unwrapped(inner)
    return deepest if len(subfolders(inner)) > 1 or (is_container(inner.name) and deepest != inner) else folder


def wrappers(given: Path) -> Iterator[Path]:
    """The folder, and each one below it that is the only one there with images in it."""
    for _ in range(DEEPEST):
        yield given
        inner_folders = list(itertools.islice(filter(holds_images, subfolders(given)), 2))
        if len(inner_folders) != 1:
            return
        (given,) = inner_folders


def _folders_by_split(root: Path) -> dict[str, list[Path]]:
    """It is empty if the folders are classes, as train/ is among bus/ and car/."""
    folders = subfolders(root)
    by_split = {split: [folder for folder in folders if split_named(folder.name) == split] for split in SPLITS}
    by_split = {split: named for split, named in by_split.items() if named}
    if len(by_split) < 2 and sum(map(len, by_split.values())) < len(folders):
        train_has_classes = "train" in by_split and _has_several_subfolders(by_split["train"][-1])
        if not train_has_classes or _several_have_images(folders):
            return {}
    for split, named in by_split.items():
        if len(named) > 1:  # Beside train_images there may be train_tfrecords or train_masks.
            with_images = [folder for folder in named if not holds_masks(folder.name) and holds_images(folder)]
            by_split[split] = with_images or named[:1]
    return by_split


def split_folders(root: Path) -> dict[str, Path]:
    by_split = _folders_by_split(root)
    for split, (first, *others) in by_split.items():
        if others:
            raise TwoFoldersForSplit(f"{first} and {others[0]} would both be the {split} split; rename one")
    return {split: folder for split, (folder,) in by_split.items()}


def has_class_folders(root: Path) -> bool:
    """Whether the root's folders can give the labels, so that a .rec or a table beside them is not the source."""
    if by_split := _folders_by_split(root):
        first_split_folders, *_ = by_split.values()
        return _has_several_subfolders(first_split_folders[0])
    return _several_have_images(subfolders(root))


def _has_several_subfolders(folder: Path) -> bool:
    return len(subfolders(unwrapped(folder))) > 1


def _several_have_images(folders: list[Path]) -> bool:
    return len([folder for folder in folders if has_images(folder)]) > 1


@dataclass(frozen=True)
class Layout:
    """A source's folders, read as splits and classes."""

    given: Path
    root: Path  # The given folder, unwrapped.
    outer_folders: dict[str, Path]  # The folder of each split. Without splits, it is the root for `train`.
    folders: dict[str, Path]  # The same, unwrapped.

    @classmethod
    def of(cls, given: Path) -> "Layout":
        root = unwrapped(given)
        outer_folders = split_folders(root) or {"train": root}
        return cls(given, root, outer_folders, {split: unwrapped(folder) for split, folder in outer_folders.items()})

    @property
    def has_splits(self) -> bool:
        return self.root not in self.outer_folders.values()

    @cached_property
    def training_classes(self) -> set[str]:
        folders = subfolders(self.folders["train"]) if "train" in self.folders else []
        return {clean_name(folder.name) for folder in folders}

    @cached_property
    def flat_splits(self) -> list[str]:
        """The splits without class folders."""
        return [split for split in self.folders if self._is_flat(split)]

    def _is_flat(self, split: str) -> bool:
        """A flat split's images may be in a folder of their own, as in val/images or test/unknown."""
        folder = self.folders[split]
        inner_folders = subfolders(folder)
        if not inner_folders or (has_images(folder) and not any(map(holds_images, inner_folders))):
            return True
        if split == "train" or len(inner_folders) > 1:
            return False
        name = clean_name(inner_folders[0].name)
        return name == "images" or (len(self.training_classes) > 1 and name not in self.training_classes)

    @cached_property
    def _prefixes(self) -> dict[str, str]:
        return {split: f"{os.path.abspath(folder)}/" for split, folder in self.folders.items()}  # noqa: PTH100

    def place_of(self, path: str) -> tuple[str | None, str | None]:
        """The split whose folder has the file, and its class folder."""
        path = os.path.abspath(path)  # noqa: PTH100
        for split, prefix in self._prefixes.items():
            if path.startswith(prefix):
                name, slash, _ = path.removeprefix(prefix).partition("/")
                return split, clean_name(name) if slash and split not in self.flat_splits else None
        return None, None
