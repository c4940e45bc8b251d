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

_FILE = re.compile(r"(data_batch_\d+|test_batch|train|test)(\.bin)?|(batches\.)?meta(\.txt)?|fine_label_names\.txt")
_PIXELS = 3 * 32 * 32


def cifar_files(paths: Iterable[Path]) -> list[Path]:
    found = [path for path in paths if _FILE.fullmatch(path.name) and path.is_file()]
    return found if any(path.name.startswith(("data_batch", "train")) for path in found) else []


class _Type:
    """Stands in for numpy's dtype."""

    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r"[iu][1248]", code):
            raise pickle.UnpicklingError(f"it holds values of the type {code}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _array(raw: Any, kind: _Type, shape: Any = (), order: Any = "C") -> NDArray[Any]:
    return np.frombuffer(raw.encode("latin-1") if isinstance(raw, str) else raw, kind.dtype).reshape(shape, order=order)


class _Array:
    """Stands in for numpy's array."""

    def __init__(self, *_: Any) -> None:
        self.values: NDArray[Any] = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, fortran, raw = state
        self.values = _array(raw, kind, shape, "F" if fortran else "C")


class _Unpickler(pickle.Unpickler):
    """Imports nothing. What a pickle of arrays names is answered by the stand-ins above, and all else is refused."""

    def find_class(self, module: str, name: str) -> Any:
        known = {"_reconstruct": _Array, "ndarray": _Array, "dtype": _Type, "_frombuffer": _array}
        if module.partition(".")[0] == "numpy" and name in known:
            return known[name]
        if module.partition(".")[0] == "numpy" and name == "scalar":
            return lambda kind, raw: _array(raw, kind).item()
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: str(text).encode("latin-1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and no code is run from a pickle")


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _unpickled(content: bytes) -> dict[str, Any]:
    found = _Unpickler(io.BytesIO(content), encoding="latin-1").load()
    return {_text(key): value.values if isinstance(value, _Array) else value for key, value in found.items()}


def _batch(name: str, content: bytes) -> tuple[NDArray[Any], NDArray[Any]]:
    if name.endswith(".bin"):  # CIFAR-100 has a coarse label before the fine one.
        rows = np.frombuffer(content, np.uint8).reshape(-1, _PIXELS + (1 if "batch" in name else 2))
        return rows[:, -_PIXELS:].reshape(-1, 3, 32, 32), rows[:, -_PIXELS - 1]
    found = _unpickled(content)
    pixels, labels = (
        found["data"].reshape(-1, 3, 32, 32),
        np.array(found["labels" if "labels" in found else "fine_labels"]),
    )
    if len(pixels) != len(labels):
        raise ValueError(f"it has {len(labels)} labels for {len(pixels)} images")
    return pixels, labels


def _class_names(name: str, content: bytes) -> list[str]:
    if name.endswith(".txt"):
        return content.decode().split()
    found = _unpickled(content)
    return [_text(one) for one in found["label_names" if "label_names" in found else "fine_label_names"]]


def open_cifar(source: Path, files: Sequence[Path] = ()) -> Listing:
    """From the unpacked `files` if there are any, else from the archive."""
    contents = {path.name: path.read_bytes() for path in files} or {
        name: content_of(source, file)
        for member, file in members(source)
        if _FILE.fullmatch(name := Path(member.name).name)
    }
    contents = {
        name: content for name, content in contents.items() if name.removesuffix(".bin") not in contents.keys() - {name}
    }
    names = None
    batches: dict[str, list[tuple[NDArray[Any], NDArray[Any]]]] = {}
    numbers = sorted(int(match[1]) for name in contents if (match := re.match(r"data_batch_(\d+)", name)))
    if missing := set(range(1, max(numbers, default=0))) - set(numbers):
        raise StudyError(f"{source} lacks data_batch_{min(missing)}")
    for name in sorted(contents):
        try:
            if "meta" in name or "names" in name:
                names = _class_names(name, contents.pop(name))
            else:
                batches.setdefault("test" if "test" in name else "train", []).append(_batch(name, contents.pop(name)))
        except Exception as error:  # A damaged pickle can raise almost anything.
            raise StudyError(f"{source}: {name} is not a file of CIFAR ({error})") from error
    if not batches:
        raise StudyError(f"{source} is an archive of neither CIFAR nor ImageNet; unpack it, and give its folder")
    arrays: Any = {split: tuple(map(np.concatenate, zip(*found, strict=True))) for split, found in batches.items()}
    listing = from_arrays("CIFAR", source, arrays, names)
    listing.warnings += [f"it has {len(numbers)} of CIFAR-10's five training batches"] * (0 < len(numbers) < 5)
    return listing
