"""Class folders, with or without a folder for each split."""

import os
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images import formats
from scalestudy.tasks.images.choices import INNER_FOLDERS, setting
from scalestudy.tasks.images.sources.layout import Layout
from scalestudy.tasks.images.sources.listing import ImageFiles, Listing, classes_by_name, clean_name
from scalestudy.tasks.images.sources.manifests import UNLABELLED_TEST, Manifest, ManifestReader
from scalestudy.tasks.images.sources.names import is_container
from scalestudy.tasks.images.sources.rows import TABLE_SUFFIXES
from scalestudy.tasks.images.sources.walking import (
    contents,
    entries,
    has_images,
    holds_images,
    is_folder,
    subfolders,
    walk,
)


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


def open_folders(layout: Layout, manifests: Mapping[str, Manifest], inner: bool = False) -> Listing:
    """Each split's folder has a folder for each class, or else one of the manifests labels its images.

    With `inner`, the first level of folders only groups the classes.
    """
    listing = Listing("class folders")
    root, folders = layout.root, dict(layout.folders)
    for folder in dict.fromkeys([layout.given, root, *layout.outer_folders.values()]):
        if folder not in folders.values():
            used = [*folders.values(), *(manifest.path for manifest in manifests.values())]
            _skip_what_lies_beside(used, folder, listing)
    for split in layout.flat_splits:
        if split not in manifests:
            if split != "test" or "train" not in folders:
                raise no_labels(layout, split)
            listing.skip(folders.pop(split), UNLABELLED_TEST)

    files = {split: ImageFiles() for split in folders}
    names: list[str] = []  # A label's code is its place here. A name comes again for each split that has it.
    walker = _Walk(listing, root)
    for folder in layout.folders.values():
        walker.keep_out_of(folder)
    for split, folder in folders.items():
        if split not in manifests:
            for name, class_folder in _class_folders(folder, listing, inner):
                walker.add(class_folder, files[split], code=len(names))
                names.append(clean_name(name))
    walker.follow_links()

    if "train" in folders and "train" not in manifests and not inner:
        _warn_if_classes_lie_deeper(folders["train"], listing)
    for split in filter(manifests.__contains__, folders):
        _read_flat(manifests[split], folders[split], split, files[split], names, listing)
    _number_classes(root, listing, names, files)
    return listing


def _class_folders(folder: Path, listing: Listing, inner: bool) -> Iterator[tuple[str, Path]]:
    """The name of each class, with its folder."""
    for entry in entries(folder):
        if not is_folder(entry):
            listing.skip(entry.path, "beside the class folders, so it has no class")
        elif inner and subfolders(Path(entry.path)):
            yield from _inner_class_folders(Path(entry.path), listing)
        else:
            yield entry.name, Path(entry.path)


def _inner_class_folders(group: Path, listing: Listing) -> Iterator[tuple[str, Path]]:
    """A folder that has only further folders is a class's first name, as in Places' church/indoor."""
    for name, folder in _class_folders(group, listing, inner=False):
        kinds = [] if has_images(folder) else subfolders(folder)
        if kinds and not any(is_container(kind.name) for kind in kinds):
            yield from ((f"{name}/{kind.name}", kind) for kind in kinds)
        else:
            yield name, folder


def _skip_what_lies_beside(read_paths: Collection[Path], parent: Path, listing: Listing) -> None:
    for path in contents(parent):
        if path.suffix.lower() not in TABLE_SUFFIXES and not any(read.is_relative_to(path) for read in read_paths):
            listing.skip(path, "beside the folders that were read")


def _warn_if_classes_lie_deeper(folder: Path, listing: Listing) -> None:
    """The folders may be only the parts of a download, or the first letters of the real classes."""
    groups = subfolders(folder)
    if len(groups) < 2 or any(map(has_images, groups)):
        return
    inner_names = [{inner.name for inner in subfolders(group)} for group in groups]
    are_letters = all(len(group.name) == 1 and group.name.isalpha() for group in groups)
    if are_letters or any(len(names) > 1 for names in inner_names):
        listing.warnings.append(
            f"the classes are {groups[0].name}, {groups[1].name} and so on, which hold only further folders; if those "
            f"are the classes, add {setting('labels', INNER_FOLDERS)}"
        )


def no_labels(layout: Layout, split: str) -> StudyError:
    folder = layout.folders[split]
    if not holds_images(folder):
        return StudyError(f"{folder} has no images; it needs a folder of them for each class")
    message = f"{folder} has images but no class folders, so their labels are unknown"
    if split != "train" and subfolders(folder):
        message = f"no image of {folder} is in the folder of a training class, so their labels are unknown"
    message += (
        f"; add the label file {folder / 'labels.csv'} with the columns path and label, or sort them into a folder "
        "for each class"
    )
    if split != "train" and "train" in layout.folders:
        message += f"; if they have none, give {layout.folders['train']} alone"
    return StudyError(message)


def _read_flat(
    manifest: Manifest, folder: Path, split: str, files: ImageFiles, names: list[str], listing: Listing
) -> None:
    """Add the images that the manifest labels to `files`, and its labels to `names`."""
    class_names = set(names)
    reader = ManifestReader(names, listing)
    reader.read(manifest, split, {split: files})
    reader.check()
    listing.files.append([str(manifest.path)])
    for name, where in reader.first_seen.items():
        if class_names and name not in class_names:
            raise StudyError(
                f'{where}: the label "{name}" is the name of no class folder; write the folder\'s name there, or if '
                "the labels are numbers from 0, list the folders in their order in a classes.txt beside the splits"
            )
    labelled_hashes = {hash(path) for path in files}
    for place, file_names in walk(folder):
        for path in (f"{place}/{name}" for name in file_names if formats.has_image_suffix(name)):
            if hash(path) not in labelled_hashes:
                listing.skip(path, f"{manifest.path.name} has no label for it in this split")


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
