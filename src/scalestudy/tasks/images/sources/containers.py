"""NPZ and HDF5 files, whose arrays are told apart by their names."""

import re
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.sources.arrays import ArrayOnDisk, from_arrays, texts, unpacked
from scalestudy.tasks.images.sources.listing import Listing, split_named
from scalestudy.tasks.images.sources.members import check_member

_WORDS_BY_ROLE = {
    "images": {"x", "images", "image", "imgs", "img", "data", "features", "pixels"},
    "labels": {"y", "labels", "label", "targets", "target"},
}
_KEYS_OF_CLASS_NAMES = ("classes", "class_names", "label_names", "list_classes")
_TEXT_KINDS = "OSU"  # numpy's codes for objects, bytes and strings.


def open_files(files: Mapping[str, Path]) -> Listing:
    """`files` has each file by the split that its arrays belong to, unless their own names give another."""
    first_file, *other_files = files.values()
    kind = "NPZ" if first_file.suffix.lower() == ".npz" else "HDF5"
    where = first_file.parent if other_files else first_file
    pairs: dict[str, tuple[Any, Any]] = {}
    class_names = None
    unused_keys = []
    try:
        with ExitStack() as open_until_read:
            for default_split, path in files.items():
                arrays = _npz(path) if kind == "NPZ" else _hdf5(path, open_until_read)
                for split, keys in _keys_by_split(path, arrays, default_split).items():
                    if split in pairs:
                        raise StudyError(f"{where}: two files hold the {split} split")
                    pairs[split] = arrays.pop(keys["images"]), arrays.pop(keys["labels"])
                for key in arrays.keys() & _KEYS_OF_CLASS_NAMES:
                    if len(arrays[key].shape) == 1 and arrays[key].dtype.kind in _TEXT_KINDS:
                        class_names = texts(arrays.pop(key)[:])
                unused_keys += sorted(arrays)
            listing = from_arrays(f"{kind} arrays", where, pairs, class_names)
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, OSError) as error:
        raise StudyError(f"{where} cannot be read as {kind}: {error}") from error
    for key in unused_keys:
        listing.skip(key, "an array whose name is not that of images or labels")
    return listing


def _keys_by_split(path: Path, arrays: Mapping[str, Any], default_split: str) -> dict[str, dict[str, str]]:
    """For each split, the keys of its "images" and its "labels", such as x_train, trainX, ytest or train/labels."""
    by_split: dict[str, dict[str, str]] = {}
    for key in arrays:
        spaced_key = re.sub(r"(training|train|testing|test|validation|valid|val)", r" \1 ", key.lower())
        words = set(re.split(r"[\W_]+", spaced_key))
        roles = [role for role, words_of_role in _WORDS_BY_ROLE.items() if words & words_of_role]
        if not roles or key in _KEYS_OF_CLASS_NAMES:
            continue
        role = roles[-1]  # An array such as image_labels holds the labels.
        keys = by_split.setdefault(split_named(spaced_key) or default_split, {})
        if role in keys:
            raise StudyError(f"{path}: both {keys[role]} and {key} look like the {role}; keep one")
        keys[role] = key
    if not by_split or any(len(keys) < 2 for keys in by_split.values()):
        raise StudyError(
            f"{path} needs an array of images and one of labels for each split, named as in images and labels, or "
            f"x_train, y_train, x_test and y_test; it has {', '.join(list(arrays)[:12]) or 'none'}"
        )
    return by_split


def _npz(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        for name in names:
            check_member(path, name)
        return {name.removesuffix(".npy"): _npy(archive.open(name)) for name in names if name.endswith(".npy")}


def _npy(stream: IO[bytes]) -> ArrayOnDisk:
    file = unpacked(stream)
    if np.lib.format.read_magic(file) == (1, 0):
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code; save arrays of numbers or of text")
    return ArrayOnDisk(file, file.tell(), shape, dtype, "F" if is_fortran else "C")


def _hdf5(path: Path, open_until_read: ExitStack) -> dict[str, Any]:
    """Data in other files is refused: a change there would go unnoticed, and a missing file reads as zeros."""
    import h5py

    file = open_until_read.enter_context(h5py.File(path, "r", locking=False))
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    arrays = {}
    for key, link in links.items():
        target = None if isinstance(link, h5py.ExternalLink) else file.get(key)
        is_array = isinstance(target, h5py.Dataset)
        if target is None or (is_array and (target.is_virtual or target.external)):
            raise StudyError(f"{path}: {key} points to data outside the file; copy the data into it")
        if is_array:
            arrays[key] = target
    return arrays
