"""A study's dataset: a source, what is known of its content, and how it is to be split and packed."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.named_datasets import SOURCES

DEFAULT_QUALITY = 95


@dataclass(frozen=True)
class Facts:
    """All that planning needs to know of a source."""

    content: tuple[str, ...]  # The checksums of its files, or the digest of its images and labels.
    images: int
    classes: int
    channels: int
    splits: tuple[str, ...]
    is_imagenet: bool = False
    side: int | None = None  # The side of its first image, if that image is small and square.

    @classmethod
    def of_named(cls, name: str) -> "Facts":
        source = SOURCES[name]
        return cls(
            content=tuple(source.checksums.values()),
            images=source.images,
            classes=source.classes,
            channels=source.channels,
            splits=source.splits,
            is_imagenet=name == "imagenet",
            side=source.side,
        )

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Facts":
        return replace(cls(**values), content=tuple(values["content"]), splits=tuple(values["splits"]))


@dataclass(frozen=True)
class ImageDataset:
    """The `tasks.interfaces.Dataset` of images. Its fields but `facts` are keys of an entry under `datasets:`."""

    task: ClassVar[str] = "images"

    source: str  # A name from the catalogue, or a path.
    facts: Facts
    val_fraction: float = 0.1
    test_fraction: float = 0.2
    split_seed: int = 0
    val_as_test: bool = False
    resize: int | None = None
    quality: int = DEFAULT_QUALITY
    skip_bad: bool = False
    root: str | None = None
    folder: str | None = None
    mirror: str | None = None
    stage: str | None = None
    labels: str | None = None
    path_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    keep_untrained: bool = False

    @property
    def side(self) -> int | None:
        """The size at which a model with none of its own takes the images. Photos have none either."""
        return self.resize if self.facts.side and self.resize else self.facts.side

    @property
    def own_splits(self) -> dict[str, str]:
        """For each of the study's splits that is not carved, the source's split that serves as it."""
        renamed = {"val": "test"} if self.val_as_test else {}
        return {renamed.get(split, split): split for split in self.facts.splits}

    @property
    def fractions(self) -> dict[str, float]:
        """The splits that must be carved out of the source's training images."""
        wanted = {"val": self.val_fraction, "test": self.test_fraction}
        return {split: fraction for split, fraction in wanted.items() if split not in self.own_splits}

    @property
    def digest(self) -> str:
        identity: dict[str, Any] = {"content": self.facts.content, "carved": self.fractions, "seed": self.split_seed}
        neutral = {"val_as_test": False, "resize": None, "quality": DEFAULT_QUALITY}
        identity |= {key: getattr(self, key) for key, value in neutral.items() if getattr(self, key) != value}
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def name(self) -> str:
        """The name of its packed folder. A path is left out, so that a source can move."""
        return f"{self.source if self.source in SOURCES else 'own'}-{self.digest}"

    @classmethod
    def from_settings(cls, settings: dict[str, Any], given: Collection[str], facts: Facts) -> "ImageDataset":
        """Raise if the source cannot serve, or if one of the keys that were `given` would have no effect."""
        source, val_as_test = settings["source"], settings["val_as_test"]
        if facts.classes < 2:
            raise StudyError(f"{source} has one class")
        if "train" not in facts.splits:
            raise StudyError(f"{source} has no training split")
        if val_as_test and facts.splits != ("train", "val"):
            raise StudyError(f"val_as_test needs a source with train and val alone, not {' and '.join(facts.splits)}")
        if val_as_test is None:  # ImageNet's validation images are what papers report on.
            val_as_test = facts.is_imagenet and "val" in facts.splits
        values: dict[str, Any] = settings | {"facts": facts, "val_as_test": val_as_test}
        dataset = cls(**{field.name: values[field.name] for field in fields(cls)})
        for split in dataset.own_splits:
            if f"{split}_fraction" in given:
                raise StudyError(f"{split}_fraction has no effect, as {source} gives that split; remove it")
        if sum(dataset.fractions.values()) >= 1:
            raise StudyError("val_fraction and test_fraction leave nothing to train on; make their sum less than 1")
        return dataset

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "ImageDataset":
        return replace(cls(**values), facts=Facts.from_json(values["facts"]))
