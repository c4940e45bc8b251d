"""Recognises a source from its path. A new kind is a module here, and a line in `_in_file` or `_in_folder`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.sources import cifar, containers, folders, idx, imagenet, layout, manifests, records
from scalestudy.tasks.images.sources.listing import SPLITS, Listing, split_named

_ARRAY_SUFFIXES = (".npz", ".h5", ".hdf5", ".hdf")
_ADVICE_BY_SUFFIX = {".zip": "unpack it, and give its folder", ".xlsx": "save it as CSV", ".idx": "give the .rec"}
_GENERAL_ADVICE = "give a folder, or a .csv, .tsv, .lst, .rec, .npz, .h5, IDX, CIFAR or ImageNet file"


class RecognisedSource(NamedTuple):
    """A source whose kind is known, and which has not been read yet."""

    open: Callable[[], Listing]
    files: Sequence[Path] = ()  # All the files that `open` reads. It is empty where only the listing can tell.


def recognise(path: Path, root: Path | None = None) -> RecognisedSource:
    """Tell the kind of the source at `path`. A manifest's paths start at `root`."""
    if not path.exists():
        raise StudyError(f"{path} does not exist")
    if root and not root.is_dir():
        raise StudyError(f"the root {root} is not a folder")
    return _in_folder(path, root) if path.is_dir() else _in_file(path, root)


def _in_file(path: Path, root: Path | None) -> RecognisedSource:
    suffix = path.suffix.lower()
    if suffix in _ARRAY_SUFFIXES:
        return _containers({"train": path})
    if suffix == ".rec":
        return _records({"train": path})
    if pairs := idx.idx_pairs([path]):
        (pair,) = pairs.values()
        return _idx({"train": pair})
    if imagenet.imagenet_files([path]):
        return _imagenet(imagenet.imagenet_files(layout.contents(path.parent)))
    if path.name.lower().endswith((".tar", ".tar.gz", ".tgz")):
        return RecognisedSource(partial(cifar.open_cifar, path), [path])
    if manifests.is_manifest(path) or suffix in (".txt", ".csv"):
        return RecognisedSource(partial(manifests.open_manifests, {"train": path}, root))
    raise StudyError(f"{path} is no kind of source that is known; {_ADVICE_BY_SUFFIX.get(suffix, _GENERAL_ADVICE)}")


def _in_folder(folder: Path, root: Path | None) -> RecognisedSource:
    paths = layout.contents(folder)
    if archives := imagenet.imagenet_files(paths):
        return _imagenet(archives)
    if batches := cifar.cifar_files(paths):
        return RecognisedSource(partial(cifar.open_cifar, folder, batches), batches)
    if pairs := idx.idx_pairs(paths):
        return _idx(pairs)
    class_folders = RecognisedSource(partial(folders.open_folders, folder))
    if layout.has_class_folders(folder):
        return class_folders

    subfolders = layout.subfolders(folder)
    if record_files := [path for path in paths if path.suffix.lower() == ".rec"]:
        return _records(_by_split(record_files))
    manifest_files = [path for path in paths if manifests.is_manifest(path)]
    if not _has_manifest_in_a_split_folder(folder) and manifest_files:
        return RecognisedSource(partial(_open_manifests_beside, _by_split(manifest_files), root, subfolders))
    if len(subfolders) == 1:
        inner_paths = layout.contents(subfolders[0])
        if cifar.cifar_files(inner_paths) or idx.idx_pairs(inner_paths):
            return _in_folder(subfolders[0], root)
    if not subfolders:
        if array_files := [path for path in paths if path.suffix.lower() in _ARRAY_SUFFIXES]:
            return _containers(_by_split(array_files))
        tar_files = [path for path in paths if path.name.endswith(".tar.gz")]
        if len(tar_files) == 1:
            return _in_file(tar_files[0], root)
    return class_folders


def _has_manifest_in_a_split_folder(folder: Path) -> bool:
    split_folders = layout.split_folders(folder).values()
    return any(manifests.is_manifest(path) for inner in split_folders for path in layout.contents(inner))


def _open_manifests_beside(by_split: dict[str, Path], root: Path | None, subfolders: list[Path]) -> Listing:
    """Open the manifests, and list as skipped each of the folders beside them that holds none of their images."""
    listing = manifests.open_manifests(by_split, root)
    image_folders = {path.rpartition("/")[0] for files in listing.files for path in files}
    for folder in subfolders:
        if not any(Path(image_folder).is_relative_to(folder) for image_folder in image_folders):
            listing.skip(folder, "a folder that no row names")
    return listing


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
