"""Turns a program's output into events: by the user's patterns, and by each format that is named or recognised."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from scalestudy.core.cell import Cell
from scalestudy.engines.command.formats import FORMATS, recognised
from scalestudy.engines.command.formats.interface import Format
from scalestudy.engines.command.output import Figures, Line, Output
from scalestudy.engines.command.reading.clues import names_a_pause, seconds_named
from scalestudy.engines.command.reading.names import LOGGED, OF_FORMATS, OF_PATTERNS, STEP_MS, STEP_SECONDS
from scalestudy.engines.command.reading.patterns import Capture, captures_in, patterns_among


@dataclass(frozen=True, kw_only=True, eq=False, slots=True)
class Event:
    """The figures of one line, or of one record in a file."""

    figures: Figures  # Those that mean something to the reader.
    other_figures: Figures
    seconds: float  # When its line came, since the program started; or NaN.
    # A format knows what its figures are. Only those of a pattern need the clues in their line.
    text: str = ""
    captures: Mapping[str, Capture] = field(default_factory=dict)
    follows_word_of_pause: bool = False  # Since the event before, a line has spoken of an evaluation or a checkpoint.

    def before(self, name: str) -> str:
        return self.captures[name].before if name in self.captures else ""

    def after(self, name: str) -> str:
        return self.captures[name].after if name in self.captures else ""

    @property
    def logged_seconds(self) -> float:
        return self.figures.get(LOGGED, math.nan)


@dataclass(frozen=True)
class Source:
    """The events of the user's patterns together, or those of one format."""

    format_name: str  # Empty for patterns.
    events: list[Event]

    def having(self, *names: str) -> list[Event]:
        return [event for event in self.events if not event.figures.keys().isdisjoint(names)]


class PatternReader:
    """Reads one line after another by a cell's patterns."""

    def __init__(self, cell: Cell) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns_among(cell.metrics)]
        self._in_percent = cell.accuracy_unit == "percent"
        self._follows_word_of_pause = False
        self.unmatched = [pattern.pattern for pattern in self._patterns]

    def event_in(self, line: Line) -> Event | None:
        captures: dict[str, Capture] = {}
        for pattern in self._patterns:
            of_pattern = captures_in(line.text, pattern, self._in_percent)
            if of_pattern is not None:
                captures |= of_pattern
                if pattern.pattern in self.unmatched:
                    self.unmatched.remove(pattern.pattern)
        for name, in_a_second in ((STEP_SECONDS, 1), (STEP_MS, 1000)):
            if capture := captures.pop(name, None):
                seconds = seconds_named(capture.value, capture.after) or capture.value / in_a_second
                captures[STEP_SECONDS] = capture._replace(value=seconds)
        if "step" not in captures and not self._follows_word_of_pause:
            self._follows_word_of_pause = names_a_pause(line.text)
        if not captures:
            return None
        follows_word_of_pause, self._follows_word_of_pause = self._follows_word_of_pause, False
        return Event(
            figures={name: capture.value for name, capture in captures.items() if name in OF_PATTERNS},
            other_figures={name: capture.value for name, capture in captures.items() if name not in OF_PATTERNS},
            seconds=line.seconds,
            text=line.text,
            captures=captures,
            follows_word_of_pause=follows_word_of_pause,
        )


def named_formats(cell: Cell) -> list[Format]:
    return [FORMATS[entry] for entry in cell.metrics if entry in FORMATS]


def sources_of(cell: Cell, output: Output) -> tuple[list[Source], list[str]]:
    """The sources, of which the earlier wins; and a complaint for each of `metrics` that gave nothing."""
    sources, complaints = [], []
    if patterns_among(cell.metrics):
        reader = PatternReader(cell)
        sources.append(Source("", [event for line in output.lines if (event := reader.event_in(line))]))
        complaints += [f"no line that it printed matches the pattern '{pattern}'" for pattern in reader.unmatched]
    named = named_formats(cell)
    output = replace(output, in_percent=cell.accuracy_unit == "percent", accumulation=cell.accumulation)
    for format_ in dict.fromkeys([*named, *(recognised(output) if cell.is_probed else [])]):
        source = Source(format_.name, [_event_of(figures) for figures in format_.events(output)])
        sources.append(source)
        if format_ in named and not source.events:
            complaints.append(f"nothing that it printed or wrote is in the format {format_.name}")
    return sources, complaints


def _event_of(figures: Figures) -> Event:
    return Event(
        figures={name: value for name, value in figures.items() if name in OF_FORMATS},
        other_figures={name: value for name, value in figures.items() if name not in OF_FORMATS},
        seconds=figures.get("seconds", math.nan),
    )
