"""What Lightning prints: its bars, by tqdm or by rich, and the table of a test."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from scalestudy.engines.command.formats.bars import Bar, bar_in
from scalestudy.engines.command.formats.event_files import as_typed
from scalestudy.engines.command.formats.names import NUMBER, split_of
from scalestudy.engines.command.output import Figures, Line

_EPOCH = re.compile(r"Epoch (\d+)(?:/-?\d+)?")
_POSTFIX = re.compile(rf"([\w/@.-]+)(?:=|: )({NUMBER})")
_TABLE_TITLE = re.compile(r"(Test|Validate) metric +(?:┃ +)?DataLoader 0")
_TABLE_ROW = re.compile(rf"[│ ] +([\w/@.-]+) +(?:│ +)?({NUMBER}) *│?\s*$")


@dataclass(frozen=True)
class Place:
    """How far training had come, in micro-batches, and when."""

    epoch: int
    done: int
    total: int
    seconds: float
    bar_seconds: float  # Since the first epoch's bar opened. NaN for rich's, which shows only each epoch's seconds.

    @property
    def times(self) -> Figures:
        return {"seconds": self.seconds} | (
            {} if math.isnan(self.bar_seconds) else {"logged_seconds": self.bar_seconds}
        )


@dataclass
class Validation:
    place: Place  # That of the first draw after it.
    shown: Figures = field(default_factory=dict)  # What the bar shows from then on, rounded.


@dataclass
class Terminal:
    places: list[Place] = field(default_factory=list)  # Each at its first draw.
    validations: list[Validation] = field(default_factory=list)
    last_draw: Place | None = None
    tested: Figures = field(default_factory=dict)
    tested_seconds: float = math.nan
    bar_counts_validation: bool = False  # As in version 1, whose epoch has the batches of validation too.


def epoch_of(bar: Bar) -> int | None:
    match = _EPOCH.fullmatch(bar.title)
    return int(match[1]) if match else None


def shown_by(bar: Bar) -> Figures:
    return {name: float(value) for name, value in _POSTFIX.findall(bar.postfix) if name != "v_num"}


def read_terminal(lines: Iterable[Line]) -> Terminal:
    reader = _Reader()
    table = ""
    for seconds, text in lines:
        if bar := bar_in(text):
            table = ""
            reader.add(seconds, bar)
        elif "DataLoader 0" in text and (title := _TABLE_TITLE.search(text)):
            table = title[1] if "DataLoader 1" not in text else ""
        elif table == "Test" and (row := _TABLE_ROW.search(text)):
            reader.terminal.tested[row[1]] = as_typed(float(row[2]))
            reader.terminal.tested_seconds = seconds
    return reader.finished()


class _Reader:
    def __init__(self) -> None:
        self.terminal = Terminal()
        self._earlier_epochs_seconds = 0.0
        self._scores: dict[str, str] = {}
        self._validated_at: Place | None = None  # The place at which the latest validation began.
        self._validation_bar: Bar | None = None  # Its latest draw, until the epoch's bar is drawn again.

    def add(self, seconds: float, bar: Bar) -> None:
        if (epoch := epoch_of(bar)) is not None:
            self._add_training(seconds, bar, epoch)
        elif bar.title.startswith("Validation") and self.terminal.last_draw:  # Before training, it is the sanity check.
            self._add_validation(bar)

    def _add_training(self, seconds: float, bar: Bar, epoch: int) -> None:
        latest = self.terminal.last_draw
        if latest and (epoch, bar.done) < (latest.epoch, latest.done):
            return  # The bar is emptied for the next epoch before it is renamed.
        if latest and epoch > latest.epoch:
            self._earlier_epochs_seconds = latest.bar_seconds
        bar_seconds = max(self._earlier_epochs_seconds + _elapsed_seconds(bar), latest.bar_seconds if latest else 0)
        bar_seconds = math.nan if bar.is_rich else bar_seconds
        self.terminal.last_draw = Place(epoch, bar.done, bar.total, seconds, bar_seconds)
        if self._shows_new_scores(bar) and self._validated_at is not self.terminal.places[-1]:
            self._add_validation(bar._replace(done=0))  # Rich does not draw a validation of a single batch.
        if latest is None or (epoch, bar.done) > (latest.epoch, latest.done):
            self.terminal.places.append(self.terminal.last_draw)
        if self._validated_at:
            validation = self.terminal.validations[-1]
            if self._validation_bar:
                at = self._validated_at
                validation.place = Place(at.epoch, at.done, at.total, seconds, bar_seconds)
            validation.shown = shown_by(bar)
        self._validation_bar = None

    def _shows_new_scores(self, bar: Bar) -> bool:
        """Before the first batch they are the sanity check's."""
        # As text, since a NaN equals no NaN.
        scores = {name: str(value) for name, value in shown_by(bar).items() if split_of(name) == "val"}
        are_new = not scores.items() <= self._scores.items()
        self._scores |= scores
        return are_new and bar.is_rich and len(self.terminal.places) > 1

    def _add_validation(self, bar: Bar) -> None:
        place = self.terminal.places[-1]
        if place is not self._validated_at:
            if bar.done == 0 or bar.is_rich or self._validated_at is None:
                self._validated_at = place
                self.terminal.validations.append(Validation(place))
            else:
                self.terminal.bar_counts_validation = True
        self._validation_bar = bar

    def finished(self) -> Terminal:
        """Rich draws the last scores all through the next validation, so one that was cut short is dropped."""
        validations = self.terminal.validations
        is_cut_short = self._validation_bar and self._validation_bar.done < self._validation_bar.total
        if validations and (is_cut_short or validations[-1].place is self._validated_at):
            validations.pop()
        return self.terminal


def _elapsed_seconds(bar: Bar) -> float:
    """Lightning has tqdm show the epoch's mean rate, which tells the time more finely than its whole seconds do."""
    if not bar.per_second:
        return bar.elapsed_seconds
    return min(max(bar.done / bar.per_second, bar.elapsed_seconds), bar.elapsed_seconds + 1)
