"""WebDataset's shards: tar archives in which the files of one sample share their name up to its first dot."""

import gzip
import itertools
import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scalestudy.core.decoding import open_table
from scalestudy.core.errors import StudyError
from scalestudy.tasks.images.choices import Choices, setting
from scalestudy.tasks.images.formats import has_image_suffix
from scalestudy.tasks.images.sources.listing import Listing
from scalestudy.tasks.images.sources.manifest_columns import chosen_column, named_as, unclear_label
from scalestudy.tasks.images.sources.members import content_of, is_compressed, members
from scalestudy.tasks.images.sources.record_tables import text_of
from scalestudy.tasks.images.sources.shards import Shards

TAR_ENDINGS = (".tar", ".tar.gz", ".tgz")
CLASS_NAMES = ("classnames.txt", "classes.txt")
_PEEKED_MEMBERS = 16
_TEXT_ENDINGS = ("cls", "cls2", "class", "label", "txt", "text", "id", "index")


class _Name(NamedTuple):
    sample: str
    field: str  # What follows the first dot, in lower case and without .gz.

    @classmethod
    def of(cls, member: str) -> "_Name":
        folder, slash, name = member.rpartition("/")
        stem, _, field = name.partition(".")
        return cls(folder + slash + stem, field.lower().removesuffix(".gz"))

    @property
    def is_image(self) -> bool:
        return has_image_suffix(f".{self.field}")

    @property
    def is_text(self) -> bool:
        return self.field.rpartition(".")[2] in (*_TEXT_ENDINGS, "json")


class Peek(NamedTuple):
    """What an archive's first members show."""

    has_images: bool = False
    has_labels: bool = False


def peek(archive: Path) -> Peek:
    try:
        names = [_Name.of(member.name) for member, _ in itertools.islice(members(archive), _PEEKED_MEMBERS)]
    except StudyError:  # The reader of whatever it is taken for will say so.
        return Peek()
    with_image = {name.sample for name in names if name.is_image}
    has_labels = any(name.field == "cls" or (name.is_text and name.sample in with_image) for name in names)
    return Peek(bool(with_image) or has_labels, has_labels)


def open_webdataset(archives: Sequence[Path], base: Path, choices: Choices) -> Listing:
    shards = Shards("WebDataset's shards", archives, base)
    for split, paths in shards.by_split.items():
        for path in paths:
            _add_images(shards, split, path, _codes_in(shards, split, path, choices))
    names_file = next((base / name for name in CLASS_NAMES if (base / name).is_file()), None)
    return shards.finished(open_table(names_file).read().strip().splitlines() if names_file else None, names_file)


def _codes_in(shards: Shards, split: str, archive: Path, choices: Choices) -> dict[_Name, int | None]:
    """The code of the label of each image to read. Labels are read first, as a sample's files may lie far apart."""
    fields_by_sample: dict[str, dict[str, str]] = {}
    images: dict[str, list[str]] = {}
    for member, file in members(archive):
        name = _Name.of(member.name)
        if name.is_image:
            images.setdefault(name.sample, []).append(name.field)
        elif name.is_text:
            content = _unzipped(archive, member.name, content_of(archive, file))
            fields_by_sample.setdefault(name.sample, {}).update(_fields(archive, member.name, name.field, content))
    if images and not fields_by_sample.keys() & images.keys() and split != "test":
        has_folders = len({sample.rpartition("/")[0] for sample in images}) > 1
        advice = "unpack it, and give its folder" if has_folders else "add a .cls with its class for each"
        raise StudyError(f"{archive} has images, but no .cls or .json beside them; {advice}")
    codes = {}
    for sample, image_fields in images.items():
        where = f"{archive}: {sample}"
        image = _Name(sample, _image_field(image_fields, where, choices))
        codes[image] = shards.code_of(_label(fields_by_sample.get(sample, {}), split, where, choices), split, where)
    return codes


def _image_field(fields: list[str], where: str, choices: Choices) -> str:
    """Which of a sample's images is read. `fields` has the suffix of each."""
    distinct = sorted(set(fields))
    if len(distinct) < len(fields):
        raise StudyError(f"{where} is the name of several samples, so their labels are unclear; rename them")
    if choices.path_column:
        return distinct[chosen_column(where, "path_column", choices.path_column, distinct)]
    if len(fields) > 1:
        raise StudyError(f"{where} has several images; name one, as in {setting('path_column', fields[0])}")
    return fields[0]


def _fields(archive: Path, member: str, field: str, content: bytes) -> dict[str, str]:
    """A .json has a field for each of its keys."""
    if not field.endswith("json"):
        return {field: content.decode(errors="replace").strip()}
    try:
        record: Any = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise StudyError(f"{archive}: {member} is not JSON ({error}); get the shard again") from error
    return (
        {key: text_of(value) for key, value in record.items()} if isinstance(record, dict) else {field: text_of(record)}
    )


def _label(fields: dict[str, str], split: str, where: str, choices: Choices) -> str:
    names = list(fields)
    if not names:
        return ""
    if choices.label_column:
        if split == "test" and choices.label_column not in fields:
            return ""
        return fields[names[chosen_column(where, "label_column", choices.label_column, names)]]
    classes = [name for name in names if name.rpartition(".")[2] in ("cls", "cls2")]
    if len(classes) == 1:
        return fields[classes[0]]
    if not classes and (named := named_as("label", names)):
        return fields[names[named[0]]]
    if split == "test" and not classes:
        return ""
    raise unclear_label(where, classes or names)


def _add_images(shards: Shards, split: str, archive: Path, codes: dict[_Name, int | None]) -> None:
    images = shards.images[split]
    needs_copies = is_compressed(archive)
    for member, file in members(archive):
        code = codes.get(_Name.of(member.name))
        if code is None:
            continue
        if needs_copies or member.name.lower().endswith(".gz"):
            images.add_copy(archive, member.name, code, _unzipped(archive, member.name, content_of(archive, file)))
        else:
            images.add_in_place(archive, member.name, code, member.offset_data, member.size)


def _unzipped(archive: Path, member: str, content: bytes) -> bytes:
    try:
        return gzip.decompress(content) if member.lower().endswith(".gz") else content
    except (OSError, EOFError, zlib.error) as error:
        raise StudyError(f"{archive}: {member} is damaged ({error}); get the shard again") from error
