"""ImageNet's original archives: a tar of one tar for each class, a flat tar for validation, and the labels of that."""

import csv
import io
import os
import re
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.formats import has_image_suffix
from scalestudy.tasks.images.sources.listing import ImageFiles, Listing, classes_by_name
from scalestudy.tasks.images.sources.members import GZIP_START, content_of, members

KIND = "ImageNet's archives"
_NAME_BY_ROLE = {
    "train": r".*img_train\.tar",
    "val": r".*img_val\.tar",
    "devkit": r".*devkit_t12(\.tar\.gz|\.tgz|\.tar)",
    "solution": r"LOC_val_solution\.csv",
    "synsets": r".*validation_synset_labels\.txt",
}


def imagenet_files(paths: Sequence[Path]) -> dict[str, Path]:
    """Those of the paths that are ImageNet's files, by their role, if an archive of images is among them."""
    files = {role: path for path in paths for role, name in _NAME_BY_ROLE.items() if re.fullmatch(name, path.name)}
    return files if "train" in files or "val" in files else {}


class _Member(NamedTuple):
    name: str
    synset: str  # WordNet's id of its class, such as n01440764.
    offset: int
    size: int


class _ArchivedImages(ImageFiles):
    """Images that are read from their places in one archive."""

    def __init__(self, archive: Path) -> None:
        super().__init__()
        self._archive = archive
        self._file = archive.open("rb")
        self._offsets, self._sizes = array("q"), array("q")

    def add_member(self, member: _Member, code: int) -> None:
        self.add(member.name, code)
        self._offsets.append(member.offset)
        self._sizes.append(member.size)

    def describe(self, index: int) -> str:
        return f"{self._archive}: {self.name(index)}"

    def read(self, index: int) -> bytes:
        return os.pread(self._file.fileno(), self._sizes[index], self._offsets[index])


def open_imagenet(files: dict[str, Path]) -> Listing:
    listing = Listing(KIND)
    images_by_split = {split: _ArchivedImages(files[split]) for split in ("train", "val") if split in files}
    # A fault in these labels should show before the training archive is read, which takes minutes.
    validation_synsets = _validation_synsets(files) if "val" in files else []
    codes: dict[str, int] = {}
    for split, images in images_by_split.items():
        archive = files[split]
        _check_not_compressed(archive)
        listed = _training_members(archive) if split == "train" else _validation_members(archive, validation_synsets)
        for member in listed:
            if split == "val" and "train" in files and member.synset and member.synset not in codes:
                raise StudyError(
                    f'the validation label "{member.synset}" of {member.name} is no class of {files["train"]}'
                )
            if has_image_suffix(member.name):
                images.add_member(member, codes.setdefault(member.synset, len(codes)))
            else:
                listing.skip(member.name, "not an image")
    listing.classes, labels_by_code = classes_by_name(list(codes))
    listing.parts = {split: images.part(labels_by_code) for split, images in images_by_split.items() if images.codes}
    return listing


def _check_not_compressed(archive: Path) -> None:
    with archive.open("rb") as file:
        if file.read(len(GZIP_START)) == GZIP_START:
            raise StudyError(f"{archive} is compressed, so it cannot be read in place; gunzip it")


def _training_members(archive: Path) -> Iterator[_Member]:
    for class_tar, file in members(archive):
        if class_tar.name.endswith(".tar"):
            synset = Path(class_tar.name).stem
            for member, _ in members(archive / class_tar.name, file):
                yield _Member(member.name, synset, class_tar.offset_data + member.offset_data, member.size)
        elif has_image_suffix(class_tar.name):
            raise StudyError(f"{archive} has the image {class_tar.name} where a class's tar belongs")


def _validation_members(archive: Path, synsets: Sequence[str]) -> Iterator[_Member]:
    """The number in an image's name, from 1, is its place in `synsets`. The archive's own order is another."""
    for member, _ in members(archive):
        match = re.search(r"_(\d+)\.\w+$", member.name)
        number = int(match[1]) if match else 0
        synset = synsets[number - 1] if 0 < number <= len(synsets) else ""
        if has_image_suffix(member.name) and not synset:
            raise StudyError(f"{archive}: {member.name} is not among the {len(synsets):,} validation labels")
        yield _Member(member.name, synset, member.offset_data, member.size)


def _validation_synsets(files: dict[str, Path]) -> list[str]:
    for role, read in (("devkit", _from_devkit), ("solution", _from_solution), ("synsets", _from_list)):
        if role in files:
            try:
                return read(files[role])
            except (KeyError, IndexError, ValueError) as error:
                raise StudyError(f"{files[role]} does not hold ImageNet's validation labels ({error!r})") from error
    raise StudyError(
        f"{files['val']} has no labels of its own; put ILSVRC2012_devkit_t12.tar.gz beside it. The devkit's "
        "ground truth alone will not do, as its numbers are not in the order of the class names"
    )


def _from_list(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8-sig").strip().splitlines()


def _from_solution(path: Path) -> list[str]:
    """Each row of Kaggle's table has an id that ends in eight digits, and boxes that each start with the synset."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        by_number = {int(row["ImageId"][-8:]): row["PredictionString"].split()[0] for row in csv.DictReader(file)}
    return [by_number.get(number, "") for number in range(1, max(by_number) + 1)]


def _from_devkit(path: Path) -> list[str]:
    from scipy.io import loadmat

    meta_name, truth_name = "meta.mat", "ILSVRC2012_validation_ground_truth.txt"
    contents = {}
    for member, file in members(path):
        name = Path(member.name).name
        if name in (meta_name, truth_name):
            contents[name] = content_of(path, file)
    classes = np.atleast_1d(loadmat(io.BytesIO(contents[meta_name]), squeeze_me=True)["synsets"])
    synset_by_id = {int(entry["ILSVRC2012_ID"]): str(entry["WNID"]) for entry in classes}
    return [synset_by_id[int(class_id)] for class_id in contents[truth_name].split()]
