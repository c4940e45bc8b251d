"""Copies a packed dataset to a node's own disk, once for all the cells that run there."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.core.files import read_json
from scalestudy.core.locks import lock
from scalestudy.tasks.images.packed import DESCRIPTION

_BLOCK_BYTES = 16 << 20


def stage(folder: Path, place: str, beat: Callable[[], None]) -> dict[str, Path]:
    """Copy what training reads, and return the copies by the names of the originals."""
    expanded = os.path.expandvars(place)
    if "$" in expanded:
        raise StudyError(f"stage: {place} names a variable that is not set on this node")
    description = read_json(folder / DESCRIPTION)
    # Another release may pack the same dataset into other bytes, and an index fits only its own.
    version = hashlib.sha256((folder / DESCRIPTION).read_bytes()).hexdigest()[:8]
    target = Path(expanded).expanduser() / f"scalestudy-{os.getuid()}" / f"{folder.name}-{version}"
    split_files = [description["files"][split] for split in ("train", "val")]
    # Where there are decoded pixels, training never reads the records. Two splits may share one file.
    names = dict.fromkeys(files.get("pixels", files["records"]) for files in split_files)
    copies = {name: target / f"{number}-{Path(name).name}" for number, name in enumerate(names)}
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with lock(target / ".lock", "the worker that is staging the data"):
            for name, copy in copies.items():
                if not copy.is_file() or copy.stat().st_size != description["stamps"][name][0]:
                    _copy(folder / name, copy, beat)
    except OSError as error:
        raise StudyError(f"stage: the data cannot be copied to {target} ({error}); choose another folder") from error
    return copies


def _copy(original: Path, copy: Path, beat: Callable[[], None]) -> None:
    copy.unlink(missing_ok=True)  # A killed worker may have left a part of it.
    size, free = original.stat().st_size, shutil.disk_usage(copy.parent).free
    if size > free:
        raise OSError(f"{original.name} takes {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free")
    with original.open("rb") as source, copy.open("wb") as target:
        while block := source.read(_BLOCK_BYTES):
            target.write(block)
            beat()
