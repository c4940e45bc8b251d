"""ImageNet unpacked: a folder for each training class, and a flat folder for validation whose labels lie elsewhere."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from scalestudy.tasks.images.formats import has_image_suffix
from scalestudy.tasks.images.sources.finder import FileFinder
from scalestudy.tasks.images.sources.folders import open_folders
from scalestudy.tasks.images.sources.imagenet_labels import LABEL_FILES, ValidationLabels, by_role, validation_labels
from scalestudy.tasks.images.sources.index import ImageIndex
from scalestudy.tasks.images.sources.label_files import is_table
from scalestudy.tasks.images.sources.layout import Layout, TwoFoldersForSplit, wrappers
from scalestudy.tasks.images.sources.listing import Listing
from scalestudy.tasks.images.sources.manifests import Manifest
from scalestudy.tasks.images.sources.rows import ManifestRow
from scalestudy.tasks.images.sources.walking import contents, walk

KIND = "ImageNet's folders"
_KAGGLES_FOLDERS = ("ILSVRC", "Data", "CLS-LOC")


def unpacked_imagenet_in(given: Path) -> Callable[[], Listing] | None:
    """What opens the folder, if it has Kaggle's layout, or a flat val/ with a file of ImageNet's own labels."""
    below = (folder.joinpath(*_KAGGLES_FOLDERS[start:]) for folder in wrappers(given) for start in range(3))
    kaggles = next(filter(Path.is_dir, below), None)
    try:
        layout = Layout.of(kaggles or given)
    except TwoFoldersForSplit:
        return None
    if not any(re.fullmatch(r"n\d+", name) for name in layout.training_classes):
        return None
    files = _label_files(layout) if "val" in layout.flat_splits else {}
    return partial(_open, layout, files) if kaggles or files else None


def _label_files(layout: Layout) -> dict[str, Path]:
    """Those beside the splits, in an unpacked devkit, or above Kaggle's folders. A table for val/ comes before them."""
    root, val = layout.root, layout.outer_folders["val"]
    places = [layout.given, root]
    above = root.absolute()
    for name in reversed(_KAGGLES_FOLDERS):
        if above.name == name:
            above = above.parent
            places.append(above)
    paths = [path for place in places for path in contents(place)]
    devkits = [path for path in paths if "devkit" in path.name.lower() and path.is_dir()]
    paths += [folder / name for devkit in devkits for folder, names in walk(devkit, depth=2) for name in names]
    inside = [val / name for _, names in walk(val, depth=0) for name in names if not has_image_suffix(name)]
    files = by_role([*paths, *inside], LABEL_FILES)
    if any(is_table(path) and path not in files.values() for path in (*inside, root / "val.csv")):
        return {}
    for place in places:
        if (boxes := place / "Annotations/CLS-LOC/val").is_dir():
            files["boxes"] = boxes
    has_labels = files.keys() & {"devkit", "solution", "synsets", "boxes"} or ("truth" in files and len(files) > 1)
    # The ground truth alone is refused, unless Caffe's list can stand in for it.
    return files if has_labels or ("truth" in files and not (root / "val.txt").is_file()) else {}


def _open(layout: Layout, files: dict[str, Path]) -> Listing:
    manifests = {}
    if "val" in layout.flat_splits:
        val = layout.folders["val"]
        labels = validation_labels(files, val)
        manifests["val"] = Manifest(labels.path, "val", FileFinder([val], ImageIndex(val)), partial(_rows, val, labels))
    listing = open_folders(layout, manifests)
    if manifests:
        listing.kind = KIND
    listing.files.append([str(path) for path in files.values()])
    if "boxes" in files:
        listing.files.append(sorted(map(str, files["boxes"].iterdir())))
    return listing


def _rows(val: Path, labels: ValidationLabels) -> Iterator[ManifestRow]:
    paths = (folder / name for folder, names in walk(val) for name in names if has_image_suffix(name))
    for number, path in enumerate(paths, start=1):
        yield ManifestRow(number, str(path.relative_to(val)), labels.of_image(val, path.name))
