"""From the timed lines that rank 0 printed to a cell's result."""

import itertools
import math
from dataclasses import dataclass, field
from statistics import harmonic_mean
from typing import Any

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.engines.command.metrics import MLPERF, SPEED, START, Figures, figures_in, has_diverged
from scalestudy.store.trace import CurvePoint

_SCORES = ("val_accuracy", "val_loss")
_TEST_SCORES = ("test_accuracy", "test_loss")
LEAST_SECONDS = 0.005  # Steps that all came within this were printed from a buffer.


@dataclass
class Reading:
    """What has been read so far from a program's output."""

    cell: Cell
    events: list[Figures] = field(default_factory=list)  # The figures of each line that had any, with its `seconds`.
    matched_patterns: set[str] = field(default_factory=set)
    diverged: bool = False
    misread: StudyError | None = None  # It is raised only at the end, so that a fixed pattern needs no new run.

    def add(self, seconds: float, line: str) -> None:
        event: Figures = {}
        for pattern in self.cell.metrics:
            try:
                figures = figures_in(line, pattern, self.cell.accuracy_unit == "percent")
            except StudyError as error:
                self.misread = self.misread or error
                continue
            if figures is not None:
                self.matched_patterns.add(pattern)
                event |= figures
        if event:
            self.events.append({"seconds": seconds} | event)
            if has_diverged(event):
                self.diverged = True

    def result(self, whole_seconds: float) -> tuple[dict[str, Any], list[CurvePoint], dict[str, Any]]:
        """The outcome, the learning curve and the test scores."""
        if self.misread:
            raise self.misread
        started = next((event for event in self.events if START in event), None)
        if MLPERF in self.cell.metrics and started is None:
            raise StudyError("no MLLOG line has the key run_start, from which MLPerf's clock runs")
        curve = self._curve(started or {"seconds": 0})
        on_the_clock = "evaluation" if started else "start-up and evaluation"
        clock = f"its clock includes the program's own {on_the_clock}"
        outcome: dict[str, Any] = {"status": "done", "train_seconds": whole_seconds, "clock": clock}
        if self.diverged:
            return outcome | {"status": "diverged", "reason": "its validation was not finite"}, curve, {}
        if unmatched := [pattern for pattern in self.cell.metrics if pattern not in self.matched_patterns]:
            raise StudyError(f"no line that it printed matches the pattern '{unmatched[0]}'")
        outcome |= self._printed_speed() if self._values(SPEED) else self._speed_from_steps()
        if not curve and any(self._values(name) for name in _SCORES):
            raise StudyError("all its validations came before the line that starts the clock")
        if self.cell.measures_throughput and SPEED not in outcome:
            raise StudyError("it printed no speed, and no two steps to work one out from")
        return outcome, curve, self._test_scores()

    def _values(self, name: str) -> list[float]:
        return [event[name] for event in self.events if name in event]

    def _test_scores(self) -> dict[str, float]:
        """The last value of each, if that is finite."""
        scores = {}
        for name in _TEST_SCORES:
            values = self._values(name)
            if values and math.isfinite(values[-1]):
                scores[name] = values[-1]
        return scores

    def _printed_speed(self) -> dict[str, Any]:
        """The mean of the speeds that the program printed. Each line is taken to cover equal work."""
        speeds = self._values(SPEED)
        timed_speeds = speeds[min(self.cell.untimed_steps, len(speeds) - 1) :]
        if not all(0 < speed < math.inf for speed in timed_speeds):
            raise StudyError("it printed a speed that is not above zero; raise `untimed_steps` if that is warm-up")
        speed = harmonic_mean(timed_speeds)
        if self.cell.metrics_scope == "device":
            speed *= self.cell.devices
        return {SPEED: speed, "steps": len(speeds)}

    def _speed_from_steps(self) -> dict[str, Any]:
        """The speed from the times at which step numbers were printed. It is empty without two of them."""
        with_step = [event for event in self.events if "step" in event]
        first_mentions = [next(events) for _, events in itertools.groupby(with_step, key=lambda event: event["step"])]
        # A count that starts again with each epoch hides how many steps lay between two lines.
        spans = [(start, end) for start, end in itertools.pairwise(first_mentions) if end["step"] > start["step"]]
        timed_spans = spans[min(self.cell.untimed_steps - 1, len(spans) - 1) :]
        if not timed_spans:
            return {}
        steps = sum(end["step"] - start["step"] for start, end in timed_spans)
        seconds = sum(end["seconds"] - start["seconds"] for start, end in timed_spans)
        if seconds < LEAST_SECONDS:
            raise StudyError("its steps were all printed at once, so they cannot be timed; have it flush each line")
        work_per_step = self.cell.global_batch * (self.cell.tokens_per_sample or 1)
        return {SPEED: steps * work_per_step / seconds, "step_seconds": seconds / steps, "steps": len(spans) + 1}

    def _curve(self, started: Figures) -> list[CurvePoint]:
        """A point for each line with a score. Where accuracy and loss have lines of their own, each keeps its last."""
        points = []
        latest = dict.fromkeys(("step", "epoch", *_SCORES), math.nan)
        counts_across_epochs = self._steps_count_across_epochs()
        for event in self.events:
            latest |= {name: event[name] for name in latest if name in event}
            clock = "logged_seconds" if "logged_seconds" in event and "logged_seconds" in started else "seconds"
            seconds = event[clock] - started[clock]
            has_score = any(name in event for name in _SCORES)
            if has_score and seconds > 0:  # A score from before the clock started is of the untrained model.
                step = latest["step"] if counts_across_epochs else math.nan
                point = CurvePoint(
                    step=step,
                    samples=event.get("samples", step * self.cell.global_batch),
                    epoch=latest["epoch"],
                    train_seconds=seconds,
                    train_loss=math.nan,
                    val_loss=latest["val_loss"],
                    val_accuracy=latest["val_accuracy"],
                )
                points.append(point)
        return points

    def _steps_count_across_epochs(self) -> bool:
        """Steps that start again with each epoch show as a count that falls, or as two scores at the same step."""
        step = None
        step_of_score: dict[str, float] = {}
        for event in self.events:
            if "step" in event:
                if step is not None and event["step"] < step:
                    return False
                step = event["step"]
            for name in _SCORES:
                if name in event and step is not None:
                    if step_of_score.get(name) == step:
                        return False
                    step_of_score[name] = step
        return True
