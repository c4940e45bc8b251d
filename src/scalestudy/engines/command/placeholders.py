"""The `{names}` in a command. They are filled after it is split into words, so a value is never split or run."""

import re
from collections.abc import Iterable, Mapping, Sequence

from scalestudy.core.cell import Cell

# Braces round anything but a name are left alone, and so are a shell's ${NAME}. {{name}} gives {name}.
_PLACEHOLDER = re.compile(r"\{(?P<literal>\{\w+\})\}|(?<!\$)\{(?P<name>[A-Za-z_]\w*)\}")
# The placeholders that the cell fills, those that differ by process, and those that only name what is run.
OF_CELL = ("devices", "nodes", "batch_per_device", "global_batch", "lr", "seed", "epochs", "warmup_epochs", "steps")
OF_PROCESS = ("output_dir", "node_rank", "devices_per_node", "master_addr", "master_port")
LABELS = ("model", "dataset", "sync")


def used_in(words: Iterable[str]) -> set[str]:
    return {match["name"] for word in words for match in _PLACEHOLDER.finditer(word) if match["name"]}


def values_of(cell: Cell) -> dict[str, str]:
    """The text of each placeholder in `OF_CELL`, and of each of the cell's params."""
    derived = {"nodes": len(cell.layout), "steps": cell.untimed_steps + cell.steps}
    numbers = {name: derived[name] if name in derived else getattr(cell, name) for name in OF_CELL}
    params = dict(setting.split("=", 1) for setting in cell.params)
    return {name: f"{number:.12g}" for name, number in numbers.items()} | params


def filled(words: Sequence[str], values: Mapping[str, str]) -> list[str]:
    return [_PLACEHOLDER.sub(lambda match: match["literal"] or values[match["name"]], word) for word in words]
