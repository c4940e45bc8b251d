"""The config's keys that are about images: a dataset's settings, the size of the input, and augmentation."""

from typing import Annotated

from pydantic import Field

from scalestudy.config.declaring import ConfigSection, axis, key
from scalestudy.config.values import Count, Fraction, OneOrMore, Seed, Text, Whole, one_of
from scalestudy.core.levels import AUGMENTATIONS
from scalestudy.tasks.images.dataset import DEFAULT_QUALITY

Augmentation = Annotated[str, one_of(AUGMENTATIONS)]


class ImageKeys(ConfigSection):
    """The keys of an experiment that shape the model's input."""

    image_size: OneOrMore[Count] | None = axis(
        None, default_text="the model's own", description="Images are resized to this square."
    )


class DatasetConfig(ConfigSection):
    source: Text = key(example="source: mnist-5k", description="The name of a known dataset, or a path.")
    val_fraction: Fraction = key(
        0.1, description="The part of the training images that is held out for validation, if the source has none."
    )
    test_fraction: Fraction = key(
        0.2, description="The part of the training images that is held out for the test, if the source has none."
    )
    split_seed: Seed = key(0, description="Chooses the held-out images.")
    val_as_test: bool | None = key(
        None,
        default_text="only for ImageNet",
        description="Tests on the source's validation split, and carves another for tuning and the target.",
    )
    resize: Annotated[Whole, Field(ge=1, le=8192)] | None = key(
        None, description="The shorter side of the packed images. Use 8/7 of the model's size: 256 for 224."
    )
    quality: Annotated[Whole, Field(ge=1, le=100)] = key(
        DEFAULT_QUALITY, description="The quality of the JPEGs that packing writes."
    )
    skip_bad: bool = key(
        False, description="Leaves out and counts the images that cannot be read, in place of failing."
    )
    root: Text | None = key(None, default_text="the manifest's folder", description="Where a manifest's paths start.")
    stage: Text | None = key(
        None, description="A folder on each node's own disk, such as `$TMPDIR`, to copy the packed data to."
    )
    pack_minutes: Count | None = key(
        None, default_text="20, or more by size", description="The time limit of the SLURM job that packs the dataset."
    )
    folder: Text | None = key(None, description="Holds a named dataset's files, as they were downloaded.")
    mirror: Text | None = key(None, description="Another address to download a named dataset's files from.")
    classes: Annotated[Whole, Field(ge=2, le=2**24)] | None = key(
        None, default_text="the model's own", description="The number of classes of `synthetic` data."
    )
    channels: Annotated[Whole, Field(ge=1, le=3)] | None = key(
        None,
        default_text="the model's own",
        description="The channels of `synthetic` data. Only the `lenet` models take any number.",
    )
