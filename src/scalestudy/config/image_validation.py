"""What a config must satisfy about the settings of its image datasets."""

from collections.abc import Iterator
from pathlib import Path

from scalestudy.config.image_keys import DatasetConfig
from scalestudy.config.schema import Study
from scalestudy.core.cell import SYNTHETIC
from scalestudy.tasks.images.named_datasets import SOURCES

_OF_SYNTHETIC = {"classes", "channels"}
_OF_SOME_SOURCES = {"root", "folder", "mirror"}


def datasets_of(study: Study) -> dict[str, DatasetConfig]:
    """An experiment may name a source directly, unless the study gives that name a meaning of its own."""
    return {source: DatasetConfig(source=source) for source in (SYNTHETIC, *SOURCES)} | study.datasets


def dataset_problems(dataset: DatasetConfig) -> Iterator[str]:
    for key in sorted(dataset.model_fields_set - _keys_for(dataset.source)):
        yield f"{key}: has no effect on {dataset.source}; remove it"
    if dataset.source in SOURCES and not dataset.folder and Path(dataset.source).is_dir():
        yield (
            f"source: {dataset.source} is both a known dataset and a folder here; write ./{dataset.source} for the "
            "folder, or rename it"
        )


def _keys_for(source: str) -> set[str]:
    """The keys of a dataset that have an effect on its source."""
    if source == SYNTHETIC:
        return {"source", *_OF_SYNTHETIC}
    keys = DatasetConfig.model_fields.keys() - _OF_SYNTHETIC - _OF_SOME_SOURCES
    if source not in SOURCES:
        return keys | {"root"}
    if SOURCES[source].url:
        return keys | {"folder", "mirror"}
    if source == "imagenet":
        return keys | {"folder"}
    return keys
