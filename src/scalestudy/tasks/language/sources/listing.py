"""Which files of a source hold its corpus, in which format, and for which split."""

import os
import re
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.core.words import counted
from scalestudy.tasks.language.facts import SPLITS
from scalestudy.tasks.source_stamp import stamp_of


class Format(Enum):
    TEXT = "text"
    JSON_LINES = "JSON Lines"
    PARQUET = "Parquet"
    TOKENS = "tokens"


COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zstd")
_FORMATS = {
    **dict.fromkeys((".txt", ".text", ".md", ".rst", ".raw", ".tokens"), Format.TEXT),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), Format.JSON_LINES),
    ".parquet": Format.PARQUET,
    **dict.fromkeys((".bin", ".npy"), Format.TOKENS),
}
_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".rec"}
_UNREAD_SUFFIXES = {".csv", ".tsv", ".arrow", ".zip", ".tar", ".tgz", ".npz", ".pdf", ".docx", ".xlsx"}
# The files that are published beside a corpus, and are no part of it.
_ABOUT_THE_CORPUS = re.compile(
    r"(readme|licen[cs]e)(\.\w+)?|(tokenizer\w*|config|dataset(_\w+)?|state|vocab|special_tokens_map)\.json"
    r"|(merges|vocab)\.txt",
    re.IGNORECASE,
)
_SHARD_NUMBER = re.compile(r"-\d+-of-\d+.*")  # As in Hugging Face's train-00000-of-00004.parquet.
_LEAST_SHARE_OF_TEXT = 0.1  # Two bytes for each token of a text take over a third of its size.
_SPLIT_OF_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Listing:
    splits: dict[str, list[Path]]  # The source's own, each in the order of its files' names.
    left_out: list[Path]  # The other files of a folder.

    @property
    def files(self) -> list[Path]:
        return [file for files in self.splits.values() for file in files]

    @property
    def formats(self) -> list[Format]:
        present = set(map(format_of, self.files))
        return [kind for kind in Format if kind in present]

    @property
    def is_tokenised(self) -> bool:
        return format_of(self.files[0]) is Format.TOKENS

    def stamp(self) -> str:
        """It changes whenever one of the files may have."""
        indexes = [file.with_suffix(".idx") for file in self.files] if self.is_tokenised else []
        return stamp_of([self.files, indexes])


def _suffix(file: Path) -> str:
    """The suffix under that of any compression."""
    return (Path(file.stem) if file.suffix.lower() in COMPRESSIONS else file).suffix.lower()


def format_of(file: Path) -> Format:
    return _FORMATS.get(_suffix(file), Format.TEXT)


def holds_only_text(source: Path) -> bool:
    """Whether the names of its files show text, and nothing else."""
    files = _files_under(source) if source.is_dir() else [source]
    return bool(files) and all(_FORMATS.get(_suffix(file)) not in (None, Format.TOKENS) for file in files)


def list_source(source: Path, prefers_text: bool) -> Listing:
    """A folder with both tokens and the text that they were made from gives the tokens, unless text is preferred."""
    if not source.is_dir():
        return Listing({"train": [_single_file(source)]}, [])
    files = _files_under(source)
    candidates = [file for file in files if _suffix(file) in _FORMATS and not _ABOUT_THE_CORPUS.fullmatch(file.name)]
    if sum(_suffix(file) in _IMAGE_SUFFIXES for file in files) > len(candidates):
        raise _holds_images(source)
    tokens = [file for file in candidates if format_of(file) is Format.TOKENS]
    texts = [file for file in candidates if format_of(file) is not Format.TOKENS]
    without_json = [file for file in texts if _suffix(file) != ".json"]
    if without_json and 2 * size_bytes_of(without_json) >= size_bytes_of(texts):  # The JSON only describes the text.
        texts = without_json
    if tokens and not prefers_text and size_bytes_of(tokens) < _LEAST_SHARE_OF_TEXT * size_bytes_of(texts):
        raise StudyError(
            f"{source} holds text, and {tokens[0].relative_to(source)} is too small to be its tokens; set `tokenizer` "
            "to read the text, or give the token files a folder of their own"
        )
    chosen = (texts or tokens) if prefers_text else (tokens or texts)
    if not chosen:
        raise StudyError(f"{source} holds no text or tokens; the files that are read end in {', '.join(_FORMATS)}")
    used = {*chosen, *(file.with_suffix(".idx") for file in tokens)}
    left_out = [file for file in files if file not in used and not _ABOUT_THE_CORPUS.fullmatch(file.name)]
    return Listing(_by_split(source, chosen), left_out)


def size_bytes_of(files: list[Path]) -> int:
    """A broken link counts as empty. Reading it says what is wrong."""
    return sum(file.stat().st_size for file in files if file.exists())


def _holds_images(source: Path) -> StudyError:
    return StudyError(f"{source} holds images, and a language model learns from text; change the source or the model")


def _single_file(source: Path) -> Path:
    suffix = _suffix(source)
    if suffix in _IMAGE_SUFFIXES:
        raise _holds_images(source)
    if suffix in _UNREAD_SUFFIXES:
        raise StudyError(f"{source}: a {suffix} file is not read; unpack it, or save it as text, JSON Lines or Parquet")
    return source.with_suffix(".bin") if suffix == ".idx" else source


def _files_under(folder: Path) -> list[Path]:
    """In the order of their names, without hidden ones. Links are followed, each folder once."""

    def refuse(error: OSError) -> None:
        raise StudyError(f"{error.filename} cannot be read: {error.strerror}") from error

    files, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real_parent = Path(parent).resolve()
        if real_parent in seen:
            folders.clear()
            continue
        seen.add(real_parent)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files)


def _by_split(folder: Path, files: list[Path]) -> dict[str, list[Path]]:
    """A word in a name, as in `wiki.valid.txt`, counts only if every file has one: a book may be about a train."""
    split_of = {file: _split_mentioned(file.relative_to(folder)) for file in files}
    if None in split_of.values():
        split_of = {file: _split_named(file.relative_to(folder)) for file in files}
    unassigned = [file for file, split in split_of.items() if split is None]
    if unassigned and "train" in split_of.values():  # Such a file is often the whole, from which the splits were cut.
        raise StudyError(
            f"{folder} has a training split, and {counted(len(unassigned), 'file')} of no split, such as "
            f"{unassigned[0].relative_to(folder)}; move each into train/, or out of the folder"
        )
    splits = {split: [file for file in files if (split_of[file] or "train") == split] for split in SPLITS}
    if not splits["train"]:
        raise StudyError(f"{folder} has no training split: the names of all its files speak of validation or a test")
    return {split: members for split, members in splits.items() if members}


def _split_named(path: Path) -> str | None:
    """The split that is the whole name of a shard, or of the outermost folder or file."""
    name = _SHARD_NUMBER.sub("", path.name) if _SHARD_NUMBER.search(path.name) else ""
    return _SPLIT_OF_WORD.get(path.parts[0].partition(".")[0].lower()) or _SPLIT_OF_WORD.get(name.lower())


def _split_mentioned(path: Path) -> str | None:
    """The split of the outermost folder that names one, or else that of the last such word in the file's name."""
    for part in path.parts:
        if words := [word for word in re.findall("[a-z]+", part.lower()) if word in _SPLIT_OF_WORD]:
            return _SPLIT_OF_WORD[words[-1]]
    return None
