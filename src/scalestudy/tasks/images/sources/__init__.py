"""Recognises a source from its path. A new kind is a module here, and a line in `_in_file` or `_in_folder`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.choices import FOLDERS, INNER_FOLDERS, Choices, setting
from scalestudy.tasks.images.sources import (
    cifar,
    containers,
    idx,
    imagenet,
    layout,
    parquet,
    records,
    walking,
    webdataset,
)
from scalestudy.tasks.images.sources.image_folder import open_image_folder
from scalestudy.tasks.images.sources.imagenet_folders import unpacked_imagenet_in
from scalestudy.tasks.images.sources.index import ImageIndex
from scalestudy.tasks.images.sources.known_layouts import known_layout_in
from scalestudy.tasks.images.sources.label_files import is_table
from scalestudy.tasks.images.sources.listing import SPLITS, Listing, split_named
from scalestudy.tasks.images.sources.manifests import Manifest, open_manifests
from scalestudy.tasks.images.sources.rows import MANIFEST_SUFFIXES
from scalestudy.tasks.images.sources.shards import shards_in

_ARRAY_SUFFIXES = (".npz", ".h5", ".hdf5", ".hdf")
_ADVICE_BY_SUFFIX = {
    ".zip": "unpack it, and give its folder",
    ".xls": "save it as CSV",
    ".ods": "save it as CSV",
    ".idx": "give the .rec",
    ".mat": "give the folder that has it and the images",
}
_GENERAL_ADVICE = "give a folder, a manifest, or a .parquet, .tar, .rec, .npz, .h5 or IDX file"
_MOST_NAMES = 10


class RecognisedSource(NamedTuple):
    """A source whose kind is known, and which has not been read yet."""

    open: Callable[[], Listing]
    files: Sequence[Path] = ()  # All the files that `open` reads. It is empty where only the listing can tell.
    has_columns: bool = False  # Whether a choice of columns can bear on it.


def recognise(path: Path, choices: Choices) -> RecognisedSource:
    """Tell the kind of the source at `path`."""
    if not path.exists():
        raise StudyError(f"{path} does not exist")
    if choices.root and not choices.root.is_dir():
        raise StudyError(f"the root {choices.root} is not a folder")
    takes_folders = choices.labels in (FOLDERS, INNER_FOLDERS)
    if takes_folders and not path.is_dir():
        raise StudyError(f"{path} is a file, so it has no class folders; give its folder, or remove `labels`")
    source = _in_folder(path, choices) if path.is_dir() else _in_file(path, choices)
    if choices.named_columns and not source.has_columns:
        raise StudyError(f"{path} has no columns to choose from; remove `{choices.named_columns[0]}`")
    return source._replace(open=partial(_checked, source.open, path, choices))


def _checked(open_source: Callable[[], Listing], path: Path, choices: Choices) -> Listing:
    """No model can score on a class that it never saw. Mostly its name is misspelt, or its folder is no class."""
    listing = open_source()
    if "train" not in listing.parts or choices.keep_untrained:
        return listing
    trained = listing.parts["train"].labels
    for split, part in listing.parts.items():
        labels = np.unique(part.labels)
        untrained = np.setdiff1d(labels, trained).tolist()
        if untrained and (split == "val" or len(untrained) == len(labels)):
            names = ", ".join(listing.classes[label] for label in untrained[:_MOST_NAMES])
            problem = f"no {split} image has a training class"
            if len(untrained) < len(labels):
                problem = f"{len(untrained):,} of the {len(labels):,} {split} classes have no training image"
            raise StudyError(
                f"{path}: {problem} ({names}); give those images the names of their training classes, or remove them; "
                f"or, to score them as errors, add {setting('keep_untrained')}"
            )
    return listing


def _in_file(path: Path, choices: Choices) -> RecognisedSource:
    suffix = path.suffix.lower()
    if suffix in _ARRAY_SUFFIXES:
        return _containers({"train": path})
    if suffix == ".rec":
        return _records({"train": path})
    if pairs := idx.idx_pairs([path]):
        (pair,) = pairs.values()
        return _idx({"train": pair})
    if imagenet.imagenet_files([path]):
        return _imagenet(imagenet.imagenet_files(walking.contents(path.parent)))
    if path.name.lower().endswith(webdataset.TAR_ENDINGS):
        if webdataset.peek(path).has_images:
            return _webdataset([path], path.parent, choices)
        return RecognisedSource(partial(cifar.open_cifar, path), [path])
    if suffix == ".parquet" and parquet.holds_images(path):
        return _parquet([path], path.parent, choices)
    if suffix in MANIFEST_SUFFIXES:
        return RecognisedSource(partial(_open_manifest, path, choices), has_columns=True)
    raise StudyError(f"{path} is no kind of source that is known; {_ADVICE_BY_SUFFIX.get(suffix, _GENERAL_ADVICE)}")


def _open_manifest(path: Path, choices: Choices) -> Listing:
    roots = [choices.root] if choices.root else []
    return open_manifests([Manifest.read(path, None, roots, ImageIndex(choices.root or path.parent), choices)])


def _in_folder(folder: Path, choices: Choices) -> RecognisedSource:
    if choices.labels in (FOLDERS, INNER_FOLDERS):
        return RecognisedSource(partial(open_image_folder, folder, choices))
    paths = walking.contents(folder)
    if archives := imagenet.imagenet_files(paths):
        return _imagenet(archives)
    if batches := cifar.cifar_files(paths):
        return RecognisedSource(partial(cifar.open_cifar, folder, batches), batches)
    if pairs := idx.idx_pairs(paths):
        return _idx(pairs)
    if not layout.has_class_folders(folder) and (source := _in_packed_files(folder, paths, choices)):
        return source
    if source := _in_shards(folder, paths, choices):
        return source
    is_as_published = not (choices.named_columns or choices.root or _has_own_tables(paths))
    if is_as_published and (open_known := unpacked_imagenet_in(folder) or known_layout_in(folder)):
        return RecognisedSource(open_known)
    return RecognisedSource(partial(open_image_folder, folder, choices), has_columns=True)


def _has_own_tables(paths: list[Path]) -> bool:
    """Someone has written a manifest for the dataset, which then comes before the files that it was published with."""
    names = ("labels", "manifest", *SPLITS)
    return any(is_table(path) and path.stem.lower() in names for path in paths)


def _in_packed_files(folder: Path, paths: list[Path], choices: Choices) -> RecognisedSource | None:
    if record_files := [path for path in paths if path.suffix.lower() == ".rec"]:
        return _records(_by_split(record_files))
    if any(map(is_table, paths)):
        return None
    subfolders = walking.subfolders(folder)
    if len(subfolders) == 1:
        inner_paths = walking.contents(subfolders[0])
        if cifar.cifar_files(inner_paths) or idx.idx_pairs(inner_paths):
            return _in_folder(subfolders[0], choices)
    if not subfolders:
        if array_files := [path for path in paths if path.suffix.lower() in _ARRAY_SUFFIXES]:
            return _containers(_by_split(array_files))
        tar_files = [path for path in paths if path.name.endswith(".tar.gz")]
        if len(tar_files) == 1 and not webdataset.peek(tar_files[0]).has_images:
            return _in_file(tar_files[0], choices)
    return None


def _in_shards(folder: Path, paths: list[Path], choices: Choices) -> RecognisedSource | None:
    """Image files in class folders or with a table come first, since shards beside them were made from them."""
    has_loose_images = walking.holds_images(folder)
    if has_loose_images and (any(map(is_table, paths)) or layout.has_class_folders(layout.unwrapped(folder))):
        return None
    shards = shards_in(folder, (".parquet", *webdataset.TAR_ENDINGS))
    tables = [path for path in shards if path.suffix.lower() == ".parquet"]
    archives = [path for path in shards if path.suffix.lower() != ".parquet"]
    if archives:
        peeked = webdataset.peek(archives[0])
        if peeked.has_labels or (peeked.has_images and not has_loose_images):
            return _webdataset(archives, folder, choices)
    if with_images := list(filter(parquet.holds_images, tables)):
        return _parquet(with_images, folder, choices)
    return None


def _parquet(files: list[Path], base: Path, choices: Choices) -> RecognisedSource:
    return RecognisedSource(partial(parquet.open_parquet, files, base, choices), files, has_columns=True)


def _webdataset(archives: list[Path], base: Path, choices: Choices) -> RecognisedSource:
    files = [*archives, *(base / name for name in webdataset.CLASS_NAMES)]
    return RecognisedSource(partial(webdataset.open_webdataset, archives, base, choices), files, has_columns=True)


def _by_split(files: list[Path]) -> dict[str, Path]:
    """A single file is the training split, unless it is named for another. Several must each be named for a split."""
    if len(files) == 1:
        return {split_named(files[0].stem) or "train": files[0]}
    by_split = {split_named(path.stem): path for path in files}
    if len(by_split) < len(files) or None in by_split:
        raise StudyError(
            f"{files[0].parent} has {', '.join(path.name for path in files[:6])}; give the path of one, or keep one "
            "for each split, named train, val and test"
        )
    return {split: by_split[split] for split in SPLITS if split in by_split}


def _containers(files: dict[str, Path]) -> RecognisedSource:
    return RecognisedSource(partial(containers.open_files, files), list(files.values()))


def _records(files: dict[str, Path]) -> RecognisedSource:
    all_files = list(files.values())
    for path in files.values():
        all_files += [path.with_suffix(".idx"), path.with_name(records.CLASSES)]
    return RecognisedSource(partial(records.open_records, files), all_files)


def _idx(pairs: dict[str, tuple[Path, Path]]) -> RecognisedSource:
    return RecognisedSource(partial(idx.open_idx, pairs), [path for pair in pairs.values() for path in pair])


def _imagenet(files: dict[str, Path]) -> RecognisedSource:
    return RecognisedSource(partial(imagenet.open_imagenet, files), list(files.values()))
