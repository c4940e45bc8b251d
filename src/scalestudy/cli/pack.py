"""`scalestudy pack`: any source to RecordIO."""

import argparse
import sys
from pathlib import Path

import numpy as np

from scalestudy.core.errors import StudyError
from scalestudy.core.files import write_json
from scalestudy.report.data_summary import summary_lines
from scalestudy.tasks.images.named_datasets import SOURCES
from scalestudy.tasks.images.pack import Packer, Selection, publishing
from scalestudy.tasks.images.packed import DESCRIPTION
from scalestudy.tasks.images.sources import recognise
from scalestudy.tasks.images.sources.listing import SPLITS
from scalestudy.tasks.images.sources.records import CLASSES
from scalestudy.tasks.images.splits import carve
from scalestudy.tasks.images.threads import all_cores

_DATA_FILES = (*(f"{split}.{suffix}" for split in SPLITS for suffix in ("rec", "idx")), CLASSES)
_ALL_FILES = (*_DATA_FILES, DESCRIPTION)


def pack(arguments: argparse.Namespace) -> None:
    out = arguments.out
    is_named = arguments.source in SOURCES and not Path(arguments.source).exists()
    path = None if is_named else Path(arguments.source)
    if path:
        source = recognise(path, arguments.root)
        _check_out_folder(out, inputs=[path, *source.files])
        listing = source.open()
    else:
        from scalestudy.tasks.images.sources.named import open_named

        _check_out_folder(out, inputs=[])
        listing = open_named(arguments.source, mirror=arguments.mirror)

    selections = {split: Selection(split, np.arange(len(part.labels))) for split, part in listing.parts.items()}
    if "train" in selections:  # ImageRecordIter shuffles only within a chunk, so a file sorted by class trains badly.
        shuffled = carve(listing.parts["train"].labels, fractions={}, seed=0)["train"]
        selections["train"] = Selection("train", shuffled)
    packer = Packer(listing, arguments.resize, arguments.quality, arguments.skip_bad, arguments.threads or all_cores())
    try:
        with publishing(out) as scratch:
            packer.pack(selections, scratch)
            summary = packer.summary(path)
            write_json(scratch / DESCRIPTION, summary)
            for name in _DATA_FILES:  # A split of an earlier source would not fit the new classes.
                (out / name).unlink(missing_ok=True)
    finally:
        (out / ".lock").unlink(missing_ok=True)

    record_files = ", ".join(f"{split}.rec" for split in selections)
    message = "\n".join([*summary_lines(summary), f"Wrote {record_files} and {CLASSES} to {out}"])
    # The work is done, so a name that this locale cannot write is escaped, and is no failure.
    print(message.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def _check_out_folder(out: Path, inputs: list[Path]) -> None:
    """Refuse a folder in which packing would replace its own source, or files that it did not write."""
    if out.exists() and not out.is_dir():
        raise StudyError(f"{out} is a file; give a folder for the packed data")
    outputs = {out.resolve(), *((out / name).resolve() for name in _ALL_FILES)}
    if any(path.resolve() in outputs for path in inputs):
        raise StudyError(f"{out} holds the source; pack into another folder")
    if not (out / DESCRIPTION).exists():
        for name in _DATA_FILES:
            if (out / name).exists():
                raise StudyError(
                    f"{out / name} was not written by `scalestudy pack`; move it, or pack into another folder"
                )
