"""The pace from the times at which step numbers came."""

import itertools
import math
from collections.abc import Sequence, Set
from statistics import median, median_low
from typing import Any, NamedTuple

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.engines.command.reading.bursts import LEAST_SECONDS, bursts
from scalestudy.engines.command.reading.clues import is_a_bar, names_a_pause
from scalestudy.engines.command.reading.counters import OTHER_PACE
from scalestudy.engines.command.reading.events import Event, Source
from scalestudy.engines.command.reading.names import PAUSE
from scalestudy.engines.command.reading.pace import Pace
from scalestudy.engines.command.stored_doubts import stored_doubt

BUFFER_ADVICE = "Have the program, and whatever starts it, pass on each line at once."
_ALL_AT_ONCE = "its steps were all printed at once, so they cannot be timed; have it flush each line"
_HARMLESS_BURST = 0.02  # Of all the steps.
_HARMLESS_PAUSES = 0.05  # Of the timed window. One pause alone may take twice that.


class _Mark(NamedTuple):
    """The first mention of a step."""

    step: float
    seconds: float
    event: Event
    pauses: int  # How many evaluations and checkpoints are known to have come until then.


class _Span(NamedTuple):
    start: _Mark
    end: _Mark
    lap: int  # How often the count has started again.

    @property
    def steps(self) -> float:
        return self.end.step - self.start.step

    @property
    def seconds(self) -> float:
        return self.end.seconds - self.start.seconds

    @property
    def pace(self) -> float:
        return self.seconds / self.steps

    @property
    def holds_a_pause(self) -> bool:
        return self.end.pauses > self.start.pauses


def timed_pace(cell: Cell, source: Source, steps: Sequence[Event], evaluations: Set[Event]) -> Pace | None:
    """Steps a second, from the `steps` of training among the source's events. None without two that have a time."""
    marks = _marks(source, steps, evaluations)
    all_spans = _spans(marks)
    if not all_spans:
        return None
    untimed = cell.untimed_steps - 1
    if source.format_name:  # For a pattern, `untimed_steps` counts lines. A format knows its steps.
        untimed = sum(span.start.step < cell.untimed_steps for span in all_spans[: max(0, untimed)])
    spans = all_spans[max(0, min(untimed, len(all_spans) - 1)) :]
    if sum(span.seconds for span in spans) < LEAST_SECONDS:
        raise StudyError(_ALL_AT_ONCE)
    spans, doubts = _without_bursts(marks, spans)
    if not doubts:
        spans, doubts = _without_other_laps(spans)
        spans, of_pauses = _without_pauses(spans)
        doubts += of_pauses
    seconds = sum(span.seconds for span in spans)
    if seconds <= 0:
        raise StudyError(_ALL_AT_ONCE)
    first, last = spans[0].start.event.seconds, spans[-1].end.event.seconds
    return Pace(
        per_second=sum(span.steps for span in spans) / seconds,
        steps=max(len(all_spans) + 1, int(marks[-1].step) if source.format_name else 0),
        timed_seconds=seconds,
        span=(first, last) if last > first else None,
        doubts=tuple(doubts),
    )


def _marks(source: Source, steps: Sequence[Event], evaluations: Set[Event]) -> list[_Mark]:
    """A program's own time stamps are not delayed by any buffer, so they come first."""
    is_stamped = sum(math.isfinite(event.logged_seconds) for event in steps) > 1
    of_training = set(steps)
    # Words such as `val_loss` in most lines with a step are only part of their form.
    with_words = {event for event in steps if names_a_pause(event.text)}
    with_pause = {*evaluations, *(with_words if 2 * len(with_words) <= len(steps) else ())}
    marks: list[_Mark] = []
    pauses = 0
    for event in source.events:
        is_new_step = "step" in event.figures and not (marks and marks[-1].step == event.figures["step"])
        is_other_counter = is_new_step and event not in of_training
        if event in with_pause or PAUSE in event.figures or event.follows_word_of_pause or is_other_counter:
            pauses += 1
        seconds = event.logged_seconds if is_stamped else event.seconds
        if is_new_step and event in of_training and math.isfinite(seconds):
            marks.append(_Mark(event.figures["step"], seconds, event, pauses))
    return marks


