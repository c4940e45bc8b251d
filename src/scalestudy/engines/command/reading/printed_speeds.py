"""The pace from the speeds or the step times that a program states."""

import itertools
import math
from collections.abc import Iterator, Sequence
from statistics import harmonic_mean, median
from typing import Any, NamedTuple

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.engines.command.reading import running_means
from scalestudy.engines.command.reading.bursts import LEAST_SECONDS, cluster_size
from scalestudy.engines.command.reading.clues import names_evaluation, progress_in
from scalestudy.engines.command.reading.counters import OTHER_PACE
from scalestudy.engines.command.reading.events import Event, Source
from scalestudy.engines.command.reading.names import PAUSE, SCORES, STEP_SECONDS
from scalestudy.engines.command.reading.pace import Pace
from scalestudy.engines.command.reading.ranks import labelled_rounds
from scalestudy.engines.command.stored_doubts import stored_doubt

_HARMLESS = 1.1  # Two ways to read the speeds may differ by this factor without a doubt.
_HARMLESS_WARM_UP = 1.03
_FEW_LINES = 5  # Fewer than these cannot show the long creep of a running mean.
_CLEAR_RISE = 1.05
_SLOWED = 1.25  # A line after a pause that is this much slower than usual has timed the pause too.


class _Stretch(NamedTuple):
    """The work that one line stands for, or one line of each rank."""

    speed: float
    work: float  # Only its ratio to the others' counts.
    starts_again: bool  # Its count of steps is not above that of the stretch before.
    last: Event


def printed_pace(cell: Cell, source: Source, name: str) -> Pace | None:
    """The work of the timed lines over their time. A step time gives steps a second."""
    events = _of_training(source.having(name), name)
    if not events:
        return None
    rounds, counts = _rounds(events, name, cell.devices)
    stretches = _stretches(rounds, counts, name)
    untimed = min(_untimed(cell, source, stretches), len(stretches) - 1)
    timed = stretches[untimed:]
    if not all(0 < stretch.speed < math.inf for stretch in timed):
        raise StudyError("it printed a speed that is not above zero; raise `untimed_steps` if that is warm-up")
    doubts = []
    if "includes_warm_up" in events[0].figures:
        text = "its only speed is that of the whole run, with its warm-up"
        doubts.append(stored_doubt("unclear_output", text, "Have the program log its speed or its steps as it trains."))
    elif not source.format_name:
        if own_stretches := _without_running_mean(stretches, untimed):
            timed = own_stretches
        else:
            doubts += itertools.islice(_doubts(stretches, untimed, is_counted=bool(counts)), 1)
            doubts = doubts or list(_of_ranks_in_turn(stretches, untimed, cell.devices))
            timed = _without_pauses(source, timed) if counts else timed
    # A line's work began at the line before it. A lone line, or lines from a buffer, do not tell when that was.
    first, last = stretches[max(0, untimed - 1)].last, stretches[-1].last
    span = (first.seconds, last.seconds) if last.seconds - first.seconds >= LEAST_SECONDS else None
    seconds = span[1] - span[0] if span else last.logged_seconds - first.logged_seconds
    if not seconds >= LEAST_SECONDS and name == STEP_SECONDS and source.format_name:
        seconds = sum(stretch.work / stretch.speed for stretch in timed)
    steps = max(len(stretches), int(last.figures.get("step", 0)) if source.format_name else 0)
    return Pace(
        per_second=_mean(timed),
        steps=steps if len(stretches) > 1 else None,
        timed_seconds=seconds if seconds >= LEAST_SECONDS else None,
        span=span,
        doubts=tuple(doubts),
    )


def _of_training(events: list[Event], name: str) -> list[Event]:
    """Without the speeds of evaluations and of the whole run, if there are others."""
    events = [event for event in events if "includes_warm_up" not in event.figures] or events
    return [event for event in events if not names_evaluation(event.before(name))] or events


