"""A study's dataset: a source, what is known of its content, and how it is to be split and packed."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

from scalestudy.tasks.images.named_datasets import SOURCES

DEFAULT_QUALITY = 95


@dataclass(frozen=True)
class Facts:
    """All that planning needs to know of a source."""

    content: tuple[str, ...]  # Checksums.
    images: int
    classes: int
    channels: int
    splits: tuple[str, ...]
    is_imagenet: bool = False
    side: int | None = None  # Of its first image, if that is small and square.

    @classmethod
    def of_named(cls, name: str) -> "Facts":
        source = SOURCES[name]
        content = tuple(source.checksums.values())
        return cls(
            content, source.images, source.classes, source.channels, source.splits, name == "imagenet", source.side
        )

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Facts":
        return replace(cls(**values), content=tuple(values["content"]), splits=tuple(values["splits"]))


@dataclass(frozen=True)
class Dataset:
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

    @property
    def side(self) -> int | None:
        """The size at which a model with none of its own takes the images. Photos have none either."""
        return self.resize if self.facts.side and self.resize else self.facts.side

    @property
    def own_splits(self) -> dict[str, str]:
        """The source's split behind each of the study's that is not carved."""
        return {"test" if split == "val" and self.val_as_test else split: split for split in self.facts.splits}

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
        """Of its packed folder. A path is left out, so that a source can move."""
        return f"{self.source if self.source in SOURCES else 'own'}-{self.digest}"

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Dataset":
        return replace(cls(**values), facts=Facts.from_json(values["facts"]))