def _spans(marks: Sequence[_Mark]) -> list[_Span]:
    """A count that starts again with each epoch hides how many steps lay between two lines."""
    spans, lap = [], 0
    for start, end in itertools.pairwise(marks):
        if end.step > start.step:
            spans.append(_Span(start, end, lap))
        else:
            lap += 1
    return spans


def _without_bursts(marks: list[_Mark], spans: list[_Span]) -> tuple[list[_Span], list[dict[str, Any]]]:
    """A buffer is passed on when its last line has filled it, so only that line is about on time."""
    groups = bursts([mark.seconds for mark in marks])
    if len(groups) > 0.8 * len(marks):
        return spans, []
    first = marks.index(spans[0].start)
    between_bursts = _spans([marks[group[-1]] for group in groups if group[-1] >= first])
    if between_bursts and max(map(len, groups)) <= _HARMLESS_BURST * len(marks):
        return between_bursts, []
    text = f"its {len(marks)} lines with a step came in {len(groups)} bursts, so their times are not those of the steps"
    # The last burst comes when the program ends, which may be long after its last step.
    return between_bursts[:-1] or between_bursts or spans, [stored_doubt("buffered_output", text, BUFFER_ADVICE)]


def _without_other_laps(spans: list[_Span]) -> tuple[list[_Span], list[dict[str, Any]]]:
    """An evaluation that counts its batches as training does looks like an epoch at another pace."""
    laps = [list(of_lap) for _, of_lap in itertools.groupby(spans, key=lambda span: span.lap)]
    paces = [median_low(span.pace for span in lap) for lap in laps]
    usual = max(zip(laps, paces, strict=True), key=lambda lap: sum(span.seconds for span in lap[0]))[1]
    faster = {lap[0].lap for lap, pace in zip(laps, paces, strict=True) if len(lap) > 1 and pace < usual / OTHER_PACE}
    if not faster:
        return spans, []
    text = "its count of steps started again at a much faster pace, which was taken for an evaluation"
    doubt = stored_doubt("unclear_output", text, "Have the pattern match only the lines of training.")
    return [span for span in spans if span.lap not in faster], [doubt]


def _without_ends_of_bars(clean: list[_Span], usual: float) -> list[_Span]:
    """Version 0.1.0 timed a bar's line when the next one began. The last before a pause or the end is then far off."""
    goes_on = {span.start.event for span in clean}
    ends = {span.end.event for span in clean if span.end.event not in goes_on and is_a_bar(span.end.event.text)}
    return [span for span in clean if span.end.event not in ends or 0.75 * usual <= span.pace <= 1.25 * usual]


def _without_pauses(spans: list[_Span]) -> tuple[list[_Span], list[dict[str, Any]]]:
    """Known pauses are left out. Others may be stalls of the training itself, so they stay, and are doubted."""
    clean = [span for span in spans if not span.holds_a_pause]
    if not clean:
        text = "an evaluation or a checkpoint came between every two lines with a step, so its speed includes them"
        return spans, [stored_doubt("pauses", text, "Have the program print its step more often, or its own speed.")]
    usual = median_low(span.pace for span in clean)
    limit = 1.25 * usual + 4 * median_low(abs(span.pace - usual) for span in clean)
    clean = _without_ends_of_bars(clean, usual)
    # A line that announces a pause may come just before the line of the step after which it begins.
    after_a_pause = {span.end.event for span in spans if span.holds_a_pause and span.pace <= limit}
    kept = [span for span in clean if span.pace <= limit or span.start.event not in after_a_pause]
    usual = median(span.pace for span in kept if span.pace <= limit)
    lost = [span.seconds - usual * span.steps for span in kept if span.pace > limit]
    share = sum(lost) / (sum(span.seconds for span in kept) or math.inf)
    if share <= _HARMLESS_PAUSES * (2 if len(lost) == 1 else 1):
        return kept, []
    text = f"pauses that no line explains took {share:.0%} of its timed steps"
    advice = "If it evaluates or saves there, have it print a line, and match that with a group named `pause`."
    return kept, [stored_doubt("pauses", text, advice)]
