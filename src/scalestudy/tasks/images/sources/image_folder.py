"""A folder of image files: whether its label files or its folders give the classes.

A label file decides. The folders do only where there is none, where it says what they do, or where the user says so.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from scalestudy.core.decoding import open_table
from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.choices import FILES, FOLDERS, INNER_FOLDERS, Choices, setting
from scalestudy.tasks.images.sources.agreement import Agreement, compare
from scalestudy.tasks.images.sources.folders import no_labels, open_folders
from scalestudy.tasks.images.sources.label_files import (
    LabelFiles,
    find_label_files,
    has_a_label_for_each,
    is_named_for_labels,
    is_table,
    mentions_images,
    one_for_each_split,
)
from scalestudy.tasks.images.sources.layout import Layout, TwoFoldersForSplit, has_class_folders
from scalestudy.tasks.images.sources.listed_images import has_dummy_labels, name_numbers_by_folders, open_listed
from scalestudy.tasks.images.sources.listing import Listing, clean_name
from scalestudy.tasks.images.sources.manifests import Manifest
from scalestudy.tasks.images.sources.names import holds_masks, is_container
from scalestudy.tasks.images.sources.rows import ManifestRow

_TO_KEEP_FOLDERS = f"to take the folders as the classes, add {setting('labels', FOLDERS)}"
_WITHOUT_CLASS = re.compile(r"un(label+ed|sorted|known).*|extra|test.*|pred.*", re.IGNORECASE)
_IMAGES = re.compile(r"(jpeg)?images|imgs", re.IGNORECASE)
_MASKS = re.compile(r"annot|mask|segment|trimap", re.IGNORECASE)


def open_image_folder(given: Path, choices: Choices) -> Listing:
    try:
        layout = Layout.of(given)
    except TwoFoldersForSplit:
        label_files = find_label_files(given, None, choices)
        if choices.labels in (FOLDERS, INNER_FOLDERS) or not any(map(_has_labels, label_files.manifests)):
            raise
        return open_listed(given, label_files.manifests)
    if choices.labels in (FOLDERS, INNER_FOLDERS):
        has_flat_splits = bool(layout.flat_splits) and "train" not in layout.flat_splits
        of_flat_splits = _of_flat_splits(find_label_files(given, layout, choices), layout) if has_flat_splits else {}
        return open_folders(layout, of_flat_splits, inner=choices.labels == INNER_FOLDERS)

    label_files = find_label_files(given, layout, choices)
    if _are_tables_the_source(label_files, layout):
        _refuse_unread(label_files, lambda path: path.parent == given and is_table(path), advice="")
        tables = [
            manifest for manifest in label_files.manifests if _is_table_in(given, manifest) or not _has_labels(manifest)
        ]
        has_bare_names = not any(re.search(r"[/\\]", row.path) for table in tables for row in table.first_rows)
        return open_listed(given, tables, layout if has_bare_names else None)
    if choices.labels == FILES or choices.named_columns:
        if not label_files.manifests:
            problem = next(iter(label_files.unread.values()), f"{given} has no label file that names its images")
            raise StudyError(f"{problem}; without one, remove `{(*choices.named_columns, 'labels')[0]}`")
        return _open_by_files(label_files.manifests, layout)
    if "train" in layout.flat_splits or "train" not in layout.folders:
        return _open_without_class_folders(label_files, layout)
    return _open_with_class_folders(label_files, layout)


def _has_labels(manifest: Manifest) -> bool:
    return manifest.columns.may_have_labels


def _is_table_in(folder: Path, manifest: Manifest) -> bool:
    return manifest.path.parent == folder and is_table(manifest.path)


def _are_tables_the_source(label_files: LabelFiles, layout: Layout) -> bool:
    """They are if they lie in the given folder, and it has neither class folders nor splits with their own tables."""
    given = layout.given
    in_splits = layout.outer_folders.values() if layout.has_splits and layout.root == given else []
    if any(_is_table_in(folder, manifest) for folder in in_splits for manifest in label_files.manifests):
        return False
    has_table = any(_is_table_in(given, manifest) and _has_labels(manifest) for manifest in label_files.manifests)
    return has_table and not has_class_folders(given)


def _refuse_unread(label_files: LabelFiles, matters: Callable[[Path], bool], advice: str) -> None:
    for path, problem in label_files.unread.items():
        if matters(path):
            raise StudyError(f"{problem}{advice}")


def _open_by_files(manifests: Sequence[Manifest], layout: Layout) -> Listing:
    absent = [manifest for manifest in manifests if _is_of_absent_split(manifest, layout)]
    listing = open_listed(
        layout.given, [manifest for manifest in manifests if manifest not in absent] or absent, layout
    )
    for manifest in absent:
        listing.skip(manifest.path, "a list of images that are not there")
    name_numbers_by_folders(layout.given, listing)
    return listing


def _is_of_absent_split(manifest: Manifest, layout: Layout) -> bool:
    """The lists of a dataset come whole, also where only some of its splits were downloaded."""
    if manifest.split in ("train", None, *layout.folders):
        return False
    return not any(manifest.finder.exists(row.path) for row in manifest.first_rows)


def _of_flat_splits(label_files: LabelFiles, layout: Layout) -> dict[str, Manifest]:
    """The manifest of each flat split that has one, with numbers turned into the names of a list of classes."""
    by_split = {}
    for split in layout.flat_splits:
        of_split = [manifest for manifest in label_files.manifests if manifest.split == split and _has_labels(manifest)]
        if of_split and not all(has_dummy_labels(manifest, label_files.manifests) for manifest in of_split):
            by_split[split] = _with_class_names(one_for_each_split(of_split)[0], label_files.class_lists, layout)
    return by_split


def _with_class_names(manifest: Manifest, class_lists: Sequence[Path], layout: Layout) -> Manifest:
    """A list serves if it names just the training folders. The numbers must start at 0, or they could be off by one."""
    classes = layout.training_classes
    if not classes:
        return manifest
    for path in class_lists:
        lines = [clean_name(line) for line in open_table(path) if line.strip()]
        names = lines if set(lines) == classes else [line.split()[0] for line in lines]
        if len(names) == len(classes) and set(names) == classes:
            by_number = {str(number): name for number, name in enumerate(names)}
            labels = {row.label for row in manifest.rows()}
            if "0" in labels and labels <= by_number.keys() and not labels <= classes:
                return replace(manifest, rows=partial(_renamed, manifest, by_number))
    return manifest


def _renamed(manifest: Manifest, names: dict[str, str]) -> Iterator[ManifestRow]:
    return (row._replace(label=names[row.label]) for row in manifest.rows())


def _open_without_class_folders(label_files: LabelFiles, layout: Layout) -> Listing:
    """Where each split has a table of its own, the labels are names, as those of folders are."""
    _refuse_unread(label_files, lambda path: is_table(path) or not label_files.manifests, advice="")
    if not label_files.manifests:
        return open_folders(layout, {})
    by_split = _of_flat_splits(label_files, layout) if layout.has_splits else {}
    are_all_labelled = bool(by_split) and by_split.keys() >= set(layout.flat_splits) - {"test"}
    has_class_folders_too = len(layout.flat_splits) < len(layout.folders)
    if are_all_labelled and (has_class_folders_too or all(is_table(manifest.path) for manifest in by_split.values())):
        return open_folders(layout, by_split)
    listing = _open_by_files(label_files.manifests, layout)
    if "val" in layout.folders and "val" not in listing.parts:
        raise no_labels(layout, "val")
    return listing


def _open_with_class_folders(label_files: LabelFiles, layout: Layout) -> Listing:
    compared = list(_compared(label_files, layout))
    manifests = [agreement.manifest for agreement in compared]
    manifests += [manifest for manifest in label_files.manifests if manifest.split in layout.flat_splits]
    by_manifest = _of_flat_splits(label_files, layout)  # The splits that are not read by their folders.
    for agreement in compared:
        if not agreement.agrees:
            split = agreement.manifest.split
            if split is None or split == "train" or split not in layout.folders:
                return _open_against_folders(agreement, manifests, layout)
            by_manifest[split] = agreement.manifest

    if _label_more_than_folders(compared, by_manifest, layout):
        return _open_by_files(manifests, layout)
    if not by_manifest and _split_more_than_folders(compared, layout):
        if not all(manifest.columns.has_labels for manifest in manifests if manifest.split):
            manifests = [manifest.labelled_by(None) for manifest in manifests]
        return _open_by_files(manifests, layout)

    def may_hold_labels(path: Path) -> bool:
        return mentions_images(path) or (not layout.has_splits and has_a_label_for_each(path, label_files.index))

    _refuse_unread(label_files, may_hold_labels, advice=f"; or, {_TO_KEEP_FOLDERS}")
    listing = open_folders(layout, by_manifest)
    _check_folders_are_classes(listing, label_files, layout)
    if renaming := next((agreement for agreement in compared if agreement.renames), None):
        listing.warnings.append(
            f"{renaming.manifest.path.name} has the same classes under other names; to use those, add "
            f"{setting('labels', FILES)}"
        )
    return listing


def _label_more_than_folders(compared: Sequence[Agreement], by_manifest: dict[str, Manifest], layout: Layout) -> bool:
    """Whether manifests that agree with the class folders are needed all the same.

    They are if another split has their labels and not the folders' names, if they label a flat split too, or if the
    only folders that they leave out are no classes.
    """
    of_training = [
        agreement for agreement in compared if "train" in agreement.splits and agreement.manifest.columns.has_labels
    ]
    labels = {row.label for manifest in by_manifest.values() for row in manifest.first_rows}
    has_other_labels = not {clean_name(label) for label in labels} <= layout.training_classes
    labels_flat_split = any(agreement.flat_splits - by_manifest.keys() for agreement in of_training)
    named = {folder for agreement in of_training for folder in agreement.folders}
    unnamed = layout.training_classes - named
    leaves_out_no_class = len(named) > 1 and bool(unnamed) and all(map(_is_no_class, unnamed))
    return bool(of_training) and (has_other_labels or labels_flat_split or leaves_out_no_class)


def _split_more_than_folders(compared: Sequence[Agreement], layout: Layout) -> bool:
    return {split for agreement in compared for split in agreement.splits} > layout.folders.keys()


def _is_no_class(name: str) -> bool:
    return is_container(name) or holds_masks(name) or bool(_WITHOUT_CLASS.fullmatch(name))


def _compared(label_files: LabelFiles, layout: Layout) -> Iterator[Agreement]:
    """Those of the manifests that bear on the class folders."""
    for manifest in label_files.manifests:
        try:
            is_of_other_images = manifest.split in layout.flat_splits or _is_of_absent_split(manifest, layout)
            if is_of_other_images or _numbers_the_classes(manifest, layout):
                continue
            agreement = compare(manifest, layout)
            if not agreement.agrees and not _may_hold_classes(agreement):
                agreement = compare(manifest.labelled_by(None), layout)
        except StudyError as error:
            raise StudyError(f"{error}; or, {_TO_KEEP_FOLDERS}") from error
        yield agreement


def _numbers_the_classes(manifest: Manifest, layout: Layout) -> bool:
    """Such a table is about no image, even where images have numbers for names."""
    rows = manifest.first_rows
    names = {row.label for row in rows}
    return all(row.path.isdecimal() for row in rows) and len(names) == len(rows) and names <= layout.training_classes


def _may_hold_classes(agreement: Agreement) -> bool:
    """A column without a telling header holds none if it has another value for each image of a class folder."""
    manifest, columns = agreement.manifest, agreement.manifest.columns
    if columns.is_label_named or not columns.may_hold_classes or not agreement.overrules_classes:
        return columns.may_hold_classes
    for column in columns.rivals or [columns.label]:
        labels = [hash(row.label) for row in manifest.labelled_by(column).rows()]
        if len(set(labels)) < len(labels) or len(labels) < 3:
            return True
    return False


def _open_against_folders(agreement: Agreement, manifests: Sequence[Manifest], layout: Layout) -> Listing:
    """The manifest has other classes than the folders. If those could be classes too, it must leave no doubt."""
    manifest = agreement.manifest
    if not agreement.overrules_classes:
        return _open_by_files(manifests, layout)
    conflict = f"{manifest.path} has other labels than the folders beside it"
    try:
        listing = _open_by_files(manifests, layout)
    except StudyError as error:
        raise StudyError(f"{conflict}, and cannot be used: {error}; or, {_TO_KEEP_FOLDERS}") from error
    labels_most = 2 * sum(len(part.labels) for part in listing.parts.values()) > len(manifest.finder.index)
    is_list = not manifest.columns.rows_above and (manifest.split or is_named_for_labels(manifest.path))
    is_telling = manifest.columns.is_label_named or is_list
    has_root = manifest.finder.index.base != layout.given
    if not (has_root or (labels_most and is_telling)):
        raise StudyError(f"{conflict}; to use it, add {setting('labels', FILES)}; or, {_TO_KEEP_FOLDERS}")
    listing.warnings.append(f"the classes are those of {manifest.path.name}, not the folders; {_TO_KEEP_FOLDERS}")
    return listing


def _check_folders_are_classes(listing: Listing, label_files: LabelFiles, layout: Layout) -> None:
    """Folders such as images/ and annotations/ are no classes. Numbered ones, such as part_1, just may be."""
    classes = list(listing.classes)
    are_images_and_masks = any(map(_IMAGES.fullmatch, classes)) and any(map(_MASKS.search, classes))
    if not (are_images_and_masks or all(map(is_container, classes))):
        return
    problem = f"the folders {', '.join(classes[:4])} of {layout.folders['train']} do not look like classes"
    if len(classes) > 1 and all(name[-1].isdigit() for name in classes) and not label_files.unread:
        listing.warnings.append(f"{problem}; if they are none, add a labels.csv with the columns path and label")
        return
    if label_files.unread:
        problem += f", and {next(iter(label_files.unread)).name} cannot be read as their labels"
    problem += f"; add the label file {layout.given / 'labels.csv'} with the columns path and label"
    raise StudyError(f"{problem}; or, {_TO_KEEP_FOLDERS}" if len(classes) > 1 else problem)
