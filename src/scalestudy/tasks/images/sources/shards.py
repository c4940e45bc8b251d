"""What Parquet files and WebDataset's archives have in common: shards of splits, with a label beside each image."""

import re
from collections.abc import Sequence
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.core.grouping import grouped
from scalestudy.tasks.images.sources.listing import (
    ONE_LABEL,
    SPLITS,
    Listing,
    classes_by_number,
    clean_name,
    is_number,
    numbered_classes,
)
from scalestudy.tasks.images.sources.manifests import UNLABELLED, UNLABELLED_TEST
from scalestudy.tasks.images.sources.names import split_of_file
from scalestudy.tasks.images.sources.stored import StoredImages
from scalestudy.tasks.images.sources.walking import walk


def shards_in(folder: Path, endings: tuple[str, ...]) -> list[Path]:
    return [inner / name for inner, names in walk(folder, depth=3) for name in names if name.lower().endswith(endings)]


def _family(shard: Path, base: Path) -> tuple[str, ...]:
    """What the shards of one split share: their folders and their name, up to their numbers."""
    *folders, name = shard.relative_to(base).parts
    name = re.sub(r"\d+-of-\d+.*|\d*(\.\w+)+$", "", name)
    return (*(re.sub(r"\d+$", "", folder) for folder in folders), name)


class Shards:
    """Collects the images of a source's shards. A label's code is its place in `_codes`."""

    def __init__(self, kind: str, shards: Sequence[Path], base: Path) -> None:
        """A shard's split is told from its name, or else from its folders below `base`."""
        self.listing = Listing(kind)
        self.by_split = self._by_split(shards, base)
        self.images = {split: StoredImages() for split in SPLITS}
        self._codes: dict[str, int] = {}
        self._first_seen: dict[str, str] = {}
        self._unlabelled = dict.fromkeys(SPLITS, 0)

    def _by_split(self, shards: Sequence[Path], base: Path) -> dict[str, list[Path]]:
        families: dict[str | None, list[list[Path]]] = {}
        for family in grouped(shards, lambda shard: _family(shard, base)):
            split = next(filter(None, map(split_of_file, reversed(_family(family[0], base)))), None)
            families.setdefault(split, []).append(family)
        if None in families and "train" not in families:
            families["train"] = families.pop(None)
        for family in families.pop(None, []):
            for shard in family:
                self.listing.skip(shard, "a shard of neither train, val nor test")
        for split, (first, *others) in families.items():
            if others:
                advice = "move one set away" if first[0].parent == others[0][0].parent else f"give {first[0].parent}"
                raise StudyError(f"{first[0]} and {others[0][0]} are of two sets of {split} shards; {advice}")
        return {split: families[split][0] for split in SPLITS if split in families}

    def code_of(self, label: str, split: str, where: str) -> int | None:
        """None if the image is unlabelled, and so is left out."""
        name = clean_name(label)
        if name.lower() in UNLABELLED:
            self._unlabelled[split] += 1
            return None
        if name not in self._codes:
            words = name.split()
            if name[0] + name[-1] in ("[]", "{}") or (len(words) > 1 and all(map(is_number, words))):
                raise StudyError(f'{where} has several labels, "{name[:60]}"; {ONE_LABEL}')
            self._codes[name] = len(self._codes)
            self._first_seen[name] = where
        return self._codes[name]

    def finished(self, class_names: Sequence[str] | None, named_by: object) -> Listing:
        """`class_names` name the labels, if those are numbers."""
        listing = self.listing
        for split, images in self.images.items():
            if split in self.by_split and not images.codes:
                first = self.by_split[split][0]
                if split != "test" or len(self.by_split) == 1:
                    raise StudyError(f"{first} has no image with a label; give a folder without the {split} shards")
                listing.skip(first, UNLABELLED_TEST)
            elif self._unlabelled[split]:
                listing.warnings.append(f"{self._unlabelled[split]:,} {split} images have no label, and are left out")
        listing.classes, labels = numbered_classes(list(self._codes), self._first_seen, listing.warnings)
        if class_names and all(map(is_number, self._codes)):
            listing.classes = classes_by_number([labels], [clean_name(name) for name in class_names], named_by)
        listing.parts = {split: images.part(labels) for split, images in self.images.items() if images.codes}
        return listing