def _rounds(events: list[Event], name: str, devices: int) -> tuple[list[list[Event]], list[float]]:
    """The lines that are about the same work, and how far that work had come. The counts are empty if no line tells."""
    if rounds := labelled_rounds(events, name, devices):
        counts, _ = _counts([lines[0] for lines in rounds])
        return rounds, counts if all(earlier != later for earlier, later in itertools.pairwise(counts)) else []
    counts, are_steps = _counts(events)
    same_count = [list(places) for _, places in itertools.groupby(range(len(counts)), counts.__getitem__)]
    sizes = {len(places) for places in same_count}
    # An epoch may have many lines. One step has several only from several ranks, or from the redraws of a bar.
    if len(same_count) > 1 and (are_steps or sizes == {1}):
        return [[events[place] for place in places] for places in same_count], [counts[at[0]] for at in same_count]
    size = cluster_size([event.seconds for event in events]) if events[0].text else 1
    if len(events) == devices and events[-1].seconds - events[0].seconds < 1 and events[0].text:
        size = devices  # Each rank has printed one summary.
    size = size if devices % size == 0 else 1
    return [events[start : start + size] for start in range(0, len(events), size)], []


def _counts(events: Sequence[Event]) -> tuple[list[float], bool]:
    """How far the work had come at each line, and whether that is counted more finely than in epochs."""
    for name in ("step", "samples"):
        if all(math.isfinite(event.figures.get(name, math.nan)) for event in events):
            return [event.figures[name] for event in events], True
    progress = progress_in([event.text for event in events])
    if progress and not progress[0].is_of_epochs:
        return [count.value for count in progress], True
    if all(math.isfinite(event.figures.get("epoch", math.nan)) for event in events):
        return [event.figures["epoch"] for event in events], False
    return [count.value for count in progress], False


def _stretches(rounds: list[list[Event]], counts: Sequence[float], name: str) -> list[_Stretch]:
    first_count = 1 if 0 in counts else 0  # Where batches are numbered from 0, the line of batch 0 stands for one.
    stretches = []
    for place, lines in enumerate(rounds):
        speeds = [_speed(line, name) for line in lines]
        speed = harmonic_mean(speeds) if all(0 < speed < math.inf for speed in speeds) else 0.0
        starts_again = place == 0 or (bool(counts) and counts[place] <= counts[place - 1])
        if not counts:
            work = 1.0
        elif starts_again:
            work = max(counts[place] + first_count, 0) or 1.0
        else:
            work = counts[place] - counts[place - 1]
        stretches.append(_Stretch(speed, lines[-1].figures.get("steps_covered") or work, starts_again, lines[-1]))
    return stretches


def _speed(event: Event, name: str) -> float:
    value = event.figures[name]
    return 1 / value if name == STEP_SECONDS and value else value


def _untimed(cell: Cell, source: Source, stretches: Sequence[_Stretch]) -> int:
    """For a pattern, `untimed_steps` counts lines. A format knows its steps."""
    if source.format_name:
        for place, stretch in enumerate(stretches[: cell.untimed_steps]):
            if stretch.last.figures.get("step", 0) >= cell.untimed_steps:
                return place + 1
    return cell.untimed_steps


def _mean(stretches: Sequence[_Stretch]) -> float:
    most = max(stretch.work for stretch in stretches)
    return harmonic_mean([stretch.speed for stretch in stretches], [stretch.work / most for stretch in stretches])


def _without_running_mean(stretches: list[_Stretch], untimed: int) -> list[_Stretch]:
    """The timed stretches with their own speeds, if the printed ones are surely running means; else empty."""
    speeds, works = [stretch.speed for stretch in stretches], [stretch.work for stretch in stretches]
    for restarts in ([False] * len(stretches), [stretch.starts_again for stretch in stretches]):
        own_speeds = running_means.without_the_mean(speeds, works, restarts)
        if own_speeds and running_means.fits_closely(speeds[untimed:], own_speeds[untimed:]):
            pairs = zip(stretches[untimed:], own_speeds[untimed:], strict=True)
            return [stretch._replace(speed=speed) for stretch, speed in pairs]
    return []


def _without_pauses(source: Source, stretches: list[_Stretch]) -> list[_Stretch]:
    """A program's own timer may run on through an evaluation. The slow start of an epoch, though, is training."""
    pauses = itertools.accumulate(
        event.follows_word_of_pause or not event.figures.keys().isdisjoint((PAUSE, *SCORES)) for event in source.events
    )
    pauses_until = dict(zip(source.events, pauses, strict=True))
    paused = {
        later.last
        for earlier, later in itertools.pairwise(stretches)
        if pauses_until[later.last] > pauses_until[earlier.last] and not later.starts_again
    }
    usual = median(stretch.speed for stretch in stretches if stretch.last not in paused)
    if len(paused) == len(stretches) - 1:  # Nothing shows the speed without a pause.
        return stretches
    return [stretch for stretch in stretches if stretch.last not in paused or stretch.speed > usual / _SLOWED]


