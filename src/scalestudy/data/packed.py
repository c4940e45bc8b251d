"""A packed dataset on disk."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from scalestudy.data.recordio import read_records, unpack_image
from scalestudy.errors import StudyError
from scalestudy.files import read_json

DESCRIPTION = "dataset.json"
SPLITS = ("train", "val", "test")
FILES = (*(f"{split}.{kind}" for split in SPLITS for kind in ("rec", "idx")), "classes.txt", DESCRIPTION)


def is_packed(folder: Path) -> bool:
    return all((folder / name).is_file() for name in FILES)


class Split:
    """One split, decoded once into memory."""

    def __init__(self, folder: Path, name: str, digest: str) -> None:
        description = read_json(folder / DESCRIPTION)
        if description["digest"] != digest:
            raise StudyError(f"{folder} holds the dataset {description['digest']}, but the cell needs {digest}")
        self.mean: float = description["mean"]
        self.std: float = description["std"]
        path = folder / f"{name}.rec"
        mend = f"delete {folder} and it is packed again"
        try:
            records = [unpack_image(payload) for payload in read_records(path)]
            pixels = [np.asarray(Image.open(io.BytesIO(image))) for _, image in records]
        except (StudyError, OSError) as error:
            raise StudyError(f"{path} is damaged ({error}); {mend}") from error
        self.labels: NDArray[np.int64] = np.array([label for label, _ in records], dtype=np.int64)
        expected = description["images_per_class"][name]
        if np.bincount(self.labels, minlength=len(expected)).tolist() != expected:
            raise StudyError(f"{path} has {len(records)} records, not the {sum(expected)} that were packed; {mend}")
        self.pixels: NDArray[np.uint8] = np.stack(pixels)[:, np.newaxis]  # Image, channel, row, column.

    def __len__(self) -> int:
        return len(self.labels)
