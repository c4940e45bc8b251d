"""Recognises a source from its path. A new kind is a module here, and a line in `_in_file` or `_in_folder`."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.sources import cifar, containers, folders, idx, imagenet, layout, manifests, records
from scalestudy.tasks.images.sources.listing import SPLITS, Listing, split_named

_ARRAYS = (".npz", ".h5", ".hdf5", ".hdf")


class Found(NamedTuple):
    open: Callable[[], Listing]
    files: Sequence[Path] = ()  # All that it reads. Empty where only the listing can tell.


def recognise(path: Path, root: Path | None = None) -> Found:
    """`root` is where a manifest's paths start."""
    if not path.exists():
        raise StudyError(f"{path} does not exist")
    if root and not root.is_dir():
        raise StudyError(f"the root {root} is not a folder")
    return _in_folder(path, root) if path.is_dir() else _in_file(path, root)


def _contents(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in layout.entries(folder)]


def _in_file(path: Path, root: Path | None) -> Found:
    suffix = path.suffix.lower()
    if suffix in _ARRAYS:
        return Found(partial(containers.open_files, {"train": path}), [path])
    if suffix == ".rec":
        return _records({"train": path})
    if pairs := idx.idx_pairs([path]):
        return _idx({"train": next(iter(pairs.values()))})
    if imagenet.imagenet_files([path]):
        return _imagenet(imagenet.imagenet_files(_contents(path.parent)))
    if path.name.lower().endswith((".tar", ".tar.gz", ".tgz")):
        return Found(partial(cifar.open_cifar, path), [path])
    if manifests.is_manifest(path) or suffix in (".txt", ".csv"):
        return Found(partial(manifests.open_manifests, {"train": path}, root))
    mend = {".zip": "unpack it, and give its folder", ".xlsx": "save it as CSV", ".idx": "give the .rec"}.get(suffix)
    raise StudyError(
        f"{path} is no kind of source that is known; "
        + (mend or "give a folder, or a .csv, .tsv, .lst, .rec, .npz, .h5, IDX, CIFAR or ImageNet file")
    )


def _in_folder(folder: Path, root: Path | None) -> Found:
    paths = _contents(folder)
    if archives := imagenet.imagenet_files(paths):
        return _imagenet(archives)
    if batches := cifar.cifar_files(paths):
        return Found(partial(cifar.open_cifar, folder, batches), batches)
    if pairs := idx.idx_pairs(paths):
        return _idx(pairs)
    inner = layout.subfolders(folder)
    if not layout.has_class_folders(folder):
        if found := _by_split(path for path in paths if path.suffix.lower() == ".rec"):
            return _records(found)
        splits = layout.split_folders(folder).values()
        labelled_inside = any(manifests.is_manifest(path) for one in splits for path in _contents(one))
        if not labelled_inside and (found := _by_split(filter(manifests.is_manifest, paths))):
            return Found(partial(_manifests_in, found, root, inner))
        if len(inner) == 1 and (cifar.cifar_files(below := _contents(inner[0])) or idx.idx_pairs(below)):
            return _in_folder(inner[0], root)
        if not inner and (found := _by_split(path for path in paths if path.suffix.lower() in _ARRAYS)):
            return Found(partial(containers.open_files, found), list(found.values()))
        if not inner and len(tars := [path for path in paths if path.name.endswith(".tar.gz")]) == 1:
            return _in_file(tars[0], root)
    return Found(partial(folders.open_folders, folder))


def _manifests_in(found: dict[str, Path], root: Path | None, folders: list[Path]) -> Listing:
    listing = manifests.open_manifests(found, root)
    used = {path.rpartition("/")[0] for files in listing.files for path in files}
    for folder in folders:
        if not any(Path(one).is_relative_to(folder) for one in used):
            listing.skip(folder, "a folder that no row names")
    return listing


def _by_split(paths: Iterable[Path]) -> dict[str, Path]:
    """A file alone is the training split. Several must be named for theirs."""
    files = list(paths)
    found = {split_named(path.stem): path for path in files}
    if len(files) == 1:
        return {split_named(files[0].stem) or "train": files[0]}
    if len(found) < len(files) or None in found:
        raise StudyError(
            f"{files[0].parent} has {', '.join(path.name for path in files[:6])}; give the path of one, or keep one "
            "for each split, named train, val and test"
        )
    return {split: found[split] for split in SPLITS if split in found}


def _records(files: dict[str, Path]) -> Found:
    beside = [one for path in files.values() for one in (path.with_suffix(".idx"), path.with_name(records.CLASSES))]
    return Found(partial(records.open_records, files), [*files.values(), *beside])


def _idx(pairs: dict[str, tuple[Path, Path]]) -> Found:
    return Found(partial(idx.open_idx, pairs), [path for pair in pairs.values() for path in pair])


def _imagenet(files: dict[str, Path]) -> Found:
    return Found(partial(imagenet.open_imagenet, files), list(files.values()))
