"""The `{names}` in a command. They are filled after it is split into words, so a value is never split or run."""

import re
from collections.abc import Iterable, Mapping, Sequence

from scalestudy.core.cell import Cell

# Braces round anything but a name are left alone, and so are a shell's ${NAME}. {{name}} gives {name}.
_PLACEHOLDER = re.compile(r"\{(?P<literal>\{\w+\})\}|(?<!\$)\{(?P<name>[A-Za-z_]\w*)\}")
# The placeholders that the cell fills, those that differ by process, and those that only name what is run.
OF_CELL = (
    *("devices", "nodes", "batch_per_device", "global_batch", "lr", "seed"),
    *("epochs", "warmup_epochs", "steps", "seconds", "accumulation", "sequence_length", "tensor_parallel"),
)
OF_PROCESS = ("output_dir", "node_rank", "devices_per_node", "master_addr", "master_port")
LABELS = ("model", "dataset", "sync")


def used_in(words: Iterable[str]) -> set[str]:
    return {match["name"] for word in words for match in _PLACEHOLDER.finditer(word) if match["name"]}


def told_to(cell: Cell) -> set[str]:
    """The placeholders that reach the cell's program."""
    return used_in([*cell.command, *cell.env])


def is_told_only_the_global_batch(cell: Cell) -> bool:
    """Such a program may split its global batch as it likes."""
    told = told_to(cell)
    return "global_batch" in told and "batch_per_device" not in told


def values_of(cell: Cell, extra_steps: int = 0) -> dict[str, str]:
    """The text of each placeholder in `OF_CELL`, and of each of the cell's params."""
    derived = {
        "nodes": len(cell.layout),
        "steps": cell.untimed_steps + cell.steps + extra_steps,
        "accumulation": cell.accumulation or 1,
        "tensor_parallel": cell.tensor_parallel or 1,
    }
    numbers = {name: derived[name] if name in derived else getattr(cell, name) for name in OF_CELL}
    params = dict(setting.split("=", 1) for setting in cell.params)
    return {name: f"{number:.12g}" for name, number in numbers.items()} | params


def filled_text(text: str, values: Mapping[str, str]) -> str:
    """A placeholder that has no value yet is left as it is."""
    return _PLACEHOLDER.sub(lambda match: match["literal"] or values.get(match["name"], match[0]), text)


def filled(words: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """A word that an empty value leaves empty gives no argument, so that a param can switch a flag off."""
    return [text for word in words if (text := filled_text(word, values)) or not word]


def variables_of(cell: Cell, values: Mapping[str, str]) -> dict[str, str]:
    """The cell's `env`, filled in."""
    settings = (setting.split("=", 1) for setting in cell.env)
    return {name: filled_text(value, values) for name, value in settings}
