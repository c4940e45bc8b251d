"""A folder whose label files, and not its folders, say which images there are and what they show."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from scalestudy.tasks.images.formats import has_image_suffix
from scalestudy.tasks.images.sources.label_files import one_for_each_split
from scalestudy.tasks.images.sources.layout import Layout
from scalestudy.tasks.images.sources.listing import Listing, split_named
from scalestudy.tasks.images.sources.manifest_columns import plain
from scalestudy.tasks.images.sources.manifests import UNLABELLED_TEST, Manifest, open_manifests
from scalestudy.tasks.images.sources.names import classes_of_folders
from scalestudy.tasks.images.sources.rows import ManifestRow
from scalestudy.tasks.images.sources.walking import entries, subfolders


def open_listed(given: Path, manifests: Sequence[Manifest], layout: Layout | None = None) -> Listing:
    """Read one manifest for each split, and note what is left out. `layout` gives the splits that no manifest does."""
    labelled = [manifest for manifest in manifests if manifest.columns.may_have_labels]
    lists = [manifest for manifest in manifests if manifest not in labelled]
    chosen = one_for_each_split(
        [manifest for manifest in labelled if not has_dummy_labels(manifest, labelled)] or lists
    )
    used = [manifest.path for manifest in chosen]
    whole = chosen[0]
    if whole.split is None and whole.columns.split is None:
        if labelled and any(manifest.split == "train" for manifest in lists):
            split_lists = one_for_each_split(lists)
            used += [manifest.path for manifest in split_lists]
            chosen[0] = replace(whole, rows=partial(_split_by_lists, whole, split_lists))
        elif layout and layout.has_splits:
            chosen[0] = replace(whole, rows=partial(_split_by_folders, whole, layout))
    listing = open_manifests(chosen)
    listing.files += [[str(path) for path in used[len(chosen) :]]]
    for manifest in manifests:
        if manifest.path not in used:
            is_test = manifest.split == "test" and "test" not in listing.parts
            listing.skip(manifest.path, UNLABELLED_TEST if is_test else "another list of the images")
    note_unlisted(given, listing)
    return listing


def has_dummy_labels(manifest: Manifest, manifests: Sequence[Manifest]) -> bool:
    """Caffe's list of test images gives each the label 0. Kaggle's tables have all columns but that of the labels."""
    if manifest.split != "test":
        return False
    columns = manifest.columns
    training = next((other.columns for other in manifests if other.split == "train"), None)
    if not columns.is_label_named and not (training and training.label_header == columns.label_header != ""):
        is_another_column = training and columns.label_header in map(plain, training.headers)
        if columns.rivals or is_another_column or not columns.may_hold_classes:
            return True
    is_list = manifest.path.suffix == ".txt" and len(manifest.first_rows) > 1
    return is_list and all(row.label == "0" for row in manifest.rows())


def _split_by_lists(table: Manifest, lists: Sequence[Manifest]) -> Iterator[ManifestRow]:
    """The rows of those images that are in a list, each with the list's split."""
    splits: dict[int, list[str]] = {}
    for listed in lists:
        for row in listed.rows():
            path = listed.file_of(row) or row.path
            splits.setdefault(hash(os.path.normpath(path)), []).append(row.split or listed.split or "train")
    for row in table.rows():
        for split in splits.get(hash(os.path.normpath(table.file_of(row) or row.path)), ()):
            yield row._replace(split=split)


def _split_by_folders(table: Manifest, layout: Layout) -> Iterator[ManifestRow]:
    for row in table.rows():
        path = table.file_of(row)
        yield row._replace(split=layout.place_of(path)[0]) if path else row


def note_unlisted(given: Path, listing: Listing) -> None:
    """List as skipped the images beside those that were read, and each folder that has none of them."""
    folders: dict[str, None] = {}
    hashes = np.empty(sum(len(part.labels) for part in listing.parts.values()), dtype=np.int64)
    for place, path in enumerate(map(os.path.normpath, _paths(listing))):
        folders[os.path.dirname(path)] = None  # noqa: PTH120
        hashes[place] = hash(path)
    hashes.sort()
    used = {Path(folder) for folder in folders} | {Path(path).parent for path in listing.files[0]}
    used |= {parent for folder in used for parent in folder.parents}
    for folder in sorted(used):
        if folder.is_relative_to(given) and folder.is_dir():
            for inner in sorted(set(subfolders(folder)) - used):
                listing.skip(
                    inner, UNLABELLED_TEST if split_named(inner.name) == "test" else "a folder that no row names"
                )
    for name in filter(os.path.isdir, folders):
        paths = [entry.path for entry in entries(name) if has_image_suffix(entry.name)]
        path_hashes = np.array([hash(os.path.normpath(path)) for path in paths], dtype=np.int64)
        is_listed = hashes[hashes.searchsorted(path_hashes).clip(max=len(hashes) - 1)] == path_hashes
        for place in np.flatnonzero(~is_listed).tolist():
            listing.skip(paths[place], "an image that no row labels")


def _paths(listing: Listing) -> Iterator[str]:
    for part in listing.parts.values():
        yield from map(part.name, range(len(part.labels)))


def name_numbers_by_folders(given: Path, listing: Listing) -> None:
    """If each class number's training images are in one folder of their own, as in Caffe's lists, that is its name."""
    part = listing.parts.get("train")
    if part is None or any(name != str(label) for label, name in enumerate(listing.classes)):
        return
    folders: dict[int, str] = {}
    for place, label in enumerate(part.labels.tolist()):
        folder = part.name(place).removeprefix(f"{given}/").rpartition("/")[0]
        if folders.setdefault(label, folder) != folder:
            return
    names = dict(zip(folders, classes_of_folders(list(folders.values())), strict=True))
    if all(names.values()) and len(set(names.values())) == len(names) > 1:
        listing.classes = [names.get(label, name) for label, name in enumerate(listing.classes)]
