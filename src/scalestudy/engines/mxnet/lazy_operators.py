"""Compiles each of MXNet's operators at its first call.

At every import MXNet writes the source of some 2,500 functions and compiles them all, which takes nearly half of the
import's time. A cell calls a few dozen. Their bytecode cannot be kept, since each has a memory address in its source.
"""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import FunctionType, ModuleType
from typing import Any

_GENERATORS = ("mxnet.ndarray.register", "mxnet.symbol.register")  # Each calls `exec(source, None, names)`.
_DEFINITION = re.compile(r"\s*def (\w+)\(")


def _stand_in(*arguments: Any, _compile: Callable[[], Callable[..., Any]], **options: Any) -> Any:
    """It has no closure and names no global, so that its code can run in any module, and be replaced."""
    return _compile()(*arguments, **options)


def _define_lazily(module: ModuleType, source: str, _: None, names: dict[str, Any]) -> None:
    """Do as `exec` would with the source of one function."""
    definition = _DEFINITION.match(source)
    if definition is None:
        exec(source, vars(module), names)
        return
    name = definition[1]
    operator = FunctionType(_stand_in.__code__, vars(module), name)

    def compile_in_place() -> FunctionType:
        """MXNet has by now put the operator into many modules. It becomes the real one, so later calls cost no more."""
        defined: dict[str, FunctionType] = {}
        exec(source, vars(module), defined)
        operator.__defaults__ = defined[name].__defaults__
        operator.__code__ = defined[name].__code__
        return operator

    operator.__qualname__ = name
    operator.__kwdefaults__ = {"_compile": compile_in_place}
    names[name] = operator


class _GeneratorLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["exec"] = partial(_define_lazily, module)  # It hides the built-in, in this module alone.
        super().exec_module(module)


class _GeneratorFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _GENERATORS else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _GeneratorLoader(name, spec.loader.path)
        return spec


@contextmanager
def lazy_operators() -> Iterator[None]:
    """Goes round the first import of MXNet."""
    finder = _GeneratorFinder()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
