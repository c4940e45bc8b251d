"""Finds the files in a source's folder that label its images or split them, and picks those to read."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from scalestudy.core.decoding import open_table
from scalestudy.core.errors import StudyError
from scalestudy.core.grouping import grouped
from scalestudy.tasks.images.choices import Choices, setting
from scalestudy.tasks.images.formats import has_image_suffix
from scalestudy.tasks.images.sources.index import ImageIndex
from scalestudy.tasks.images.sources.layout import Layout
from scalestudy.tasks.images.sources.listing import SPLITS, split_named
from scalestudy.tasks.images.sources.manifest_columns import NamesNoImages
from scalestudy.tasks.images.sources.manifests import Manifest
from scalestudy.tasks.images.sources.names import split_of_file, without_numbers
from scalestudy.tasks.images.sources.rows import MANIFEST_SUFFIXES, TABLE_SUFFIXES
from scalestudy.tasks.images.sources.walking import walk

CLASS_LIST = re.compile(r".*(classes|class_?names|label_?names|label_?map|categories|synset|wnids|words).*", re.I)
# Kaggle's sample submission looks like a manifest, and gives every image the same label.
_NO_LABEL_FILE = re.compile(r".*(submission|readme|licen[cs]e|boxes|bbox|landmark|keypoint|checksum|sums$).*", re.I)
_NAMED_FOR_LABELS = re.compile(r".*(label|anno|truth|target|metadata|solution).*", re.I)
_UNREAD_SUFFIXES = (".mat", ".npy", ".pkl", ".pickle", ".xls", ".ods", ".xml", ".yaml")
_REWRITE = "write its labels to a labels.csv with the columns path and label"
_MOST_OF_A_KIND = 64  # A folder with more files of one suffix has one for each image.


def is_table(path: Path) -> bool:
    """Whether the file's name alone says that it is a manifest."""
    return path.suffix.lower() in TABLE_SUFFIXES and "submission" not in path.stem.lower() and path.is_file()


def is_named_for_labels(path: Path) -> bool:
    return bool(_NAMED_FOR_LABELS.fullmatch(path.stem))


def has_a_label_for_each(path: Path, index: ImageIndex) -> bool:
    """Whether the file may list the labels in some order of the images. What MATLAB or Excel saved always may."""
    suffix = path.suffix.lower()
    if suffix in (".mat", ".xls", ".ods"):
        return True
    try:
        if suffix == ".npy":
            return len(np.load(path, mmap_mode="r")) == len(index)
        labels = re.findall(r"[^\s,;\[\]]+", open_table(path).read())
    except (StudyError, OSError, ValueError, TypeError, EOFError):
        return False
    return len(set(labels)) < len(labels) and len(labels) - len(index) in (0, 1)  # It may have a header.


def mentions_images(path: Path) -> bool:
    """Whether the start of a file may have the name of an image, whatever its format and encoding."""
    if not os.access(path, os.R_OK):
        return True
    with path.open("rb") as file:
        start = file.read(1 << 16).replace(b"\0", b"")
    return any(has_image_suffix(suffix.decode()) for suffix in re.findall(rb"\.[A-Za-z]{3,4}", start))


@dataclass
class LabelFiles:
    index: ImageIndex
    manifests: list[Manifest] = field(default_factory=list)
    unread: dict[Path, str] = field(default_factory=dict)  # Files that may hold labels, with why they cannot be read.
    class_lists: list[Path] = field(default_factory=list)


def find_label_files(given: Path, layout: Layout | None, choices: Choices) -> LabelFiles:
    index = ImageIndex(choices.root or given)
    label_files = LabelFiles(index)
    for path in _candidates(given, layout):
        if path.suffix.lower() in _UNREAD_SUFFIXES:
            if is_named_for_labels(path) and not re.search(r"_0\d{3,}$", path.stem):  # That would be one image's.
                label_files.unread[path] = f"{path} is of a kind that is not read; {_REWRITE}"
            continue
        is_class_list = bool(CLASS_LIST.fullmatch(path.stem))
        if is_class_list and path.suffix == ".txt":
            label_files.class_lists.append(path)
        try:
            manifest = _manifest(path, given, layout, index, choices)
            if _lists_images(manifest, is_class_list):
                label_files.manifests.append(manifest)
        except NamesNoImages:
            if is_named_for_labels(path) and (mentions_images(path) or has_a_label_for_each(path, index)):
                label_files.unread[path] = f"{path} does not say which image each label is of; {_REWRITE}"
        except (StudyError, OSError) as error:
            if is_table(path) or split_of_file(path.stem) or is_named_for_labels(path):
                label_files.unread[path] = str(error)
    return label_files


