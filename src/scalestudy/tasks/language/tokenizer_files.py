"""Finds a tokenizer.json, on disk or by a model's name, and reads what planning needs of it."""

import hashlib
import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scalestudy.core.errors import StudyError
from scalestudy.core.files import write_bytes
from scalestudy.installation import cache_folder
from scalestudy.tasks.language.facts import BYTE_TOKENIZER, BYTES, TokenizerFacts
from scalestudy.tasks.source_stamp import stamp_of

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

FILE_NAME = "tokenizer.json"
_MODEL_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
# What tokenizers call the end of a document. The first that one has among its special tokens is taken.
_END_TOKENS = (
    "<|end_of_text|>",
    "<|endoftext|>",
    "<\uff5cend\u2581of\u2581sentence\uff5c>",
    "<eos>",
    "</s>",
    "[EOS]",
    "[SEP]",
)


def survey_tokenizer(settings: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    """The `tokenizer`'s facts, and a stamp. A model's name keeps the content that it had when it was first planned."""
    name, end_token = settings["tokenizer"] or BYTES, settings["end_token"]
    if name == BYTES:
        if end_token:
            raise StudyError(f"end_token has no effect with `tokenizer: {BYTES}`; remove it")
        return {"tokenizer": asdict(BYTE_TOKENIZER)}
    path, revision = _path_of(name), None
    stamp = stamp_of([[path]])
    if "tokenizer" in earlier and (earlier.get("tokenizer_stamp") == stamp or not path.exists()):
        if not path.exists() and not earlier["tokenizer"]["revision"]:
            print(f"scalestudy: {name} is not there; it is taken to be as it was last seen", file=sys.stderr)
        return {key: earlier.get(key) for key in ("tokenizer", "tokenizer_stamp")}
    if not path.exists():
        if name.endswith(".json") or not _MODEL_NAME.fullmatch(name):
            raise StudyError(f"tokenizer: {path} does not exist")
        path, revision = _download(name, revision=None)
    content = _read(path)
    vocabulary, end_id = _vocabulary_and_end(_parse(content, name), name, end_token)
    facts = TokenizerFacts(name, _sha256(content), vocabulary, end_id, revision)
    return {"tokenizer": asdict(facts), "tokenizer_stamp": stamp}


def fetch(facts: TokenizerFacts) -> None:
    """Put a model's tokenizer into the cache that the nodes share, unless it is there."""
    if facts.revision is None:
        return
    kept = _kept_file(facts.content)
    if not kept.is_file() or _sha256(_read(kept)) != facts.content:
        _download(facts.name, facts.revision)


def load(facts: TokenizerFacts) -> "CompiledTokenizer":
    """The tokenizer that was planned, from its path or from the cache. It is never downloaded here."""
    content = _read(_kept_file(facts.content) if facts.revision else _path_of(facts.name))
    if _sha256(content) != facts.content:
        raise StudyError(f"the tokenizer {facts.name} has changed since this run was planned; run it again")
    return _parse(content, facts.name)


def _path_of(name: str) -> Path:
    path = Path(name).expanduser()
    return path / FILE_NAME if (path / FILE_NAME).exists() else path


def _kept_file(content_digest: str) -> Path:
    return cache_folder() / "tokenizers" / f"{content_digest}.json"


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read(path: Path) -> bytes:
    if path.is_dir():
        raise StudyError(f"tokenizer: the folder {path} has no {FILE_NAME}")
    try:
        return path.read_bytes()
    except OSError as error:
        raise StudyError(f"tokenizer: {path} cannot be read: {error.strerror}") from error


def _download(name: str, revision: str | None) -> tuple[Path, str]:
    """The file in our cache, and its commit. Hugging Face's own cache may be one that the nodes do not see."""
    import huggingface_hub

    try:
        downloaded = Path(huggingface_hub.hf_hub_download(name, FILE_NAME, revision=revision))
    except Exception as error:  # The client's errors, and those of its HTTP library, have no common class.
        reason = str(error).strip().partition("\n")[0]
        raise StudyError(
            f"tokenizer: {name} is not `{BYTES}` or a file here, and no {FILE_NAME} of such a model could be "
            f"downloaded from Hugging Face ({reason}); check the name, set HF_TOKEN for a gated model, or give the "
            "file's path"
        ) from error
    content = downloaded.read_bytes()
    kept = _kept_file(_sha256(content))
    write_bytes(kept, content)
    return kept, downloaded.parent.name  # The client keeps a file in snapshots/<commit>/.


def _parse(content: bytes, name: str) -> "CompiledTokenizer":
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_str(content.decode("utf-8-sig"))
        # A file may ask for these, for its model's input. They would cut documents, or fill them up.
        tokenizer.truncation = tokenizer.padding = None
        return tokenizer.compile()
    except ValueError as error:
        raise StudyError(f"tokenizer: the tokenizers library cannot use {name} as a {FILE_NAME} ({error})") from error


def _vocabulary_and_end(tokenizer: "CompiledTokenizer", name: str, end_token: str | None) -> tuple[int, int]:
    """A tokenizer that has no token for the end of a document gets one, after its last."""
    ids = tokenizer.get_vocab()
    if not ids:
        raise StudyError(f"tokenizer: {name} has no tokens; train it first")
    vocabulary = max(ids.values()) + 1  # Its ids may have gaps.
    if end_token:
        if end_token not in ids:
            raise StudyError(f"end_token: {name} has no token {end_token}")
        return vocabulary, ids[end_token]
    special = {token.content for token in tokenizer.added_tokens.values() if token.special}
    for token in _END_TOKENS:
        if token in special:
            return vocabulary, ids[token]
    return vocabulary + 1, vocabulary
