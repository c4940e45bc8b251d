"""`model: nets/mine.py:build`: calls a user's function, and checks what any model gives."""

import inspect
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from scalestudy.core import own_code
from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError


def build(cell: Cell, path: Path | None, kind: type) -> Any:
    """The function gets those of the settings that it names."""
    if path is None:
        raise StudyError(f"the cell has its own model; give the file of {cell.model} with --model-file")
    name = cell.model.rpartition(":")[2]
    random.seed(cell.seed)  # Every worker must build the same weights, however the function draws them.
    np.random.seed(cell.seed)
    if not callable(function := getattr(own_code.load(path, "own_model"), name, None)):
        raise StudyError(f"{path} has no function {name}")
    offered = {key: getattr(cell, key) for key in ("classes", "channels", "image_size", "engine")}
    offered["num_classes"] = cell.classes
    taken = inspect.signature(function).parameters
    for key, parameter in taken.items():
        if key not in offered and parameter.default is parameter.empty and "*" not in str(parameter):
            raise StudyError(f"{path}: {name} asks for `{key}`, and can be given only {', '.join(offered)}")
    net = function(**{key: value for key, value in offered.items() if key in taken})
    sys.dont_write_bytecode = False
    if not isinstance(net, kind):
        raise StudyError(f"{path}: {name} returns {type(net).__name__}, not a {kind.__name__} of {cell.engine}")
    return net


@contextmanager
def explained(cell: Cell, errors: tuple[type[Exception], ...]) -> Iterator[None]:
    """A known model fails its first pass only on too small an image. A user's own shows its traceback."""
    try:
        yield
    except errors as error:
        if cell.has_own_model:
            raise
        raise StudyError(
            f"{cell.model} cannot take images of {cell.image_size} pixels; remove or raise `image_size` "
            f"({str(error).strip().splitlines()[-1]})"
        ) from error


def check_output(cell: Cell, output: Any) -> None:
    """Of one image."""
    if (shape := tuple(getattr(output, "shape", ()))) != (1, cell.classes):
        found = f"an output of shape {shape[1:]}" if shape else f"a {type(output).__name__}"
        raise StudyError(
            f"{cell.model} gives {found} for an image; it must give a score for each of {cell.classes} classes"
        )
