"""A user's own model or sync, as a config names it: FILE.py:NAME."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

from scalestudy.config.refusals import unknown
from scalestudy.core.errors import StudyError


def own_file(name: str) -> str | None:
    """The file of a model or a sync such as nets/mine.py:build. None for a built-in one."""
    match = re.fullmatch(r"(.+\.py):[A-Za-z_]\w*", name)
    return match[1] if match else None


def looks_like_own(name: str) -> bool:
    """Whether a name was meant as a user's own, even if it is not well formed."""
    return ".py" in name or ":" in name


@dataclass(frozen=True)
class SyncSignature:
    """The options that a user's class takes. The defaults are for a class whose `__init__` cannot be seen."""

    options: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    takes_any: bool = True

    def takes(self, option: str) -> bool:
        return self.takes_any or option in self.options


def signature_of(sync: str) -> SyncSignature:
    """The sync's file is only parsed, as it may import what the driver lacks."""
    path, _, name = sync.rpartition(":")
    classes = _classes_in(path)
    if name not in classes:
        raise StudyError(unknown("class", name, classes, f" in {path}") if classes else f"{path} defines no class")
    unsearched = [classes.pop(name)]  # The class, and then its bases in this file.
    while unsearched:
        definition = unsearched.pop(0)
        for node in definition.body:
            if isinstance(node, ast.FunctionDef) and node.name == "__init__":
                return _signature_from(node.args, sync)
        unsearched += [classes.pop(base) for base in map(ast.unparse, definition.bases) if base in classes]
    return SyncSignature()


def _classes_in(path: str) -> dict[str, ast.ClassDef]:
    try:
        module = ast.parse(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise StudyError(f"{path} cannot be read: {error.strerror}") from error
    except (SyntaxError, ValueError) as error:
        raise StudyError(f"{path} is not valid Python: {error}") from error
    return {node.name: node for node in module.body if isinstance(node, ast.ClassDef)}


def _signature_from(arguments: ast.arguments, sync: str) -> SyncSignature:
    positional = [argument.arg for argument in arguments.posonlyargs + arguments.args]
    if len(positional) < 2 and not arguments.vararg:
        raise StudyError(f"{sync} must take the worker first: `def __init__(self, worker, ...)`")
    # The first two are `self` and the worker, and the defaults belong to the last ones.
    options = positional[2:]
    required = positional[2 : len(positional) - len(arguments.defaults)]
    for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        options.append(argument.arg)
        if default is None:
            required.append(argument.arg)
    return SyncSignature(tuple(options), tuple(required), takes_any=arguments.kwarg is not None)
