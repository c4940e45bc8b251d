"""`scalestudy pack`: any source to RecordIO."""

import argparse
import sys
from pathlib import Path

import numpy as np

from scalestudy.core.errors import StudyError
from scalestudy.core.files import write_json
from scalestudy.report.datasets import summary_lines
from scalestudy.tasks.images.named_datasets import SOURCES
from scalestudy.tasks.images.pack import Packer, Selection, publishing
from scalestudy.tasks.images.packed import DESCRIPTION
from scalestudy.tasks.images.sources import recognise
from scalestudy.tasks.images.sources.listing import SPLITS
from scalestudy.tasks.images.sources.records import CLASSES
from scalestudy.tasks.images.splits import carve
from scalestudy.tasks.images.threads import all_cores

_OUTPUTS = (*(f"{split}.{kind}" for split in SPLITS for kind in ("rec", "idx")), CLASSES, DESCRIPTION)


def pack(arguments: argparse.Namespace) -> None:
    source, out = Path(arguments.source), arguments.out
    named = arguments.source in SOURCES and not source.exists()
    if named:
        from scalestudy.tasks.images.sources.named import open_named

        _check_out(out, [])
        listing = open_named(arguments.source, mirror=arguments.mirror)
    else:
        found = recognise(source, arguments.root)
        _check_out(out, [source, *found.files])
        listing = found.open()
    selections = {split: Selection(split, np.arange(len(part.labels))) for split, part in listing.parts.items()}
    if "train" in selections:  # ImageRecordIter shuffles only within a chunk, so a file sorted by class trains badly.
        selections["train"] = Selection("train", carve(listing.parts["train"].labels, {}, seed=0)["train"])
    packer = Packer(listing, arguments.resize, arguments.quality, arguments.skip_bad, arguments.threads or all_cores())
    try:
        with publishing(out) as scratch:
            packer.pack(selections, scratch)
            write_json(scratch / DESCRIPTION, summary := packer.summary(None if named else source))
            for name in _OUTPUTS[:-1]:  # A split of an earlier source would not fit the new classes.
                (out / name).unlink(missing_ok=True)
    finally:
        (out / ".lock").unlink(missing_ok=True)
    wrote = f"Wrote {', '.join(f'{split}.rec' for split in selections)} and {CLASSES} to {out}"
    encoding = sys.stdout.encoding  # The work is done; a name that this locale lacks is no failure.
    print("\n".join([*summary_lines(summary), wrote]).encode(encoding, "backslashreplace").decode(encoding))


def _check_out(out: Path, inputs: list[Path]) -> None:
    if out.exists() and not out.is_dir():
        raise StudyError(f"{out} is a file; give a folder for the packed data")
    outputs = {(out / name).resolve() for name in ("", *_OUTPUTS)}
    if any(path.resolve() in outputs for path in inputs):
        raise StudyError(f"{out} holds the source; pack into another folder")
    if not (out / DESCRIPTION).exists() and (there := [name for name in _OUTPUTS if (out / name).exists()]):
        raise StudyError(f"{out / there[0]} was not written by `scalestudy pack`; move it, or pack into another folder")
