"""What each line of a table of language-model runs states, before any blank is filled."""

import re
import statistics
from collections.abc import Mapping
from typing import Any

from scalestudy.layouts.records import Recompute
from scalestudy.results.published.decimals import Figures
from scalestudy.results.published.grid import Line
from scalestudy.results.published.layout_columns import (
    MEMORIES,
    RESULTS,
    SOFTWARE,
    SPEEDS,
    layout_columns,
)
from scalestudy.results.published.sheet import Sheet
from scalestudy.results.published.statuses import HAS_FINISHED, HAS_NO_MEMORY

Stated = dict[str, Any]  # By column, without those that are blank.
DONE, OUT_OF_MEMORY = "done", "out_of_memory"

_YES, _NO = "true|t|yes|y|on|1|enabled", "false|f|no|n|off|0|disabled"
_FLAG = {True: _YES, False: _NO}
# The values of the columns of words, each with its spellings in lower case and without spaces, dashes or underscores.
_WORDS: dict[str, Mapping[Any, str]] = {
    "gated_mlp": _FLAG,
    "tied": _FLAG,
    "sequence_parallel": _FLAG,
    "recompute": {
        Recompute.NONE: f"none|{_NO}",
        Recompute.SELECTIVE: "selective|sel|partial|sac",
        Recompute.FULL: f"full|all|{_YES}",
    },
    "zero_stage": {
        0: "(?:zero|stage)?0|none|ddp|noshard",
        1: "(?:zero|stage)?1",
        2: "(?:zero|stage)?2|shardgradop",
        3: "(?:zero|stage)?3|fsdp2?|fullshard",
    },
    "precision": {
        "fp32": "(?:fp|f|float)?32",
        "tf32": "tf32",
        "fp16": "(?:amp)?(?:fp|f|float)16(?:mixed)?|half",
        "bf16": "(?:amp)?(?:bf|bfloat)16(?:mixed)?",
        "fp8": "(?:amp|mx)?(?:fp|float)8(?:mixed|hybrid|e4m3|e5m2)?",
    },
    "device_kind": {"cpu": "cpu", "gpu": "gpu"},
}
_TEXTS = (*SOFTWARE, "model", "device", "doubts", "workload_keys")
_FIGURES = (*SPEEDS, *MEMORIES, "mfu", "watts", "all_reduce_gb_s", "device_memory_gib", "head_size")
_ZERO_IS_NONE = ("virtual_stages", "shards", "experts", "expert_parallel", "all_reduce_gb_s", *MEMORIES, "mfu")


def word_value(column: str, text: str) -> Any:
    """The value that a text spells in a column of words, such as `precision`. A ValueError says what it may be."""
    spelling = re.sub(r"[ _-]|^torch\.|\.0$", "", text.lower())
    for value, spellings in _WORDS[column].items():
        if re.fullmatch(spellings, spelling):
            return value
    raise ValueError(f"is not one of {', '.join(str(value).lower() for value in _WORDS[column])}")


def is_of_words(column: str) -> bool:
    return column in _WORDS


class StatedCells:
    """Reads the lines of a sheet. Without `results`, the speeds, the memory and the status are not looked at."""

    def __init__(self, sheet: Sheet, decimal: str | None, results: bool) -> None:
        self._sheet = sheet
        self.columns = layout_columns(sheet)
        self._read = {name: place for name, place in self.columns.items() if results or name not in RESULTS}
        self._figures = Figures(sheet, [self.columns[name] for name in _FIGURES if name in self.columns], decimal)
        self._full_lines = self._lines_out_of_memory() if results else set()
        self._mfu_in_percent = "mfu" in self._read and self._is_in_percent(self._read["mfu"])

    def of(self, line: Line) -> Stated:
        stated: Stated = {}
        status = self._status(line)
        for name, place in self._read.items():
            if name == "status" or not line.cells[place] or (name in RESULTS and status != DONE):
                continue
            if not (name in _ZERO_IS_NONE and re.fullmatch(r"0(?:[.,]0*)?", line.cells[place])):
                stated[name] = self._value(line, name, place)
        return stated | {"status": status}

    def _status(self, line: Line) -> str:
        if line.number in self._full_lines:
            return OUT_OF_MEMORY
        text = line.cells[self._read["status"]] if "status" in self._read else ""
        speeds = [line.cells[place] for name, place in self._read.items() if name in SPEEDS and line.cells[place]]
        if speeds and not any(re.search(r"\d", speed) for speed in speeds):  # A word such as `ERROR` stands there.
            return speeds[0]
        return DONE if not text or HAS_FINISHED.fullmatch(text.rstrip(".")) else text

    def _value(self, line: Line, name: str, place: int) -> Any:
        text = line.cells[place]
        if name in _TEXTS:
            return text
        if name in _WORDS:
            try:
                return word_value(name, text)
            except ValueError as error:
                raise self._sheet.error(line, f'"{text}" under "{self._sheet.header[place]}" {error}') from None
        if name not in _FIGURES:
            return self._figures.count(line, place)
        figure = self._figures.read(line, place)
        if figure == 0:
            raise self._sheet.error(line, f'"{self._sheet.header[place]}" is 0; leave it empty if it was not measured')
        return figure / 100 if name == "mfu" and (self._mfu_in_percent or "%" in text) else figure

    def _lines_out_of_memory(self) -> set[int]:
        """An `OOM` may also stand in place of a figure."""
        places = [place for name, place in self._read.items() if name in RESULTS and name not in _TEXTS]
        return {
            line.number
            for line in self._sheet.lines
            if any(HAS_NO_MEMORY.fullmatch(line.typed[place].rstrip(".")) for place in places)
        }

    def _is_in_percent(self, place: int) -> bool:
        """By its header, or else by whether most of its figures are above 1."""
        if re.search("%|percent", self._sheet.header[place].lower()):
            return True
        lines = [line for line in self._sheet.lines if self._status(line) == DONE and "%" not in line.cells[place]]
        figures = [self._figures.read(line, place) for line in lines if line.cells[place]]
        return bool(figures) and statistics.median(figures) > 1
