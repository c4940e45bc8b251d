"""Well-known datasets whose labels are spread over several files, or are in MATLAB's."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from scalestudy.core.decoding import open_table
from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.sources.finder import FileFinder
from scalestudy.tasks.images.sources.index import ImageIndex
from scalestudy.tasks.images.sources.layout import wrappers
from scalestudy.tasks.images.sources.listed_images import note_unlisted
from scalestudy.tasks.images.sources.listing import Listing, split_named
from scalestudy.tasks.images.sources.manifests import Manifest, open_manifests
from scalestudy.tasks.images.sources.rows import ManifestRow
from scalestudy.tasks.images.sources.walking import subfolders

_IMAGE_FOLDERS = ("images", "Images", "jpg")
_Rows = Callable[[], Iterator[ManifestRow]]
_Lists = list[tuple[Path, str | None, _Rows]]  # Each list's file, its split and its rows.


def known_layout_in(given: Path) -> Callable[[], Listing] | None:
    """What opens the folder, if it is laid out as one of these datasets."""
    for folder in wrappers(given):
        if any(split_named(inner.name) == "train" for inner in subfolders(folder)):  # Someone has sorted it anew.
            return None
        for lists_in in (_birds, _pets, _flowers, _dogs):
            if any((folder / name).is_dir() for name in _IMAGE_FOLDERS) and (lists := lists_in(folder)):
                return partial(_open, folder, lists)
    return None


def _open(folder: Path, lists: _Lists) -> Listing:
    index = ImageIndex(folder)
    roots = [folder / name for name in _IMAGE_FOLDERS]
    listing = open_manifests([Manifest(path, split, FileFinder(roots, index), rows) for path, split, rows in lists])
    note_unlisted(folder, listing)
    listing.files.append([str(path) for suffix in ("txt", "mat") for path in sorted(folder.glob(f"*.{suffix}"))])
    return listing


def _words_of_lines(path: Path, most_words: int) -> Iterator[tuple[int, list[str]]]:
    for line, text in enumerate(open_table(path), start=1):
        if text.strip() and not text.startswith("#"):
            words = text.strip().split(maxsplit=most_words - 1)
            if len(words) < 2:
                raise StudyError(f"{path}, line {line} has one value where two belong; get the file again")
            yield line, words


def _birds(folder: Path) -> _Lists:
    """CUB-200 and NABirds: each file has one fact about the image whose id starts the line."""
    has_more = (folder / "image_class_labels.txt").is_file() or (folder / "train_test_split.txt").is_file()
    images = folder / "images.txt"
    return [(images, None, partial(_bird_rows, folder))] if has_more and images.is_file() else []


def _bird_rows(folder: Path) -> Iterator[ManifestRow]:
    classes, names, flags = (
        {key: value for _, (key, value) in _words_of_lines(path, 2)} if path.is_file() else {}
        for path in (folder / "image_class_labels.txt", folder / "classes.txt", folder / "train_test_split.txt")
    )
    for line, (image, path) in _words_of_lines(folder / "images.txt", 2):
        if (classes and image not in classes) or (flags and flags.get(image) not in ("0", "1")):
            raise StudyError(
                f"{folder / 'images.txt'}, line {line}: the image {image} has no class in image_class_labels.txt, or "
                "no 0 or 1 in train_test_split.txt; add it, or remove the line"
            )
        label = names.get(classes[image], classes[image]) if classes else path.rpartition("/")[0]
        yield ManifestRow(line, path, label, "test" if flags.get(image) == "0" else "train")


def _pets(folder: Path) -> _Lists:
    """Oxford-IIIT Pet: a line has an image's name, which starts with its breed, its class, and two coarser numbers."""
    lists = {"train": folder / "annotations/trainval.txt", "test": folder / "annotations/test.txt"}
    if not (lists["train"].is_file() and re.match(r"(#.*\n)*\S+_\d+( \d+){3}\s", open_table(lists["train"]).read())):
        return []
    lists = {split: path for split, path in lists.items() if path.is_file()}
    pairs = {(words[1], _breed(words[0])) for path in lists.values() for _, words in _words_of_lines(path, 4)}
    are_names = len(pairs) == len(dict(pairs)) == len({name for _, name in pairs})
    return [(path, split, partial(_pet_rows, path, are_names)) for split, path in lists.items()]


def _breed(image: str) -> str:
    return image.rpartition("_")[0]


def _pet_rows(path: Path, by_name: bool) -> Iterator[ManifestRow]:
    for line, (image, number, *_) in _words_of_lines(path, 4):
        yield ManifestRow(line, image, _breed(image) if by_name else number)


def _matlab_vector(path: Path, name: str) -> list[Any]:
    from scipy.io import loadmat

    try:
        return list(np.atleast_1d(loadmat(path, squeeze_me=True)[name]).tolist())
    except Exception as error:  # The library has no error of its own for most damage.
        raise StudyError(f"{path} does not hold the array `{name}` ({error!r}); get it again") from error


def _flowers(folder: Path) -> _Lists:
    """Oxford 102 Flowers: one vector has the classes, and others the numbers of each split's images, all from 1."""
    labels = folder / "imagelabels.mat"
    return [(labels, None, partial(_flower_rows, labels, folder / "setid.mat"))] if labels.is_file() else []


def _flower_rows(labels: Path, sets: Path) -> Iterator[ManifestRow]:
    splits: dict[int, str] = {}
    if sets.is_file():
        for name, split in (("trnid", "train"), ("valid", "val"), ("tstid", "test")):
            splits |= dict.fromkeys(_matlab_vector(sets, name), split)
    for number, label in enumerate(_matlab_vector(labels, "labels"), start=1):
        if number in splits or not splits:
            yield ManifestRow(number, f"image_{number:05d}", str(label - 1), splits.get(number))


def _dogs(folder: Path) -> _Lists:
    """Stanford Dogs: each split's file has the paths of its images, which are in class folders."""
    for place in (folder, folder / "lists"):
        lists = {split: place / f"{split}_list.mat" for split in ("train", "test")}
        if lists["train"].is_file():
            return [(path, split, partial(_dog_rows, path)) for split, path in lists.items() if path.is_file()]
    return []


def _dog_rows(path: Path) -> Iterator[ManifestRow]:
    for number, image in enumerate(map(str, _matlab_vector(path, "file_list")), start=1):
        yield ManifestRow(number, image, image.rpartition("/")[0])
