"""A user's own files, whose content is part of a cell's name."""

import hashlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

from scalestudy.core.errors import StudyError


def digest(paths: Sequence[str]) -> str:
    """The digest of those files and folders, which does not depend on where they lie. It is empty for no paths."""
    if not paths:
        return ""
    combined = hashlib.sha256()
    for given in paths:
        for name, path in _files(given):
            try:
                combined.update(f"{name!a} {hashlib.sha256(path.read_bytes()).hexdigest()}\n".encode())
            except OSError as error:
                raise StudyError(f"{path} cannot be read: {error.strerror}") from error
    return combined.hexdigest()[:16]


def _files(given: str) -> Iterator[tuple[str, Path]]:
    """The file, or each file in the folder, with its name from that folder on."""
    top = Path(given).expanduser()
    if not top.is_dir():
        yield top.name, top
        return
    if Path.cwd().is_relative_to(top.resolve()):
        raise StudyError(f"{given} holds the study's results, which change with every run; list its files instead")
    for path in sorted(top.iterdir()):
        if not path.name.startswith(".") and path.name != "__pycache__":
            yield from ((f"{top.name}/{name}", file) for name, file in _files(str(path)))


def check_unchanged(paths: Sequence[str], expected: str) -> None:
    if digest(paths) != expected:
        raise StudyError(
            f"{' or '.join(paths)} has been edited since the cell was planned, so the result would be filed under the "
            "old code's name; run the study again"
        )


def load(path: Path, name: str) -> ModuleType:
    """Run the file as a module of that name, which may import its neighbours."""
    # Python checks cached bytecode by the source's size and whole seconds, so it would miss a quick edit.
    sys.dont_write_bytecode = True
    sys.path.append(str(path.absolute().parent))
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module
