"""Makes a study's packed folder: all three splits, and what lets a worker start at once."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from scalestudy.core.errors import StudyError
from scalestudy.core.files import write_json
from scalestudy.tasks.images.augment import SMALL_SIDE
from scalestudy.tasks.images.choices import Choices
from scalestudy.tasks.images.content import finished_digest
from scalestudy.tasks.images.dataset import ImageDataset
from scalestudy.tasks.images.named_datasets import SOURCES
from scalestudy.tasks.images.pack import Packer, Selection
from scalestudy.tasks.images.packed import Records, is_packed
from scalestudy.tasks.images.sources import recognise
from scalestudy.tasks.images.sources.listing import SPLITS, Listing
from scalestudy.tasks.images.sources.named import open_named
from scalestudy.tasks.images.splits import carve
from scalestudy.tasks.images.threads import all_cores
from scalestudy.tasks.interfaces import PACKED_DESCRIPTION
from scalestudy.tasks.packed_folder import publishing, seals

MEASURED_PHOTOS = 256  # This many photos give the pixels' mean and deviation. Small images are all counted.
SAMPLES, SAMPLE_SIDE = 12, 96  # The number and the size of the images that the report shows.


def ensure_packed(dataset: ImageDataset, folder: Path) -> None:
    with publishing(folder) as scratch:
        if not is_packed(folder):
            _pack(dataset, scratch)


def _pack(dataset: ImageDataset, folder: Path) -> None:
    path = None if dataset.source in SOURCES else Path(dataset.source).expanduser()
    if path:
        listing = recognise(path, Choices.of(vars(dataset))).open()
    else:
        listing = open_named(dataset.source, dataset.folder, dataset.mirror)
    changed = StudyError(f"{dataset.source} has changed since this run was planned; run it again")
    if tuple(listing.parts) != dataset.facts.splits:
        raise changed
    hashes = 0 if path else None  # A named source has been checked against its checksums, so it needs no digest.
    packer = Packer(
        listing, dataset.resize, dataset.quality, dataset.skip_bad, all_cores(), in_place=True, hashes=hashes
    )
    packer.pack(_selections(dataset, listing), folder)
    if packer.hashes is not None and (finished_digest(listing, packer.hashes),) != dataset.facts.content:
        raise changed
    channels = dataset.facts.channels
    records = {
        split: Records(folder / file, packer.indexes[split], channels, file.is_absolute())
        for split, file in packer.files.items()
    }
    are_small = len(packer.shapes) == 1 and max(max(packer.shapes)) <= SMALL_SIDE
    files = {}
    for split, split_records in records.items():
        files[split] = {"records": str(packer.files[split]), "index": f"{split}.index.npy"}
        np.save(folder / files[split]["index"], packer.indexes[split])
        if are_small:
            files[split]["pixels"] = f"{split}.pixels.npy"
            _write_pixels(split_records, folder / files[split]["pixels"])
    description = packer.summary(path) | {"digest": dataset.digest, "channels": channels, "files": files}
    description |= {"carved": sorted(dataset.fractions), "samples": _samples(records["train"], listing)}
    description |= _mean_and_deviation(records["train"], folder / files["train"]["pixels"] if are_small else None)
    description |= seals(folder, (name for names in files.values() for name in names.values()))
    write_json(folder / PACKED_DESCRIPTION, description)


def _selections(dataset: ImageDataset, listing: Listing) -> dict[str, Selection]:
    """Which of the source's images go into each split."""
    selections = {
        split: Selection(part, np.arange(len(listing.parts[part].labels))) for split, part in dataset.own_splits.items()
    }
    carved = carve(listing.parts["train"].labels, dataset.fractions, dataset.split_seed)
    selections |= {split: Selection("train", indices) for split, indices in carved.items()}
    return {split: selections[split] for split in SPLITS}


def _write_pixels(records: Records, path: Path) -> None:
    """Write the decoded images as one array, by image, channel, row and column."""
    rows, columns, channels = records.image(0).shape
    with path.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(records.labels), channels, rows, columns)}
        np.lib.format.write_array_header_1_0(file, header)
        for index in range(len(records.labels)):
            file.write(records.image(index).transpose(2, 0, 1).tobytes())


def _mean_and_deviation(records: Records, pixels: Path | None) -> dict[str, float]:
    count = len(records.labels)
    if pixels:
        blocks = (np.load(pixels, mmap_mode="r")[start : start + 256] for start in range(0, count, 256))
    else:
        blocks = (records.image(index) for index in range(min(count, MEASURED_PHOTOS)))
    levels = np.arange(256)
    counts = sum(np.bincount(block.ravel(), minlength=256) for block in blocks)
    mean = float(np.average(levels, weights=counts))
    deviation = float(np.average((levels - mean) ** 2, weights=counts) ** 0.5)
    return {"mean": round(mean, 4), "std": round(deviation, 4) or 1}  # Images of one colour must not be divided by 0.


def _samples(records: Records, listing: Listing) -> list[dict[str, Any]]:
    """A few images, read as training reads them, so that a person can see that they fit their labels."""
    labels, firsts = np.unique(records.labels, return_index=True)
    samples = []
    for place in np.unique(np.linspace(0, len(labels) - 1, SAMPLES).round().astype(int)).tolist():
        pixels = records.image(firsts[place])
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        image.thumbnail((SAMPLE_SIDE, SAMPLE_SIDE))
        file = io.BytesIO()
        image.save(file, "JPEG", quality=90)
        samples.append({"class": listing.classes[labels[place]], "jpeg": base64.b64encode(file.getvalue()).decode()})
    return samples
