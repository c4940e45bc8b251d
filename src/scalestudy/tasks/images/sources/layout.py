"""What the folders of a source stand for: splits, classes, or only a wrapping."""

import os
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images import formats
from scalestudy.tasks.images.sources.listing import SPLITS, split_named

_LITTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "$recycle.bin", "lost+found")
Entry = os.DirEntry[str]


def entries(folder: Path | str) -> list[Entry]:
    """Sorted, and without what file managers and notebooks leave behind."""
    try:
        with os.scandir(folder) as found:
            kept = [one for one in found if not one.name.startswith(".") and one.name.lower() not in _LITTER]
    except OSError as error:
        raise StudyError(f"{folder} cannot be read: {error.strerror}") from error
    return sorted(kept, key=lambda one: os.fsencode(one.name))


def is_folder(entry: Entry) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False


def subfolders(folder: Path) -> list[Path]:
    return [Path(one.path) for one in entries(folder) if is_folder(one)]


def has_images(folder: Path) -> bool:
    return any(formats.has_image_suffix(one.name) for one in entries(folder))


def unwrapped(folder: Path) -> Path:
    """Archives often unpack into a folder that holds only another."""
    while len(inner := subfolders(folder)) == 1 and not inner[0].is_symlink():
        repeats_name = inner[0].name == folder.name
        holds_classes = len(subfolders(inner[0])) > 1 and not has_images(inner[0]) and not split_named(inner[0].name)
        if not (repeats_name or holds_classes):
            break
        folder = inner[0]
    return folder


def split_folders(root: Path) -> dict[str, Path]:
    """Empty if the folders are classes. Among bus/ and car/, train/ is one."""
    folders = subfolders(root)
    named = [(split, folder) for folder in folders if (split := split_named(folder.name))]
    splits = dict(named)
    if len(splits) < 2 and len(named) < len(folders):
        has_classes = "train" in splits and len(subfolders(unwrapped(splits["train"]))) > 1
        if not has_classes or sum(map(has_images, folders)) > 1:
            return {}
    for split, folder in named:
        if folder != splits[split]:
            raise StudyError(f"{folder} and {splits[split]} would both be the {split} split; rename one")
    return {split: splits[split] for split in SPLITS if split in splits}


def has_class_folders(root: Path) -> bool:
    """Whether its folders give the labels, so that a .rec or a table beside them is not the source."""
    if splits := split_folders(root):
        return len(subfolders(unwrapped(next(iter(splits.values()))))) > 1
    return sum(map(has_images, subfolders(root))) > 1
