"""What happened between the ends of two optimiser steps."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Any

from .clocks import HostClock

# What else a step may hold. The launcher decides which of these are pauses, and which are the program's usual work.
EVALUATION = "evaluation"  # The trained model ran without gradients, or out of training mode.
IN_TRAINING_MODE = "in_training_mode"  # It did so in training mode, and so perhaps as a part of training.
OTHER_MODEL = "other_model"  # A model that is not trained ran, such as a teacher or an average of the weights.
CHECKPOINT = "checkpoint"  # The weights were gathered.
COMPILATION = "compilation"
EXTRA_PASSES = "extra_passes"  # The forward passes were not one for each backward pass that was learnt from.
EXAMINED = "examined"  # The probe itself slowed it, by a profile or a checkup.

TIMES = ("end_time", "seconds", "idle_seconds", "work_seconds", "input_seconds")  # They are written in microseconds.
COUNTS = ("passes", "micro_batch", "samples", "tokens", "loaded_samples", "loader_batch", "optimizer")
OF_SYNCS = ("wait_seconds", "sent_bytes")  # The first is in microseconds too. Either is None where it is not known.
COLUMNS = (*TIMES, *COUNTS, "holds", *OF_SYNCS)

if TYPE_CHECKING:  # Python 3.8 cannot subscript `tuple`.
    # The shape and type of its input, and how many of the step's backward passes came before it.
    Pass = tuple[Any, Any, int]
else:
    Pass = tuple


class Syncs:
    """What a rank sent in a step, and the marks round each of its waits for the others."""

    def __init__(self) -> None:
        self.sent_bytes = 0.0
        self.waits: list[tuple[Any, Any]] = []

    def take_over(self, later: Syncs) -> None:
        self.sent_bytes += later.sent_bytes
        self.waits += later.waits
        later.sent_bytes, later.waits = 0.0, []

    def as_row(self, clock: HostClock) -> tuple[int, int | None]:
        wait_seconds = sum(clock.seconds(start, end) for start, end in self.waits)
        return round(1e6 * wait_seconds), None if math.isnan(self.sent_bytes) else round(self.sent_bytes)


class Step:
    def __init__(self, clock: HostClock, start: Any, syncs: Syncs | None = None) -> None:
        self.clock = clock
        self.syncs = syncs
        self.start = start
        self.end: Any = None
        self.end_time = 0.0  # On the host, in seconds since 1970.
        self.work_start: Any = None  # The mark at its first pass with gradients.
        self.work_start_time = 0.0
        self.first_model: object = None  # Only its calls count as passes, where a step calls several in turn.
        self.passes: list[Pass] = []
        self.compiled_calls: list[Pass] = []  # They count only if no module was seen.
        self.backward_passes = 0
        self.discarded_passes = 0  # The backward passes whose gradients were cleared, as by L-BFGS or SAM.
        self.waits: list[tuple[Any, Any]] = []
        self.waits_before_work = 0
        self.loaded_samples = 0
        self.loader_batch = 0
        self.holds: set[str] = set()
        self.optimizer = 0  # The number of the first optimiser that stepped.

    def begin_work(self) -> None:
        if self.work_start is None:
            self.work_start, self.work_start_time = self.clock.mark(), time.time()
            self.waits_before_work = len(self.waits)

    def forget_loading(self) -> None:
        """What was loaded so far was for an evaluation."""
        if self.work_start is None:
            self.waits.clear()
            self.loaded_samples = self.loader_batch = 0

    def marks(self) -> list[Any]:
        """They may lie on different streams, so the end's having passed does not vouch for the others."""
        work_start = [] if self.work_start is None else [self.work_start]
        waits = [*self.waits, *(self.syncs.waits if self.syncs else ())]
        return [self.end, self.start, *work_start, *(mark for wait in waits for mark in wait)]

    def _micro_batches(self) -> list[Pass]:
        passes = self.passes or self.compiled_calls
        if 0 < self.discarded_passes < self.backward_passes:
            passes = [(shape, kind, earlier) for shape, kind, earlier in passes if earlier >= self.discarded_passes]
        if not self.backward_passes or len(passes) == self.backward_passes:
            return passes
        # An evaluation that leaves the gradients on comes before the pass that is learnt from.
        last_before_each_backward = {earlier: (shape, kind, earlier) for shape, kind, earlier in passes}
        return list(last_before_each_backward.values())

    def as_row(self, token_types: tuple[Any, ...]) -> tuple[Any, ...]:
        """Its value in each of `COLUMNS`. Call once the clock has passed its marks."""
        seconds, micro_batches = self.clock.seconds, self._micro_batches()
        waits = [seconds(start, end) for start, end in self.waits]
        work_start = self.start if self.work_start is None else self.work_start
        holds = self.holds
        repeats_passes = 0 < self.discarded_passes < self.backward_passes
        if repeats_passes or (self.backward_passes and len(self.passes) not in (0, self.backward_passes)):
            holds = holds | {EXTRA_PASSES}
        samples = tokens = 0
        for shape, kind, _ in micro_batches:
            samples += shape[0]
            if kind in token_types and len(shape) in (2, 3):
                tokens += shape.numel()
        idle_seconds = seconds(self.start, work_start) - sum(waits[: self.waits_before_work])
        times = seconds(self.start, self.end), idle_seconds, seconds(work_start, self.end), sum(waits)
        micro_batch = micro_batches[0][0][0] if micro_batches else 0
        counts = len(micro_batches) or self.backward_passes, micro_batch, samples, tokens, self.loaded_samples
        # Whole microseconds are far quicker to write than floats.
        microseconds = [round(1e6 * time_) for time_ in (self.end_time, *times)]
        of_syncs = self.syncs.as_row(self.clock) if self.syncs else (None, None)
        return (*microseconds, *counts, self.loader_batch, self.optimizer, sorted(holds), *of_syncs)
