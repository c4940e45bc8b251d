"""What the folders of a source stand for: splits, classes, or only a wrapping."""

import os
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images import formats
from scalestudy.tasks.images.sources.listing import SPLITS, split_named

_LITTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "$recycle.bin", "lost+found")


def entries(folder: Path | str) -> list[os.DirEntry[str]]:
    """The folder's entries in sorted order, without what file managers and notebooks leave behind."""
    try:
        with os.scandir(folder) as scan:
            kept = [entry for entry in scan if not entry.name.startswith(".") and entry.name.lower() not in _LITTER]
    except OSError as error:
        raise StudyError(f"{folder} cannot be read: {error.strerror}") from error
    return sorted(kept, key=lambda entry: os.fsencode(entry.name))


def contents(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in entries(folder)]


def is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # It is a link to itself.
        return False


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in entries(folder) if is_folder(entry)]


def has_images(folder: Path) -> bool:
    return any(formats.has_image_suffix(entry.name) for entry in entries(folder))


def unwrapped(folder: Path) -> Path:
    """The folder that has the content. Archives often unpack into a folder that holds only another."""
    inner_folders = subfolders(folder)
    if len(inner_folders) != 1 or inner_folders[0].is_symlink():
        return folder
    (inner,) = inner_folders
    holds_classes = len(subfolders(inner)) > 1 and not has_images(inner) and not split_named(inner.name)
    if inner.name == folder.name or holds_classes:
        return unwrapped(inner)
    return folder


def split_folders(root: Path) -> dict[str, Path]:
    """The folder of each split. It is empty if the folders are classes, as train/ is among bus/ and car/."""
    folders = subfolders(root)
    split_of_folder = {folder: split for folder in folders if (split := split_named(folder.name))}
    by_split = {split: folder for folder, split in split_of_folder.items()}
    if len(by_split) < 2 and len(split_of_folder) < len(folders):
        train_has_classes = "train" in by_split and _has_several_subfolders(by_split["train"])
        if not train_has_classes or _several_have_images(folders):
            return {}
    for folder, split in split_of_folder.items():
        if folder != by_split[split]:
            raise StudyError(f"{folder} and {by_split[split]} would both be the {split} split; rename one")
    return {split: by_split[split] for split in SPLITS if split in by_split}


def has_class_folders(root: Path) -> bool:
    """Whether the root's folders give the labels, so that a .rec or a table beside them is not the source."""
    if by_split := split_folders(root):
        first_split_folder, *_ = by_split.values()
        return _has_several_subfolders(first_split_folder)
    return _several_have_images(subfolders(root))


def _has_several_subfolders(folder: Path) -> bool:
    return len(subfolders(unwrapped(folder))) > 1


def _several_have_images(folders: list[Path]) -> bool:
    return len([folder for folder in folders if has_images(folder)]) > 1
