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
from scalestudy.tasks.images.sources.arrays import OnDisk, from_arrays, texts, unpacked
from scalestudy.tasks.images.sources.listing import Listing, split_named
from scalestudy.tasks.images.sources.members import check_member

_ROLES = {"images": "x images image imgs img data features pixels", "labels": "y labels label targets target"}
_CLASS_NAMES = ("classes", "class_names", "label_names", "list_classes")


def open_files(files: Mapping[str, Path]) -> Listing:
    """Each file with the split of those arrays whose names give none."""
    first = next(iter(files.values()))
    kind = "NPZ" if first.suffix.lower() == ".npz" else "HDF5"
    pairs: dict[str, tuple[Any, Any]] = {}
    names, unused, where = None, [], first if len(files) == 1 else first.parent
    try:
        with ExitStack() as opened:
            for default, path in files.items():
                arrays = _npz(path) if kind == "NPZ" else _hdf5(path, opened)
                for split, keys in _paired(path, arrays, default).items():
                    if split in pairs:
                        raise StudyError(f"{where}: two files hold the {split} split")
                    pairs[split] = arrays.pop(keys["images"]), arrays.pop(keys["labels"])
                for key in arrays.keys() & _CLASS_NAMES:
                    if len(arrays[key].shape) == 1 and arrays[key].dtype.kind in "OSU":
                        names = texts(arrays.pop(key)[:])
                unused += sorted(arrays)
            listing = from_arrays(f"{kind} arrays", where, pairs, names)
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, OSError) as error:
        raise StudyError(f"{where} cannot be read as {kind}: {error}") from error
    for key in unused:
        listing.skip(key, "an array whose name is not that of images or labels")
    return listing


def _paired(path: Path, arrays: Mapping[str, Any], default: str) -> dict[str, dict[str, str]]:
    """By names such as x_train, trainX, ytest, train/labels or images."""
    found: dict[str, dict[str, str]] = {}
    for key in arrays:
        spaced = re.sub(r"(training|train|testing|test|validation|valid|val)", r" \1 ", key.lower())
        words = set(re.split(r"[\W_]+", spaced))
        roles = [role for role, known in _ROLES.items() if words & set(known.split())]
        if roles and key not in _CLASS_NAMES:
            own = found.setdefault(split_named(spaced) or default, {})
            if own.setdefault(roles[-1], key) != key:
                raise StudyError(f"{path}: both {own[roles[-1]]} and {key} look like the {roles[-1]}; keep one")
    if not found or any(len(own) < 2 for own in found.values()):
        raise StudyError(
            f"{path} needs an array of images and one of labels for each split, named as in images and labels, or "
            f"x_train, y_train, x_test and y_test; it has {', '.join(list(arrays)[:12]) or 'none'}"
        )
    return found


def _npz(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            check_member(path, name)
        return {name[:-4]: _npy(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")}


def _npy(stream: IO[bytes]) -> OnDisk:
    file = unpacked(stream)
    first = np.lib.format.read_magic(file) == (1, 0)
    shape, fortran, dtype = (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(
        file
    )
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code; save arrays of numbers or of text")
    return OnDisk(file, file.tell(), shape, dtype, "F" if fortran else "C")


def _hdf5(path: Path, opened: ExitStack) -> dict[str, Any]:
    """Data in other files is refused: a change there would go unnoticed, and a missing file reads as zeros."""
    import h5py

    file, links = opened.enter_context(h5py.File(path, "r", locking=False)), dict[str, Any]()
    file.visititems_links(links.__setitem__)
    arrays = {}
    for key, link in links.items():
        one = None if isinstance(link, h5py.ExternalLink) else file.get(key)
        if one is None or (isinstance(one, h5py.Dataset) and (one.is_virtual or one.external)):
            raise StudyError(f"{path}: {key} points to data outside the file; copy the data into it")
        if isinstance(one, h5py.Dataset):
            arrays[key] = one
    return arrays
