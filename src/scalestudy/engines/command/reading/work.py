"""How much work a step holds: what the config declares, and what the program states."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from scalestudy.core.cell import Cell
from scalestudy.core.mesh import replicas
from scalestudy.engines.command import placeholders
from scalestudy.engines.command.output import Output
from scalestudy.engines.command.reading.events import Source
from scalestudy.engines.command.reading.names import STATED
from scalestudy.engines.command.stored_doubts import stored_doubt

_SETTING = (
    r"(?<![a-z])(?:accum(?:ulat(?:e|ion))?(?:[-_ ]?(?:grad[a-z]*|steps?|iter[a-z]*|batches|freq))*|grad[-_]?acc[a-z]*"
    r"(?:[-_]steps)?|acc[-_]steps|update[-_]freq|iter[-_]size|gas|n(?:um)?[-_]micro[-_]?(?:batches|steps))"
)
# The count follows its name, in a flag, a dictionary or a table; or comes first, in a sentence.
_ACCUMULATION = re.compile(
    rf"{_SETTING}['\"]?(?:[\s=:|│]|\.{{3}}\.*+)+['\"\[]?(\d{{1,6}})(?!\.?\d)"
    r"|\b(?:using|with|over|and) (\d{1,6}) (?:gradient[ -])?accumulation steps",
    re.IGNORECASE,
)
_LINES_OF_SETTINGS = 2000  # A program prints its settings before it trains.


@dataclass(frozen=True, kw_only=True)
class Work:
    global_batch: int  # 0 if nobody knows it.
    tokens_per_sample: int  # 0 if nobody knows it.
    stated: dict[str, int]


def work_of(cell: Cell, sources: Sequence[Source]) -> Work:
    """What the program states wins over what is declared."""
    stated: dict[str, int] = {}
    for source in reversed(sources):
        for event in source.having(*STATED):
            stated |= {name: int(event.figures[name]) for name in STATED if 1 <= event.figures.get(name, 0) < math.inf}
    batch_per_device = stated.get("batch_per_device", cell.batch_per_device)
    accumulation = stated.get("accumulation", cell.accumulation or 1)
    global_batch = cell.global_batch
    if "global_batch" in stated:
        global_batch = stated["global_batch"]
        of_one_pass = stated.get("batch_per_device", 0) * replicas(cell.devices, cell.tensor_parallel)
        if of_one_pass and global_batch % of_one_pass == 0:
            stated.setdefault("accumulation", global_batch // of_one_pass)
    elif stated.keys() & {"batch_per_device", "accumulation"}:
        global_batch = batch_per_device * accumulation * replicas(cell.devices, cell.tensor_parallel)
    length = stated.get("sequence_length") or cell.sequence_length or cell.tokens_per_sample
    return Work(global_batch=global_batch, tokens_per_sample=length, stated=stated)


def conflicts(cell: Cell, work: Work) -> Iterator[dict[str, Any]]:
    """Doubts where the program states something else than the config."""
    declared = {
        "accumulation": (cell.accumulation, work.stated.get("accumulation")),
        "sequence length": (cell.sequence_length or cell.tokens_per_sample, work.tokens_per_sample),
        "global batch": (cell.global_batch, work.global_batch),
    }
    for words, (expected, stated) in declared.items():
        if expected and stated and expected != stated:
            text = f"the program states {stated:,} as its {words}, and not {expected:,}"
            yield stored_doubt("batch_conflict", text, "Pass the setting on to the program, or correct it.")
            break
    if work.stated.get("devices", cell.devices) != cell.devices:
        text = f"the program states that it ran on {work.stated['devices']}"
        yield stored_doubt("not_one_job", text, "Have it run as one job on all the devices, or correct their number.")


def undeclared_accumulation(cell: Cell, output: Output, work: Work) -> Iterator[dict[str, Any]]:
    """A doubt if the command or the output speaks of accumulation. A step may then hold one batch or several."""
    is_told_the_total = placeholders.is_told_only_the_global_batch(cell)
    if cell.accumulation or work.stated.keys() & {"global_batch", "accumulation"} or is_told_the_total:
        return
    values = dict.fromkeys(placeholders.told_to(cell), "") | placeholders.values_of(cell)
    settings = " ".join([*placeholders.filled([*cell.command, *cell.env], values), *cell.params])
    places = [("command", [settings]), ("output", (line.text for line in islice(output.lines, _LINES_OF_SETTINGS)))]
    for place, texts in places:
        counts = (int(match[1] or match[2]) for text in texts for match in _ACCUMULATION.finditer(text))
        if count := next((count for count in counts if count > 1), None):
            text = f"its {place} speaks of an accumulation of {count}, but each step was counted as one batch"
            advice = "Declare it; or declare 1, if `step` counts single batches or `batch` includes it already."
            yield stored_doubt("unknown_work", text, advice, accumulation=count)
            return
