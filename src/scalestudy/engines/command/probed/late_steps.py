"""Tells the late steps that are pauses from those that are the job's pace.

A program that logs or saves does so rarely, or at a period that its user chose. What comes often and at random, such as
garbage collection or a noisy neighbour, would slow the full run as well, and more so with every rank that is added.
"""

import math

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]

RECURRING = 3
_LEAST_SECONDS = 0.02
_LEAST_OF_STEP = 0.5
_RARE_SHARE = 0.02  # Of the steps.
_ALIKE_FACTOR = 5  # A pause that is this much longer than those that recur is not one of them.
_PERIODS = range(4, 101)  # What comes more often is the program's pace, and what comes less often is rare.
_LEAST_LATE_SHARE = 0.9  # The share of a period's steps that must be late.
_MOST_CHANCE = 0.02  # That random pauses show any period, on any rank.
_GAP_TOLERANCE = 0.1


def unexplained_pauses(idle_seconds: NDArray[np.float64], step_seconds: float, judged: Flags) -> Flags:
    """Those of the `judged` steps that are to be left out. `idle_seconds` are by rank and step."""
    excess = idle_seconds - np.median(idle_seconds[:, judged], axis=1, keepdims=True)
    late = judged & (excess > max(_LEAST_SECONDS, _LEAST_OF_STEP * step_seconds))
    on_any_rank: Flags = late.sum(axis=0) > 0
    if _is_evenly_spaced(on_any_rank, judged):
        return on_any_rank
    periodic = _periodic(late, judged)
    return periodic | _rare(np.where(on_any_rank & ~periodic, excess.max(axis=0), 0.0), int(judged.sum()))


def _is_evenly_spaced(late: Flags, judged: Flags) -> bool:
    """What a program does every so many seconds comes after about as many steps each time."""
    steps, (first, *_, last) = np.flatnonzero(late), np.flatnonzero(judged)[[0, -1]]
    if len(steps) < RECURRING:
        return False
    gaps = np.diff(steps)
    gap = np.median(gaps)
    lasts = max(steps[0] - first, last - steps[-1]) <= (1 + _GAP_TOLERANCE) * gap
    return bool(lasts and gap >= _PERIODS.start and (np.abs(gaps - gap) <= _GAP_TOLERANCE * gap).all())


def _periodic(late: Flags, judged: Flags) -> Flags:
    """The steps in which some rank is late at a fixed period, which random pauses among them do not hide."""
    ranks, steps = np.nonzero(late)
    numbers, late_by_step = np.arange(len(judged)), late.sum(axis=0)
    periods = [period for period in _PERIODS if period * (RECURRING - 1) < judged.sum()]
    periodic = np.zeros_like(judged)
    for period in periods:
        # A step's phase is its number modulo the period. These count the steps by phase, and the late ones by rank too.
        judged_counts = np.bincount(numbers[judged] % period, minlength=period)
        late_counts = np.bincount(ranks * period + steps % period, minlength=len(late) * period).reshape(-1, period)
        for rank, phase in np.argwhere((late_counts >= RECURRING) & (late_counts >= _LEAST_LATE_SHARE * judged_counts)):
            is_in_phase = numbers % period == phase
            late_share = late_by_step[~is_in_phase].sum() / max(1, len(late) * (judged & ~is_in_phase).sum())
            chance = len(late) * sum(periods) * late_share ** late_counts[rank, phase]
            if chance < _MOST_CHANCE and not _is_the_pace(late[rank], judged, period, phase):
                periodic |= late[rank] & is_in_phase
    return periodic


def _is_the_pace(late: Flags, judged: Flags, period: int, phase: int) -> bool:
    """Whether these steps are only some of those that are late at a period that is too short for a pause."""
    numbers = np.arange(len(judged))
    shorter = [short for short in range(1, _PERIODS.start) if period % short == 0]
    return any(late[judged & (numbers % short == phase % short)].mean() >= _LEAST_LATE_SHARE for short in shorter)


def _rare(excess_seconds: NDArray[np.float64], steps: int) -> Flags:
    """The late steps of whose length there are few. `excess_seconds` are 0 for a step that is not late."""
    enough = max(RECURRING, math.ceil(_RARE_SHARE * steps))
    recurring_seconds = np.sort(excess_seconds)[-enough] if len(excess_seconds) >= enough else 0.0
    return excess_seconds > _ALIKE_FACTOR * recurring_seconds
