"""What an image model is told and what it must give, on any engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError


def offered_settings(cell: Cell) -> dict[str, Any]:
    """The arguments that the function of a user's own model may ask for."""
    return {
        "classes": cell.classes,
        "channels": cell.channels,
        "image_size": cell.image_size,
        "engine": cell.engine,
        "num_classes": cell.classes,
    }


def one_image_shape(cell: Cell) -> tuple[int, int, int, int]:
    """The shape of a batch of one image, with which a new model is tried."""
    return 1, cell.channels, cell.image_size, cell.image_size


@contextmanager
def explaining_first_pass(cell: Cell, errors: tuple[type[Exception], ...]) -> Iterator[None]:
    """A known model fails its first pass only on too small an image. A user's own model shows its traceback."""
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
    """Raise unless the model's output for a batch of one image is a score for each class."""
    shape = tuple(getattr(output, "shape", ()))
    if shape != (1, cell.classes):
        given = f"an output of shape {shape[1:]}" if shape else f"a {type(output).__name__}"
        raise StudyError(
            f"{cell.model} gives {given} for an image; it must give a score for each of {cell.classes} classes"
        )
