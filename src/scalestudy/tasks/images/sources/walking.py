"""Lists and walks a source's folders, in a fixed order and without hidden files."""

import os
from collections.abc import Iterator
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images import formats

_LITTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "$recycle.bin", "lost+found")
DEEPEST = 8  # A search goes no further down than this many folders.


def _unsorted_entries(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    """It leaves out what file managers and notebooks leave behind."""
    try:
        with os.scandir(folder) as scan:
            yield from (entry for entry in scan if not entry.name.startswith(".") and entry.name.lower() not in _LITTER)
    except OSError as error:
        raise StudyError(f"{folder} cannot be read: {error.strerror}") from error


def entries(folder: Path | str) -> list[os.DirEntry[str]]:
    return sorted(_unsorted_entries(folder), key=lambda entry: os.fsencode(entry.name))


def contents(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in entries(folder)]


def is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # It is a link to itself.
        return False


def subfolders(folder: Path) -> list[Path]:
    paths = [entry.path for entry in _unsorted_entries(folder) if is_folder(entry)]
    return [Path(path) for path in sorted(paths, key=os.fsencode)]


def has_images(folder: Path) -> bool:
    return any(formats.has_image_suffix(entry.name) for entry in _unsorted_entries(folder))


def walk(folder: Path, depth: int = DEEPEST, seen: set[str] | None = None) -> Iterator[tuple[Path, list[str]]]:
    """The folder and those up to `depth` below it, each once and with the names of its files. Links are followed."""
    seen = {str(parent) for parent in folder.resolve().parents} if seen is None else seen
    real_path = os.path.realpath(folder)
    if real_path in seen or not os.access(folder, os.R_OK | os.X_OK):
        return
    seen.add(real_path)
    listed = entries(folder)
    yield folder, [entry.name for entry in listed if not is_folder(entry)]
    if depth:
        for entry in filter(is_folder, listed):
            yield from walk(Path(entry.path), depth - 1, seen)


def holds_images(folder: Path) -> bool:
    """Whether there is an image in the folder or below it."""
    if os.access(folder, os.R_OK) and has_images(folder):
        return True
    return any(
        formats.has_image_suffix(name) or ("." not in name and formats.looks_like_image(f"{inner}/{name}"))
        for inner, names in walk(folder)
        for name in names
    )
