"""CIFAR-10 and CIFAR-100, in the Python or the binary version, as an archive or unpacked."""

import io
import pickle
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.sources.arrays import from_arrays
from scalestudy.tasks.images.sources.listing import Listing
from scalestudy.tasks.images.sources.members import content_of, members

_FILE_NAME = re.compile(
    r"(data_batch_\d+|test_batch|train|test)(\.bin)?|(batches\.)?meta(\.txt)?|fine_label_names\.txt"
)
_IMAGE_BYTES = 3 * 32 * 32


def cifar_files(paths: Iterable[Path]) -> list[Path]:
    """Those of the paths that are CIFAR's files, if training images are among them."""
    files = [path for path in paths if _FILE_NAME.fullmatch(path.name) and path.is_file()]
    return files if any(path.name.startswith(("data_batch", "train")) for path in files) else []


class _PickledDtype:
    """Stands in for numpy's dtype."""

    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r"[iu][1248]", code):
            raise pickle.UnpicklingError(f"it holds values of the type {code}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _array(raw: Any, kind: _PickledDtype, shape: Any = (), order: Any = "C") -> NDArray[Any]:
    if isinstance(raw, str):  # Python 2 pickled bytes as text.
        raw = raw.encode("latin-1")
    return np.frombuffer(raw, kind.dtype).reshape(shape, order=order)


class _PickledArray:
    """Stands in for numpy's array."""

    def __init__(self, *_: Any) -> None:
        self.values: NDArray[Any] = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, is_fortran, raw = state
        self.values = _array(raw, kind, shape, "F" if is_fortran else "C")


class _Unpickler(pickle.Unpickler):
    """An unpickler that imports nothing. It gives the stand-ins above for numpy's names, and refuses all others."""

    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            "_reconstruct": _PickledArray,
            "ndarray": _PickledArray,
            "dtype": _PickledDtype,
            "_frombuffer": _array,
        }
        if module.partition(".")[0] == "numpy" and name in stand_ins:
            return stand_ins[name]
        if module.partition(".")[0] == "numpy" and name == "scalar":
            return lambda kind, raw: _array(raw, kind).item()
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: str(text).encode("latin-1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and no code is run from a pickle")


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _unpickled(content: bytes) -> dict[str, Any]:
    fields = _Unpickler(io.BytesIO(content), encoding="latin-1").load()
    return {_text(key): value.values if isinstance(value, _PickledArray) else value for key, value in fields.items()}


def _batch(name: str, content: bytes) -> tuple[NDArray[Any], NDArray[Any]]:
    """The images and labels of one file."""
    if name.endswith(".bin"):
        label_bytes = 1 if "batch" in name else 2  # CIFAR-100 has a coarse label before the fine one.
        rows = np.frombuffer(content, np.uint8).reshape(-1, label_bytes + _IMAGE_BYTES)
        return rows[:, label_bytes:].reshape(-1, 3, 32, 32), rows[:, label_bytes - 1]
    fields = _unpickled(content)
    pixels = fields["data"].reshape(-1, 3, 32, 32)
    labels = np.array(fields["labels" if "labels" in fields else "fine_labels"])
    if len(pixels) != len(labels):
        raise ValueError(f"it has {len(labels)} labels for {len(pixels)} images")
    return pixels, labels


def _class_names(name: str, content: bytes) -> list[str]:
    if name.endswith(".txt"):
        return content.decode().split()
    fields = _unpickled(content)
    return [_text(value) for value in fields["label_names" if "label_names" in fields else "fine_label_names"]]


def _contents(source: Path, files: Sequence[Path]) -> dict[str, bytes]:
    """Each file's content by its name. Of a file that is there in both versions, the Python one is taken."""
    contents = {path.name: path.read_bytes() for path in files}
    if not files:
        for member, file in members(source):
            name = Path(member.name).name
            if _FILE_NAME.fullmatch(name):
                contents[name] = content_of(source, file)
    for name in list(contents):
        if name.endswith(".bin") and name.removesuffix(".bin") in contents:
            del contents[name]
    return contents


def open_cifar(source: Path, files: Sequence[Path] = ()) -> Listing:
    """Read the unpacked `files` if there are any, and else the archive at `source`."""
    contents = _contents(source, files)
    batch_numbers = [int(match[1]) for name in contents if (match := re.match(r"data_batch_(\d+)", name))]
    for number in range(1, max(batch_numbers, default=0)):
        if number not in batch_numbers:
            raise StudyError(f"{source} lacks data_batch_{number}")

    class_names = None
    batches: dict[str, list[tuple[NDArray[Any], NDArray[Any]]]] = {}
    for name in sorted(contents):
        content = contents.pop(name)  # Its memory is given back as soon as its arrays are made.
        try:
            if "meta" in name or "names" in name:
                class_names = _class_names(name, content)
            else:
                split = "test" if "test" in name else "train"
                batches.setdefault(split, []).append(_batch(name, content))
        except Exception as error:  # A damaged pickle can raise almost anything.
            raise StudyError(f"{source}: {name} is not a file of CIFAR ({error})") from error
    if not batches:
        raise StudyError(f"{source} is an archive of neither CIFAR nor ImageNet; unpack it, and give its folder")

    arrays = {}
    for split, batches_of_split in batches.items():
        images, labels = zip(*batches_of_split, strict=True)
        arrays[split] = np.concatenate(images), np.concatenate(labels)
    listing = from_arrays("CIFAR", source, arrays, class_names)
    if 0 < len(batch_numbers) < 5:
        listing.warnings.append(f"it has {len(batch_numbers)} of CIFAR-10's five training batches")
    return listing