def _candidates(given: Path, layout: Layout | None) -> Iterator[Path]:
    """The files beside the images' folders, in them, and in folders such as meta/ or annotations/."""
    depth = max(len(folder.relative_to(given).parts) for folder in layout.folders.values()) if layout else 0
    for folder, names in walk(given, depth=max(2, depth + 1)):
        suffixes = {name: name[name.rfind(".") :].lower() for name in names if not has_image_suffix(name)}
        counts = Counter(suffixes.values())
        image_stems = {name.rpartition(".")[0] for name in names if name not in suffixes} if suffixes else set()
        for name, suffix in suffixes.items():
            path = folder / name
            is_of_one_image = counts[suffix] > _MOST_OF_A_KIND or path.stem in image_stems
            may_be_read = suffix in (*MANIFEST_SUFFIXES, *_UNREAD_SUFFIXES) and not is_of_one_image
            if may_be_read and not _NO_LABEL_FILE.fullmatch(path.stem) and path.is_file():
                yield path


def _manifest(path: Path, given: Path, layout: Layout | None, index: ImageIndex, choices: Choices) -> Manifest:
    split = split_of_file(path.stem)
    roots = [choices.root] if choices.root else []
    if layout and layout.has_splits:
        inside = [name for name, folder in layout.outer_folders.items() if path.is_relative_to(folder)]
        split = inside[0] if inside else split
        if split in layout.flat_splits and (inside or "train" not in layout.flat_splits):
            roots += [layout.folders[split], layout.folders[split] / "images"]
    elif not split and not (layout and path.parent.name in layout.training_classes):
        split = next(filter(None, map(split_named, path.parent.relative_to(given).parts)), None)
    try:
        return Manifest.read(path, split, roots, index, choices)
    except StudyError:
        if not choices.named_columns:
            raise
        manifest = Manifest.read(path, split, roots, index, Choices())  # It raises if the file is no manifest at all.
        if split == "test":
            return manifest.labelled_by(None)
        raise


def _lists_images(manifest: Manifest, is_class_list: bool) -> bool:
    """Whether it says more than which images there are. Notes, checksums and addresses may name images too."""
    columns = manifest.columns
    if not (columns.may_have_labels or manifest.split or columns.split is not None):
        return False
    if is_table(manifest.path) and columns.is_label_named and not is_class_list:
        return True
    paths = [row.path for row in manifest.first_rows]
    if is_class_list and not any(map(has_image_suffix, paths)):
        return False
    if not columns.is_label_named and manifest.finder.exists(manifest.path.stem):  # It is about one image.
        return False
    has_labels = columns.has_labels and (columns.is_label_named or is_table(manifest.path) or _are_words(manifest))
    are_images = [
        (has_labels and has_image_suffix(path) and "://" not in path) or manifest.finder.exists(path) for path in paths
    ]
    return 2 * sum(are_images) > len(paths) or (columns.is_label_named and any(are_images))


def _are_words(manifest: Manifest) -> bool:
    """Whether its paths and labels are single words, as those that are cut from a sentence are not."""
    return not any(" " in row.path + row.label for row in manifest.first_rows)


def one_for_each_split(manifests: Sequence[Manifest]) -> list[Manifest]:
    """Those that are named for splits, if one is for training; else the one that is named for none.

    Files of one name in several folders are the parts of one. Of numbered folds, the first is taken.
    """
    splits = {manifest.split for manifest in manifests}
    wanted: list[str | None] = [*SPLITS] if "train" in splits else [None, "val", "test"]
    chosen = []
    for split in wanted:
        if rivals := [manifest for manifest in manifests if manifest.split == split]:
            chosen += _best_of(rivals)
    return chosen


def _best_of(rivals: list[Manifest]) -> list[Manifest]:
    preferences: tuple[Callable[[Manifest], object], ...] = (
        lambda manifest: manifest.columns.may_have_labels,
        lambda manifest: any(manifest.finder.exists(row.path) for row in manifest.first_rows),
        lambda manifest: manifest.columns.may_hold_classes,
        lambda manifest: manifest.split and split_named(manifest.path.parent.name) == manifest.split,
        lambda manifest: manifest.path.stem == "labels",
        lambda manifest: manifest.columns.is_label_named or not manifest.columns.rivals,
        lambda manifest: "trainval" not in without_numbers(manifest.path.stem).replace(" ", ""),
    )
    for is_preferred in preferences:
        if len(rivals) > 1:
            rivals = list(filter(is_preferred, rivals)) or rivals
    if len({manifest.path.stem for manifest in rivals}) == 1:  # In one folder, they are one table in several formats.
        by_folder = grouped(rivals, lambda manifest: manifest.path.parent)
        return [min(copies, key=lambda copy: MANIFEST_SUFFIXES.index(copy.path.suffix.lower())) for copies in by_folder]
    are_folds = len({without_numbers(manifest.path.stem) for manifest in rivals}) == 1
    if are_folds and rivals[0].split and not rivals[0].columns.has_labels:
        return [min(rivals, key=lambda manifest: (len(manifest.path.name), manifest.path.name))]
    first, base = rivals[0].path, rivals[0].finder.index.base
    advice = f"give the path of one, such as {first}"
    if first.parent != base:
        advice += f", with {setting('root', base)}"
    raise StudyError(
        f"{base} has {', '.join(manifest.path.name for manifest in rivals[:6])}; {advice}, or keep one for each "
        "split, named train, val and test"
    )
