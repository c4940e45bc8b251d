"""Packs a source into RecordIO."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from scalestudy.data.catalogue import SOURCES, Dataset
from scalestudy.data.packed import DESCRIPTION, is_packed
from scalestudy.data.recordio import pack_image, write_records
from scalestudy.data.sources import Images, read_source
from scalestudy.data.splits import carve
from scalestudy.files import write_json, write_text
from scalestudy.locks import lock


def ensure_packed(dataset: Dataset, folder: Path) -> None:
    with lock(folder / ".lock", f"another job that is packing {dataset.source}"):
        if not is_packed(folder):
            _pack(dataset, folder)


def _pack(dataset: Dataset, folder: Path) -> None:
    source = SOURCES[dataset.source]
    splits = read_source(dataset)
    pool = splits["train"]
    for name, indices in carve(pool.labels, dataset.fractions, dataset.split_seed).items():
        splits[name] = Images(pool.pixels[indices], pool.labels[indices])
    for name, images in splits.items():
        write_records(folder / f"{name}.rec", _payloads(images))
    write_text(folder / "classes.txt", "".join(f"{name}\n" for name in source.class_names))
    levels = np.arange(256)
    counts = sum(np.bincount(image.ravel(), minlength=256) for image in splits["train"].pixels)
    mean = float(np.average(levels, weights=counts))
    std = float(np.average((levels - mean) ** 2, weights=counts) ** 0.5)
    write_json(
        folder / DESCRIPTION,
        {
            "source": dataset.source,
            "digest": dataset.digest,
            "mean": round(mean, 4),
            "std": round(std, 4),
            "images_per_class": {name: np.bincount(images.labels).tolist() for name, images in splits.items()},
        },
    )


def _payloads(images: Images) -> Iterator[bytes]:
    for key, (pixels, label) in enumerate(zip(images.pixels, images.labels, strict=True)):
        encoded = io.BytesIO()
        Image.fromarray(pixels).save(encoded, format="PNG", compress_level=1)  # JPEG would change the pixels.
        yield pack_image(key, int(label), encoded.getvalue())
