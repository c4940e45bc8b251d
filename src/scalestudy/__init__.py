"""Measures how deep-learning training scales over devices, and whether the speedup is real.

`scalestudy.load(path)` opens the results of a study or of an audit. docs/python.md shows what they offer.
"""

__version__ = "0.1.0"
__all__ = ["Results", "StudyError", "__version__", "load"]

TYPE_CHECKING = False  # In place of typing's, whose import every process of every cell would pay for.
if TYPE_CHECKING:
    from scalestudy.api import Results, StudyError, load


def __getattr__(name: str) -> object:
    """The API needs pandas, which a worker does not have. So it is imported only when it is first used."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from scalestudy import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
