"""A study's datasets with their digests. A source is read again only when a name, a size or a time has changed."""

import hashlib
import sys
from dataclasses import asdict
from pathlib import Path

from scalestudy.config import schema
from scalestudy.config.refusals import unknown
from scalestudy.config.validation import datasets_of
from scalestudy.core.cell import SYNTHETIC
from scalestudy.core.errors import StudyError
from scalestudy.core.files import read_json, write_json
from scalestudy.store.root import Store
from scalestudy.tasks.images.dataset import Dataset, Facts
from scalestudy.tasks.images.named_datasets import SOURCES


def resolve(study: schema.Study, store: Store) -> dict[str, Dataset]:
    """Those that an experiment uses, without synthetic data."""
    found = {}
    used = {
        name for experiment in study.experiments.values() if not experiment.is_command for name in experiment.dataset
    }
    for name, settings in datasets_of(study).items():
        if name in used and settings.source != SYNTHETIC:
            try:
                found[name] = _dataset(settings, store)
            except StudyError as error:
                raise StudyError(f"datasets.{name}: {error}") from error
    return found


def _dataset(settings: schema.Dataset, store: Store) -> Dataset:
    facts = (
        Facts.of_named(settings.source) if settings.source in SOURCES else _facts(settings.source, settings.root, store)
    )
    if "train" not in facts.splits or facts.classes < 2:
        raise StudyError(f"{settings.source} has {'one class' if facts.classes < 2 else 'no training split'}")
    if settings.val_as_test and facts.splits != ("train", "val"):
        raise StudyError(f"val_as_test needs a source with train and val alone, not {' and '.join(facts.splits)}")
    # ImageNet's validation images are what papers report on.
    as_test = facts.is_imagenet and "val" in facts.splits if settings.val_as_test is None else settings.val_as_test
    own = settings.model_dump(exclude={"classes", "channels", "val_as_test", "pack_minutes"})
    dataset = Dataset(**own, facts=facts, val_as_test=as_test)
    for split in dataset.own_splits:
        if f"{split}_fraction" in settings.model_fields_set:
            raise StudyError(f"{split}_fraction has no effect, as {settings.source} gives that split; remove it")
    if sum(dataset.fractions.values()) >= 1:
        raise StudyError("val_fraction and test_fraction leave nothing to train on; make their sum less than 1")
    return dataset


def _facts(source: str, root: str | None, store: Store) -> Facts:
    from scalestudy.tasks.images import content, sources

    note = store.dataset_notes / f"source-{hashlib.sha256(ascii([source, root]).encode()).hexdigest()[:16]}.json"
    known = read_json(note) if note.exists() else {}
    if not (path := Path(source).expanduser()).exists():
        if known:  # Results may have been copied to another machine.
            print(f"scalestudy: {source} is not there; it is taken to be as it was last seen", file=sys.stderr)
            return Facts.from_json(known["facts"])
        names = "" if "/" in source else f", and as a name it is an {unknown('source', source, [SYNTHETIC, *SOURCES])}"
        raise StudyError(f"the source {source} does not exist{names}")
    found = sources.recognise(path, Path(root).expanduser() if root else None)
    listing = None if found.files else found.open()
    stamp = content.stamp_of(listing.files if listing else [found.files])
    if known.get("stamp") == stamp:
        return Facts.from_json(known["facts"])
    listing = listing or found.open()
    facts = Facts(
        content=(content.digest_of(listing),),
        images=sum(len(part.labels) for part in listing.parts.values()),
        classes=len(listing.classes),
        channels=listing.channels,
        splits=tuple(listing.parts),
        is_imagenet=listing.kind == sources.imagenet.KIND,
        side=content.small_side(listing),
    )
    write_json(note, {"stamp": stamp, "facts": asdict(facts)})
    return facts
