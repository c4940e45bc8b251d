"""A study's packed dataset on disk."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scalestudy.core.errors import StudyError
from scalestudy.core.files import read_json
from scalestudy.tasks.images.recordio import image_in
from scalestudy.tasks.interfaces import PACKED_DESCRIPTION

DESCRIPTION = PACKED_DESCRIPTION


def file_stamp(folder: Path, name: str) -> list[int]:
    """The file's size. A .rec that is used in place has an absolute name; it may be edited, so its time counts too."""
    path = folder / name
    if not path.is_file():
        return []
    status = path.stat()
    if Path(name).is_absolute():
        return [status.st_size, status.st_mtime_ns]
    return [status.st_size]


def is_packed(folder: Path) -> bool:
    if not (folder / DESCRIPTION).is_file():
        return False
    stamps = read_json(folder / DESCRIPTION).get("stamps", {})
    return bool(stamps) and all(file_stamp(folder, name) == stamp for name, stamp in stamps.items())


class Records:
    """The images of a .rec, in any order and from any thread."""

    def __init__(self, path: Path, index: NDArray[np.int64], channels: int, in_place: bool) -> None:
        self.labels: NDArray[np.int64] = np.array(index[:, 2])
        self.channels = channels
        self._index = index
        self._file = path.open("rb")
        self._is_prepared = not in_place

    def __del__(self) -> None:
        if hasattr(self, "_file"):  # It is missing if the file could not be opened.
            self._file.close()

    def image(self, place: int) -> NDArray[np.uint8]:
        """The pixels of the image at that place, by row, column and channel."""
        from scalestudy.tasks.images.codec import decode  # A site's own Python needs its libraries only for photos.

        offset, length, _ = self._index[place].tolist()
        try:
            return decode(image_in(os.pread(self._file.fileno(), length, offset)), self.channels, self._is_prepared)
        except StudyError as error:
            raise StudyError(
                f"{self._file.name} is damaged at offset {offset} ({error}); delete results/data to pack it again"
            ) from error


class PackedSplit:
    """One split. Small images of one size were decoded when they were packed, and are mapped into memory."""

    def __init__(self, folder: Path, name: str, digest: str, copies: dict[str, Path] | None = None) -> None:
        """`copies` has files that are nearer to hand, by the names of the originals."""
        description = read_json(folder / DESCRIPTION)
        if description.get("digest") != digest:
            raise StudyError(f"{folder} holds the dataset {description.get('digest')}, but the cell needs {digest}")
        paths = {}
        for kind, file in description["files"][name].items():
            if file_stamp(folder, file) != description["stamps"][file]:
                raise StudyError(f"{folder / file} is missing, or has changed since it was packed; run the study again")
            paths[kind] = (copies or {}).get(file, folder / file)
        self.mean: float = description["mean"]
        self.std: float = description["std"]
        in_place = Path(description["files"][name]["records"]).is_absolute()
        self.records = Records(paths["records"], np.load(paths["index"]), description["channels"], in_place)
        self.labels = self.records.labels
        # The decoded images, by image, channel, row and column.
        self.pixels = np.asarray(np.load(paths["pixels"], mmap_mode="r")) if "pixels" in paths else None

    def __len__(self) -> int:
        return len(self.labels)