def _doubts(stretches: list[_Stretch], untimed: int, is_counted: bool) -> Iterator[dict[str, Any]]:
    """The likeliest cause comes first."""
    timed = stretches[untimed:]
    speeds, mean = [stretch.speed for stretch in timed], _mean(timed)
    has_risen = median(speeds[-max(1, len(speeds) // 8) :]) > 1.01 * speeds[0]
    if has_risen and running_means.keeps_rising([stretch.speed for stretch in stretches[max(0, untimed - 3) :]]):
        text = f"its speed kept rising, from {speeds[0]:.4g} to {speeds[-1]:.4g}, as a running mean does"
        advice = "Match the speed of the latest steps alone, or a `step`. If it is warm-up, raise `untimed_steps`."
        yield stored_doubt("unclear_output", text, advice)
    if _rises_to_its_early_end([stretch.speed for stretch in stretches]):
        text = f"each of its {len(stretches)} speeds is well above the one before, as in warm-up or a running mean"
        yield stored_doubt("unclear_output", text, "Have the program print its speed more often, or run longer.")
    laps = _speeds_of_laps(timed)
    if laps and max(laps) > OTHER_PACE * min(laps):
        text = (
            f"its count started again, and its speed was {min(laps):.4g} in one part and {max(laps):.4g} in another, "
            "as in an evaluation or a second run"
        )
        yield stored_doubt("unclear_output", text, "Have the pattern match only the lines of one training.")
    usual = median(speeds)
    slow = len(list(itertools.takewhile(lambda speed: speed < usual / 1.5, speeds)))
    if slow and max(speeds[:slow]) < min(speeds[slow:]) and _mean(timed[slow:]) > _HARMLESS_WARM_UP * mean:
        text = "its first timed speeds were still slow, as when every rank prints, or a mean holds the warm-up"
        yield stored_doubt("unclear_output", text, "Leave out more lines.", untimed_steps=untimed + slow)
    if not is_counted and not 1 / _HARMLESS < mean / usual < _HARMLESS and not _came_after_equal_work(timed):
        text = f"its speeds range from {min(speeds):.4g} to {max(speeds):.4g}, and no line says how much work it is of"
        yield stored_doubt("unclear_output", text, "Have the program print its step with each speed.")


def _of_ranks_in_turn(stretches: list[_Stretch], untimed: int, devices: int) -> Iterator[dict[str, Any]]:
    """The ranks' logs, joined one after another, look like epochs. Each then has its own warm-up."""
    size = len(stretches) // devices
    starts = [place for place, stretch in enumerate(stretches) if stretch.starts_again]
    if devices == 1 or size <= untimed or starts != list(range(0, len(stretches), size)):
        return
    warm = [stretch for place, stretch in enumerate(stretches) if place % size >= untimed]
    if _mean(warm) > _HARMLESS * _mean(stretches[untimed:]):
        text = (
            f"its count started {devices} times, each time slowly, as if the ranks' logs were joined with their warm-up"
        )
        yield stored_doubt("unclear_output", text, "Have only one rank's lines read.")


def _rises_to_its_early_end(speeds: Sequence[float]) -> bool:
    rises = (later > _CLEAR_RISE * earlier for earlier, later in itertools.pairwise(speeds))
    return 2 < len(speeds) < _FEW_LINES and all(rises)


def _speeds_of_laps(stretches: Sequence[_Stretch]) -> list[float]:
    """The usual speed between each two starts of the count. An epoch's first line may be slow, and is passed over."""
    laps: list[list[float]] = [[]]
    for stretch in stretches:
        if stretch.starts_again:
            laps.append([])
        else:
            laps[-1].append(stretch.speed)
    return [median(lap) for lap in laps if len(lap) > 1]


def _came_after_equal_work(stretches: Sequence[_Stretch]) -> bool:
    """Whether the lines' times show that: a speed, times the wait for its line, is the work behind it."""
    waits = [later.last.seconds - earlier.last.seconds for earlier, later in itertools.pairwise(stretches)]
    if not waits or not all(wait > 0 for wait in waits):
        return False
    works = [stretch.speed * wait for stretch, wait in zip(stretches[1:], waits, strict=True)]
    return max(works) < 1.5 * min(works)
