"""ImageNet's original archives: a tar of one tar for each class, a flat tar for validation, and the labels of that."""

import csv
import io
import os
import re
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.formats import has_image_suffix
from scalestudy.tasks.images.sources.listing import Files, Labels, Listing, Part, by_name
from scalestudy.tasks.images.sources.members import content_of, members

KIND = "ImageNet's archives"
_FILES = {
    "train": r".*img_train\.tar",
    "val": r".*img_val\.tar",
    "devkit": r".*devkit_t12(\.tar\.gz|\.tgz|\.tar)",
    "solution": r"LOC_val_solution\.csv",
    "synsets": r".*validation_synset_labels\.txt",
}


def imagenet_files(paths: Sequence[Path]) -> dict[str, Path]:
    found = {key: path for path in paths for key, pattern in _FILES.items() if re.fullmatch(pattern, path.name)}
    return found if found.keys() & {"train", "val"} else {}


class _Members(Files):
    """Images, by their places in one archive."""

    def __init__(self, archive: Path) -> None:
        super().__init__()
        self._archive = archive
        self._file = archive.open("rb")
        self.spans = array("q")

    def _read(self, index: int) -> bytes:
        return os.pread(self._file.fileno(), self.spans[2 * index + 1], self.spans[2 * index])

    def part(self, labels_by_code: Labels) -> Part:
        return Part(
            labels_by_code[np.array(self.codes)], self._read, lambda index: f"{self._archive}: {self.name(index)}"
        )


def open_imagenet(files: dict[str, Path]) -> Listing:
    listing, found = Listing(KIND), {split: _Members(files[split]) for split in ("train", "val") if split in files}
    labels = _validation_labels(files) if "val" in files else []  # First, as the training archive takes minutes.
    codes: dict[str, int] = {}
    for split, images in found.items():
        for name, synset, offset, size in _train(files[split]) if split == "train" else _val(files[split], labels):
            if split == "val" and "train" in found and synset and synset not in codes:
                raise StudyError(f'the validation label "{synset}" of {name} is no class of {files["train"]}')
            if has_image_suffix(name):
                images.add(name, codes.setdefault(synset, len(codes)))
                images.spans.extend((offset, size))
            else:
                listing.skip(name, "not an image")
    listing.classes, by_code = by_name(list(codes))
    listing.parts = {split: images.part(by_code) for split, images in found.items() if images.codes}
    return listing


def _check_plain(archive: Path) -> None:
    with archive.open("rb") as file:
        if file.read(2) == b"\x1f\x8b":
            raise StudyError(f"{archive} is compressed, so it cannot be read in place; gunzip it")


def _train(archive: Path) -> Iterator[tuple[str, str, int, int]]:
    _check_plain(archive)
    for outer, file in members(archive):
        if outer.name.endswith(".tar"):
            for member, _ in members(archive / outer.name, file):
                yield member.name, Path(outer.name).stem, outer.offset_data + member.offset_data, member.size
        elif has_image_suffix(outer.name):
            raise StudyError(f"{archive} has the image {outer.name} where a class's tar belongs")


def _val(archive: Path, labels: Sequence[str]) -> Iterator[tuple[str, str, int, int]]:
    """The labels go by the number in an image's name. The archive's own order is another."""
    _check_plain(archive)
    for member, _ in members(archive):
        number = int(match[1]) if (match := re.search(r"_(\d+)\.\w+$", member.name)) else 0
        if has_image_suffix(member.name) and not (0 < number <= len(labels) and labels[number - 1]):
            raise StudyError(f"{archive}: {member.name} is not among the {len(labels):,} validation labels")
        yield member.name, labels[number - 1] if 0 < number <= len(labels) else "", member.offset_data, member.size


def _validation_labels(files: dict[str, Path]) -> list[str]:
    key = next((key for key in ("devkit", "solution", "synsets") if key in files), None)
    if key is None:
        raise StudyError(
            f"{files['val']} has no labels of its own; put ILSVRC2012_devkit_t12.tar.gz beside it. The devkit's "
            "ground truth alone will not do, as its numbers are not in the order of the class names"
        )
    try:
        if key == "synsets":
            return files[key].read_text(encoding="utf-8-sig").strip().splitlines()
        return _from_solution(files[key]) if key == "solution" else _from_devkit(files[key])
    except (KeyError, IndexError, ValueError) as error:
        raise StudyError(f"{files[key]} does not hold ImageNet's validation labels ({error!r})") from error


def _from_solution(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        found = {int(row["ImageId"][-8:]): row["PredictionString"].split()[0] for row in csv.DictReader(file)}
    return [found.get(number, "") for number in range(1, max(found) + 1)]


def _from_devkit(path: Path) -> list[str]:
    from scipy.io import loadmat

    wanted = ("meta.mat", "ILSVRC2012_validation_ground_truth.txt")
    found = {
        name: content_of(path, file) for member, file in members(path) if (name := Path(member.name).name) in wanted
    }
    synsets = np.atleast_1d(loadmat(io.BytesIO(found[wanted[0]]), squeeze_me=True)["synsets"])
    names = {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
    return [names[int(number)] for number in found[wanted[1]].split()]
