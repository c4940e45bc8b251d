"""Class folders, with or without a folder for each split."""

import itertools
import os
import re
from collections import defaultdict, deque
from collections.abc import Collection
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images import formats
from scalestudy.tasks.images.sources.layout import (
    contents,
    entries,
    has_images,
    is_folder,
    split_folders,
    subfolders,
    unwrapped,
)
from scalestudy.tasks.images.sources.listing import ImageFiles, Listing, classes_by_name, clean_name, split_named
from scalestudy.tasks.images.sources.manifests import ManifestReader, is_manifest
from scalestudy.tasks.images.sources.rows import read_rows

_COMPARED_ROWS = 1000  # This many rows of a table beside class folders are compared with the folders.


class _Walk:
    """Follows links, and takes each folder and file once. Links come last, so that none takes an image's own place."""

    def __init__(self, listing: Listing, root: Path) -> None:
        self._listing = listing
        self._closed_folders = {str(folder) for folder in (root.resolve(), *root.resolve().parents)}
        self._read_folders: set[str] = set()
        self._folder_links: deque[tuple[str, ImageFiles, int]] = deque()
        self._file_links: list[tuple[ImageFiles, ImageFiles]] = []  # A split's files, and links that may join them.

    def keep_out_of(self, folder: Path) -> None:
        self._closed_folders.add(os.path.realpath(folder))

    def add(self, folder: Path, files: ImageFiles, code: int) -> None:
        """Add all the images below the folder to `files`, with the label that has this code."""
        if folder.is_symlink():
            self._folder_links.append((str(folder), files, code))
        else:
            self._walk(str(folder), files, code)

    def _walk(self, folder: str, files: ImageFiles, code: int) -> None:
        real_path = os.path.realpath(folder)
        if real_path in self._read_folders or real_path in self._closed_folders:
            self._listing.skip(folder, "a link to a folder that is read already")
            return
        self._read_folders.add(real_path)
        for entry in entries(folder):
            if is_folder(entry):
                self.add(Path(entry.path), files, code)
            elif not (formats.has_image_suffix(entry.name) or formats.looks_like_image(entry.path)):
                self._listing.skip(entry.path, "not an image")
            elif entry.is_symlink():
                self._links_for(files).add(entry.path, code)
            else:
                files.add(entry.path, code)

    def _links_for(self, files: ImageFiles) -> ImageFiles:
        """Links stay in the order in which they were met, so a new group starts whenever the split changes."""
        if self._file_links:
            latest_files, latest_links = self._file_links[-1]
            if latest_files is files:
                return latest_links
        links = ImageFiles()
        self._file_links.append((files, links))
        return links

    def follow_links(self) -> None:
        while self._folder_links:
            self._walk(*self._folder_links.popleft())
        target_hashes: set[int] = set()
        for files, links in self._file_links:
            for path, code in zip(links, links.codes, strict=True):
                target = os.path.realpath(path)
                if target.rpartition("/")[0] in self._read_folders or hash(target) in target_hashes:
                    self._listing.skip(path, "a link to an image that is read already")
                else:
                    target_hashes.add(hash(target))
                    files.add(path, code)


def open_folders(given: Path) -> Listing:
    """Each split's folder has a folder for each class, or else is flat, with a file that labels its images."""
    listing = Listing("class folders")
    root = unwrapped(given)
    outer_folders = split_folders(root) or {"train": root}
    folders = {split: unwrapped(folder) for split, folder in outer_folders.items()}
    flat_folders = {split: folder for split, folder in folders.items() if not _has_classes(folder, split)}
    for folder in dict.fromkeys([given, root, *outer_folders.values()]):
        if folder not in folders.values():
            _skip_what_lies_beside(folders.values(), folder, listing)

    files = {split: ImageFiles() for split in folders}
    names: list[str] = []  # A label's code is its place here. A name comes again for each split that has it.
    walk = _Walk(listing, root)
    for folder in folders.values():
        walk.keep_out_of(folder)
    for split, folder in folders.items():
        if split in flat_folders:
            continue
        for entry in entries(folder):
            if is_folder(entry):
                walk.add(Path(entry.path), files[split], code=len(names))
                names.append(clean_name(entry.name))
            else:
                listing.skip(entry.path, "beside the class folders, so it has no class")
    walk.follow_links()

    if root in folders.values() and not flat_folders:
        _warn_if_classes_lie_deeper(root, listing)
        _refuse_tables_with_other_labels(root)
    for split, folder in flat_folders.items():
        _read_flat(_label_file(folder, root, split), folder, split, files[split], names, listing)
    _number_classes(root, listing, names, files)
    return listing


