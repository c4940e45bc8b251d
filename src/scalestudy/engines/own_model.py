"""`model: nets/mine.py:build`: calls a user's function for the model."""

import inspect
import random
import sys
from pathlib import Path
from typing import Any

import numpy as np

from scalestudy.core import own_code
from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError


def build(cell: Cell, path: Path | None, offered: dict[str, Any], model_type: type) -> Any:
    """The function gets those of the `offered` settings that it names, and must return a `model_type`."""
    if path is None:
        raise StudyError(f"the cell has its own model; give the file of {cell.model} with --model-file")
    name = cell.model.rpartition(":")[2]
    random.seed(cell.seed)  # Every worker must build the same weights, however the function draws them.
    np.random.seed(cell.seed)
    function = getattr(own_code.load(path, "own_model"), name, None)
    if not callable(function):
        raise StudyError(f"{path} has no function {name}")
    parameters = inspect.signature(function).parameters
    for key, parameter in parameters.items():
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if key not in offered and parameter.default is parameter.empty and not is_variadic:
            raise StudyError(f"{path}: {name} asks for `{key}`, and can be given only {', '.join(offered)}")
    net = function(**{key: value for key, value in offered.items() if key in parameters})
    sys.dont_write_bytecode = False  # `own_code.load` set it for the user's files, which have all been imported now.
    if not isinstance(net, model_type):
        raise StudyError(f"{path}: {name} returns {type(net).__name__}, not a {model_type.__name__} of {cell.engine}")
    return net
