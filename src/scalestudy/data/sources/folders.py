"""Class folders, with or without a folder for each split."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from scalestudy.data import formats
from scalestudy.data.sources import manifests
from scalestudy.data.sources.listing import SPLITS, Files, Listing, by_name, clean_name, split_named
from scalestudy.errors import StudyError

_LITTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "$recycle.bin", "lost+found")
Entry = os.DirEntry[str]


def entries(folder: Path | str) -> list[Entry]:
    """Sorted, and without what file managers and notebooks leave behind."""
    try:
        with os.scandir(folder) as found:
            kept = [one for one in found if not one.name.startswith(".") and one.name.lower() not in _LITTER]
    except OSError as error:
        raise StudyError(f"{folder} cannot be read: {error.strerror}") from error
    return sorted(kept, key=lambda one: os.fsencode(one.name))


def _is_folder(entry: Entry) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False


def subfolders(folder: Path) -> list[Path]:
    return [Path(one.path) for one in entries(folder) if _is_folder(one)]


def _has_images(folder: Path) -> bool:
    return any(formats.has_image_suffix(one.name) for one in entries(folder))


def _split_folders(root: Path) -> dict[str, Path]:
    """Empty if the folders are classes. Among bus/ and car/, train/ is one."""
    folders = subfolders(root)
    named = [(split, folder) for folder in folders if (split := split_named(folder.name))]
    splits = dict(named)
    train = splits.get("train")
    if len(named) < len(folders) and not (train and len(subfolders(train)) > 1 and not _has_images(train)):
        return {}
    for split, folder in named:
        if folder != splits[split]:
            raise StudyError(f"{folder} and {splits[split]} would both be the {split} split; rename one")
    return {split: splits[split] for split in SPLITS if split in splits}


def has_class_folders(root: Path) -> bool:
    """Whether its folders give the labels, so that a .rec or a table beside them is not the source."""
    if splits := _split_folders(root):
        return len(subfolders(next(iter(splits.values())))) > 1
    return sum(map(_has_images, subfolders(root))) > 1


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
            if _is_folder(entry):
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


def open_folders(root: Path) -> Listing:
    while len(inner := subfolders(root)) == 1 and not split_named(inner[0].name) and _only_wraps(inner[0]):
        root = inner[0]
    listing = Listing("class folders")
    splits = _split_folders(root) or {"train": root}
    flat = {split: folder for split, folder in splits.items() if not _has_classes(folder, split)}
    walk, files = _Walk(listing, root), {split: Files() for split in splits}
    names: list[str] = []
    for folder in splits.values():
        walk.keep_out_of(folder)
    if root not in splits.values():
        for entry in entries(root):
            if Path(entry.path) not in splits.values() and not manifests.is_manifest(Path(entry.path)):
                listing.skip(entry.path, "beside the folders of the splits")
    for split, folder in splits.items():
        if split in flat:
            continue
        for entry in entries(folder):
            if _is_folder(entry):
                names.append(clean_name(entry.name))
                walk.add(Path(entry.path), files[split], len(names) - 1)
            else:
                listing.skip(entry.path, "beside the class folders, so it has no class")
    walk.follow_links()
    for split, folder in flat.items():
        manifest, table = _label_file(folder, split), manifests.Table(names)
        known = set(names)
        table.read(manifest, [folder, folder / "images"], split, {split: files[split]})
        listing.files.append([str(manifest)])
        for name, where in table.first_seen.items():
            if known and name not in known:
                raise StudyError(f'{where}: the label "{name}" is the name of no class folder')
    return _labelled(root, listing, names, files)


def _only_wraps(folder: Path) -> bool:
    return not folder.is_symlink() and len(subfolders(folder)) > 1 and not _has_images(folder)


def _has_classes(folder: Path, split: str) -> bool:
    inner = subfolders(folder)
    return bool(inner) and not ([one.name for one in inner] == ["images"] and split != "train")


def _label_file(folder: Path, split: str) -> Path:
    def candidates() -> Iterator[Path]:
        yield from (Path(one.path) for one in entries(folder) if manifests.is_manifest(Path(one.path)))
        beside = (Path(one.path) for one in entries(folder.parent))
        yield from (path for path in beside if manifests.is_manifest(path) and split_named(path.stem) == split)

    if found := next(candidates(), None):
        return found
    if not _has_images(folder) and not subfolders(folder):
        raise StudyError(f"{folder} has no images; it needs a folder of them for each class")
    raise StudyError(
        f"{folder} has images but no class folders, so their labels are unknown; add the label file "
        f"{folder / 'labels.csv'} with the columns path and label, or sort them into a folder for each class"
    )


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
