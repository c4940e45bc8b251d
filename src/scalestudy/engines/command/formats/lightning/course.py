"""The course of a fit: the scores in the loggers' files, with the times of the bar or of TensorBoard."""

import itertools
import math
from collections.abc import Iterator

from scalestudy.engines.command.formats import timeline
from scalestudy.engines.command.formats.lightning.history import Row, read_history
from scalestudy.engines.command.formats.lightning.terminal import Place, Terminal, read_terminal
from scalestudy.engines.command.formats.names import VALIDATION_SCORES, has_score, renamed, score_names
from scalestudy.engines.command.output import Figures, Output


def events_of(output: Output) -> list[Figures]:
    rows, terminal = read_history(output.files), read_terminal(output.lines)
    logged = [row.values for row in rows] or [validation.shown for validation in terminal.validations]
    scores = score_names(name for values in (*logged, terminal.tested) for name in values)
    accumulation = _accumulation(terminal, rows, output.accumulation)
    from_bar = list(_bar_events(terminal, accumulation, scores, output.in_percent))
    from_files = list(_file_events(rows, scores, output.in_percent))
    has_wall_times = any("logged_seconds" in event for event in from_files)
    is_live = timeline.came_as_it_ran(from_bar)
    if has_wall_times:
        goes_by_bar = is_live and accumulation is not None
    else:
        goes_by_bar = is_live or not from_files or any("logged_seconds" in event for event in from_bar)
    if from_bar and goes_by_bar:
        events = _joined(from_bar, from_files, terminal.last_draw if accumulation else None)
        if (terminal.places[0].epoch, terminal.places[0].done) > (0, 1):  # It was resumed.
            events = timeline.without_clock(events)
    else:
        events = [*_start_by_wall_times(from_files), *from_files]
    if terminal.tested and not any(row.split == "test" for row in rows):
        events.append({"seconds": terminal.tested_seconds} | renamed(terminal.tested, scores, output.in_percent))
    for event in events:
        if "pause" in event and not has_score(event):  # With a step, it would count as training.
            event.pop("step", None)
    events = timeline.on_one_clock(timeline.with_pauses(timeline.each_once(events)))
    return timeline.with_settings(events, {"accumulation": accumulation} if accumulation and rows else {})


def _steps_at(place: Place, accumulation: int) -> int:
    steps_of_epoch = math.ceil(place.total / accumulation)
    return place.epoch * steps_of_epoch + (steps_of_epoch if place.done == place.total else place.done // accumulation)


def _accumulation(terminal: Terminal, rows: list[Row], declared: int) -> int | None:
    """How many of the bar's batches make a step. The files tell, since they count steps. None if it is not known."""
    if len(terminal.places) < 2 or terminal.bar_counts_validation:
        return None
    steps = sorted({0.0, *(row.step for row in rows if row.split != "test")})
    if len(steps) == 1:
        return declared or 1
    last = terminal.places[-1]
    longest_gap = max(later - earlier for earlier, later in itertools.pairwise(steps))
    unlogged = {count: _steps_at(last, count) - steps[-1] for count in range(1, min(last.total, 1024) + 1)}
    possible = [count for count, unlogged_steps in unlogged.items() if 0 <= unlogged_steps < longest_gap]
    exact = [count for count in possible if unlogged[count] == 0]
    if declared in possible:
        return declared
    if exact and any(row.split == "val" and row.step == steps[-1] for row in rows):
        possible = exact
    return possible[0] if len(possible) == 1 else None


def _bar_events(
    terminal: Terminal, accumulation: int | None, scores: dict[str, str], in_percent: bool
) -> Iterator[Figures]:
    if len(terminal.places) < 2:  # Into a file, rich draws only its last frame.
        return
    yield terminal.places[0].times | {"start": 0}
    validations = {(validation.place.epoch, validation.place.done): validation for validation in terminal.validations}
    for place in terminal.places:
        position: Figures = {"step": _steps_at(place, accumulation)} if accumulation else {}
        if accumulation and place.done and (place.done % accumulation == 0 or place.done == place.total):
            yield place.times | position
        if validation := validations.get((place.epoch, place.done)):
            shown = {name: value for name, value in validation.shown.items() if scores.get(name) in VALIDATION_SCORES}
            if not terminal.bar_counts_validation:
                position["epoch"] = place.epoch + place.done / max(place.total, 1)
            yield validation.place.times | position | renamed(shown, scores, in_percent) | {"pause": 1}


def _file_events(rows: list[Row], scores: dict[str, str], in_percent: bool) -> Iterator[Figures]:
    last_epoch = max((row.epoch for row in rows if row.split != "test"), default=0)
    steps_of_epoch = max((row.step / (row.epoch + 1) for row in rows if row.epoch < last_epoch), default=0)
    for row in rows:
        event = {"seconds": math.nan} | renamed(row.values, scores, in_percent)
        if math.isfinite(row.wall_seconds):
            event["logged_seconds"] = row.wall_seconds
        if row.follows_restart:
            yield {"pause": 1}
        if row.split == "train" or (row.split == "val" and has_score(event)):
            event["step"] = row.step
            if steps_of_epoch:
                event["epoch"] = min(row.step / steps_of_epoch, row.epoch + 1)
        yield event if row.split == "train" else event | {"pause": 1}


def _joined(from_bar: list[Figures], from_files: list[Figures], last_draw: Place | None) -> list[Figures]:
    """The bar's events, with the files' exact figures in place of its rounded ones."""
    untimed = [
        {name: value for name, value in event.items() if name not in ("seconds", "logged_seconds")}
        for event in from_files
    ]
    training = {event["step"]: event for event in reversed(untimed) if "step" in event and "pause" not in event}
    stored = [event for event in untimed if has_score(event)]
    validations = [event for event in stored if "step" in event]
    drawn = [event for event in from_bar if "pause" in event]
    if len(drawn) == len(validations):  # Even where the bar's steps are not known.
        for shown, exact in zip(drawn, validations, strict=True):
            shown["step"] = exact["step"]
    by_step = {event["step"]: event for event in drawn if "step" in event}
    events = [event if "pause" in event else training.get(event.get("step", -1), {}) | event for event in from_bar]
    for exact in stored:
        if shown := by_step.get(exact.get("step", -1), {}):
            shown.update(exact | {name: shown[name] for name in ("epoch",) if name in shown})
            continue
        later = (index for index, event in enumerate(events) if event.get("step", 0) > exact.get("step", math.inf))
        place = next(later, len(events))
        times = {"seconds": math.nan}
        if last_draw and "step" in exact:  # The bar did not show this validation, but it had ended by the next step.
            following = events[place] if place < len(events) else last_draw.times
            times = {name: following[name] for name in last_draw.times}
        events.insert(place, times | exact)
    return events


def _start_by_wall_times(events: list[Figures]) -> list[Figures]:
    """Lightning opens its event file as the fit begins. A run that was resumed has no start."""
    steps = [event["step"] for event in events if "step" in event and "logged_seconds" in event]
    longest_gap = max((later - earlier for earlier, later in itertools.pairwise(steps)), default=math.inf)
    return [{"seconds": math.nan, "logged_seconds": 0.0, "start": 0.0}] if steps and steps[0] <= longest_gap else []
