"""Class folders, with or without a folder for each split."""

import itertools
import os
import re
from collections import deque
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images import formats
from scalestudy.tasks.images.sources import manifests
from scalestudy.tasks.images.sources.layout import entries, has_images, is_folder, split_folders, subfolders, unwrapped
from scalestudy.tasks.images.sources.listing import Files, Listing, by_name, clean_name, split_named
from scalestudy.tasks.images.sources.rows import read_rows

_COMPARED_ROWS = 1000


class _Walk:
    """Follows links, and takes each folder and file once. Links come last, so that none takes an image's own place."""

    def __init__(self, listing: Listing, root: Path) -> None:
        self._listing = listing
        self._above = {str(folder) for folder in (root.resolve(), *root.resolve().parents)}
        self._folders: set[str] = set()
        self._linked_files: set[int] = set()
        self._links: deque[tuple[str, Files, int]] = deque()
        self._file_links: list[tuple[Files, Files]] = []

    def keep_out_of(self, folder: Path) -> None:
        self._above.add(os.path.realpath(folder))

    def add(self, folder: Path, files: Files, code: int) -> None:
        if folder.is_symlink():
            self._links.append((str(folder), files, code))
        else:
            self._walk(str(folder), files, code)

    def _walk(self, folder: str, files: Files, code: int) -> None:
        if (real := os.path.realpath(folder)) in self._folders or real in self._above:
            return self._listing.skip(folder, "a link to a folder that is read already")
        self._folders.add(real)
        for entry in entries(folder):
            if is_folder(entry):
                self.add(Path(entry.path), files, code)
            elif not (formats.has_image_suffix(entry.name) or formats.looks_like_image(entry.path)):
                self._listing.skip(entry.path, "not an image")
            elif entry.is_symlink():
                if not self._file_links or self._file_links[-1][0] is not files:
                    self._file_links.append((files, Files()))
                self._file_links[-1][1].add(entry.path, code)
            else:
                files.add(entry.path, code)

    def follow_links(self) -> None:
        while self._links:
            self._walk(*self._links.popleft())
        for files, links in self._file_links:
            for path, code in zip(links, links.codes, strict=True):
                real = os.path.realpath(path)
                if real.rpartition("/")[0] in self._folders or hash(real) in self._linked_files:
                    self._listing.skip(path, "a link to an image that is read already")
                else:
                    self._linked_files.add(hash(real))
                    files.add(path, code)


def open_folders(given: Path) -> Listing:
    listing, root = Listing("class folders"), unwrapped(given)
    outer = split_folders(root) or {"train": root}
    splits = {split: unwrapped(folder) for split, folder in outer.items()}
    flat = {split: folder for split, folder in splits.items() if not _has_classes(folder, split)}
    walk, files = _Walk(listing, root), {split: Files() for split in splits}
    for folder in splits.values():
        walk.keep_out_of(folder)
    for top in dict.fromkeys([given, root, *outer.values()]):
        for path in (Path(entry.path) for entry in entries(top) if top not in splits.values()):
            if not (manifests.is_manifest(path) or any(one.is_relative_to(path) for one in splits.values())):
                listing.skip(path, "beside the folders that were read")
    names: list[str] = []
    for split, folder in splits.items():
        for entry in entries(folder) if split not in flat else ():
            if is_folder(entry):
                names.append(clean_name(entry.name))
                walk.add(Path(entry.path), files[split], len(names) - 1)
            else:
                listing.skip(entry.path, "beside the class folders, so it has no class")
    walk.follow_links()
    if root in splits.values() and not flat:
        _doubt_classes(root, listing)
    for split, folder in flat.items():
        _read_flat(_label_file(folder, root, split), folder, {split: files[split]}, names, listing)
    return _labelled(root, listing, names, files)


def _has_classes(folder: Path, split: str) -> bool:
    inner = subfolders(folder)
    return bool(inner) and not ([one.name for one in inner] == ["images"] and split != "train")


def _doubt_classes(root: Path, listing: Listing) -> None:
    """Folders may be only parts of a download, or kinds of file."""
    folders = subfolders(root)
    below = [{one.name for one in subfolders(folder)} for folder in folders if not has_images(folder)]
    if len(below) == len(folders) > 1 and len(set.intersection(*below)) > 1:
        listing.warnings.append(
            f"every class has the same folders in it; if those are the classes, give {folders[0].name}"
        )
    names = {clean_name(folder.name).casefold() for folder in folders}
    for table in filter(manifests.is_manifest, (Path(entry.path) for entry in entries(root))):
        try:
            rows = list(itertools.islice(read_rows(table, bool), _COMPARED_ROWS))
        except StudyError:
            continue  # It is no table of labels.
        pairs = {
            (next(iter(names & {*re.split(r"[/\\]", row.path.casefold())}), ""), row.label.casefold()) for row in rows
        }
        by_folder = dict(pairs)
        if not (len(by_folder) == len(pairs) and "" not in by_folder) and not {label for _, label in pairs} <= names:
            raise StudyError(
                f"{table} has other labels than the folders beside it; give that file as the source, or move it away"
            )


def _label_file(folder: Path, root: Path, split: str) -> Path:
    inside = [Path(one.path) for one in entries(folder)]
    found = [path for path in inside if manifests.is_manifest(path) or path.name == "val_annotations.txt"]
    found = [path for path in found if path.stem == "labels"] or found
    beside = (Path(one.path) for one in entries(root))
    found = found or [path for path in beside if manifests.is_manifest(path) and split_named(path.stem) == split]
    if len(found) == 1:
        return found[0]
    if not has_images(folder) and not subfolders(folder):
        raise StudyError(f"{folder} has no images; it needs a folder of them for each class")
    alone = "; if they have none, give the training folder alone" * (split != "train")
    raise StudyError(
        f"{folder} has images but no class folders, so their labels are unknown; add the label file "
        f"{folder / 'labels.csv'} with the columns path and label, or sort them into a folder for each class{alone}"
    )


def _read_flat(manifest: Path, folder: Path, files: dict[str, Files], names: list[str], listing: Listing) -> None:
    ((split, found),), known, table = files.items(), set(names), manifests.Table(names)
    table.read(manifest, [folder, folder / "images"], split, files)
    table.check(listing)
    listing.files.append([str(manifest)])
    for name, where in table.first_seen.items():
        if known and name not in known:
            raise StudyError(f'{where}: the label "{name}" is the name of no class folder')
    labelled = {hash(path) for path in found}
    for entry in (entry for place in (folder, *subfolders(folder)) for entry in entries(place)):
        if formats.has_image_suffix(entry.name) and hash(entry.path) not in labelled:
            listing.skip(entry.path, f"{manifest.name} has no label for it in this split")


def _labelled(root: Path, listing: Listing, names: list[str], files: dict[str, Files]) -> Listing:
    used = {names[code] for found in files.values() for code in set(found.codes)}
    for name in sorted(set(names) - used):
        listing.skip(name, "a class folder without images")
    if not used:
        raise StudyError(f"{root} has no images in its folders")
    listing.classes, labels = by_name([name if name in used else min(used) for name in names])
    listing.parts = {split: found.part(labels) for split, found in files.items() if found.codes}
    listing.files += files.values()
    return listing
