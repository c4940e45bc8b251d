"""Runs a module of this package under another environment's Python: `python boot.py MODULE ARGUMENTS...`.

PYTHONPATH cannot do this. The folder above an installed package is the driver's site-packages, whose numpy would
hide the one that the engine needs.
"""

import importlib.util
import runpy
import sys
from pathlib import Path


def main() -> None:
    package = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != package]
    spec = importlib.util.spec_from_file_location("scalestudy", package / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules["scalestudy"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
