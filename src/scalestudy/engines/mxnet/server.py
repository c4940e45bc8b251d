"""A parameter server or its scheduler: `python -m scalestudy.engines.mxnet.server`, with the DMLC variables set."""

import importlib
import os
import sys
from typing import Any

from scalestudy.engines.imports import without_extras
from scalestudy.engines.mxnet.lazy_operators import lazy_operators


def _die(unraisable: Any) -> None:
    """A server calls its optimiser from C, which drops an exception and serves the old weights as if they were new."""
    sys.__unraisablehook__(unraisable)
    if "updater" in repr(unraisable.object) or "controller" in repr(unraisable.object):
        sys.stderr.flush()
        os._exit(1)


if __name__ == "__main__":
    sys.unraisablehook = _die
    # Under these roles, importing MXNet serves until the workers have left, and then exits.
    with without_extras(), lazy_operators():
        importlib.import_module("mxnet")
