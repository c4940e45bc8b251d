"""Which files of packed images are copied to a node's own disk."""

from collections.abc import Callable
from pathlib import Path

from scalestudy.core.files import read_json
from scalestudy.tasks.interfaces import PACKED_DESCRIPTION
from scalestudy.tasks.staging import copy_to_node


def stage(folder: Path, place: str, beat: Callable[[], None]) -> dict[str, Path]:
    """Copy what training reads. Where there are decoded pixels, it never reads the records."""
    files = read_json(folder / PACKED_DESCRIPTION)["files"]
    names = [files[split].get("pixels", files[split]["records"]) for split in ("train", "val")]
    return copy_to_node(folder, names, place, beat)