def _has_classes(folder: Path, split: str) -> bool:
    names = [subfolder.name for subfolder in subfolders(folder)]
    if names == ["images"] and split != "train":  # Tiny ImageNet keeps a flat split's images there.
        return False
    return bool(names)


def _skip_what_lies_beside(read_folders: Collection[Path], parent: Path, listing: Listing) -> None:
    for path in contents(parent):
        if not is_manifest(path) and not any(folder.is_relative_to(path) for folder in read_folders):
            listing.skip(path, "beside the folders that were read")


def _warn_if_classes_lie_deeper(root: Path, listing: Listing) -> None:
    """The folders may be only the parts of a download, or kinds of file, each with the real classes in it."""
    folders = subfolders(root)
    if len(folders) < 2 or any(map(has_images, folders)):
        return
    inner_names = [{inner.name for inner in subfolders(folder)} for folder in folders]
    if len(set.intersection(*inner_names)) > 1:
        listing.warnings.append(
            f"every class has the same folders in it; if those are the classes, give {folders[0].name}"
        )


def _refuse_tables_with_other_labels(root: Path) -> None:
    """A table agrees with the folders if its labels are their names, or if it gives all of a folder one label."""
    folder_names = {clean_name(folder.name).casefold() for folder in subfolders(root)}
    for table in filter(is_manifest, contents(root)):
        try:
            rows = list(itertools.islice(read_rows(table, exists=bool), _COMPARED_ROWS))
        except StudyError:
            continue  # It is no table of labels.
        labels_by_folder: dict[str | None, set[str]] = defaultdict(set)
        for row in rows:
            folder = next((name for name in re.split(r"[/\\]", row.path.casefold()) if name in folder_names), None)
            labels_by_folder[folder].add(row.label.casefold())
        labels_are_folders = all(labels <= folder_names for labels in labels_by_folder.values())
        labels_follow_folders = all(folder and len(labels) == 1 for folder, labels in labels_by_folder.items())
        if not (labels_are_folders or labels_follow_folders):
            raise StudyError(
                f"{table} has other labels than the folders beside it; give that file as the source, or move it away"
            )


def _label_file(folder: Path, root: Path, split: str) -> Path:
    """The file that labels a flat folder: one in it, or else one in the root that is named for its split."""
    inside = [path for path in contents(folder) if is_manifest(path) or path.name == "val_annotations.txt"]
    beside = [path for path in contents(root) if is_manifest(path) and split_named(path.stem) == split]
    candidates = [path for path in inside if path.stem == "labels"] or inside or beside
    if len(candidates) == 1:
        return candidates[0]
    if not has_images(folder) and not subfolders(folder):
        raise StudyError(f"{folder} has no images; it needs a folder of them for each class")
    message = (
        f"{folder} has images but no class folders, so their labels are unknown; add the label file "
        f"{folder / 'labels.csv'} with the columns path and label, or sort them into a folder for each class"
    )
    if split != "train":
        message += "; if they have none, give the training folder alone"
    raise StudyError(message)


def _read_flat(manifest: Path, folder: Path, split: str, files: ImageFiles, names: list[str], listing: Listing) -> None:
    """Add the images that the manifest labels to `files`, and its labels to `names`."""
    class_names = set(names)
    reader = ManifestReader(names)
    reader.read(manifest, [folder, folder / "images"], split, {split: files})
    reader.check(listing)
    listing.files.append([str(manifest)])
    for name, where in reader.first_seen.items():
        if class_names and name not in class_names:
            raise StudyError(f'{where}: the label "{name}" is the name of no class folder')
    labelled_hashes = {hash(path) for path in files}
    for place in (folder, *subfolders(folder)):
        for entry in entries(place):
            if formats.has_image_suffix(entry.name) and hash(entry.path) not in labelled_hashes:
                listing.skip(entry.path, f"{manifest.name} has no label for it in this split")


def _number_classes(root: Path, listing: Listing, names: list[str], files: dict[str, ImageFiles]) -> None:
    """Give the listing its classes and its parts. A folder without images is no class."""
    used_names = {names[code] for images in files.values() for code in set(images.codes)}
    for name in sorted(set(names) - used_names):
        listing.skip(name, "a class folder without images")
    if not used_names:
        raise StudyError(f"{root} has no images in its folders")
    # No image has the code of an unused name, so any used name can keep its place.
    stand_in = min(used_names)
    listing.classes, labels = classes_by_name([name if name in used_names else stand_in for name in names])
    listing.parts = {split: images.part(labels) for split, images in files.items() if images.codes}
    listing.files += files.values()
