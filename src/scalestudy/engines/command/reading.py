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

NAN = math.nan
_SCORES = ("val_accuracy", "val_loss")
LEAST_SECONDS = 0.005  # Steps that all came within this were printed from a buffer.


@dataclass
class Reading:
    cell: Cell
    events: list[Figures] = field(default_factory=list)  # Each has its `seconds`.
    matched: set[str] = field(default_factory=set)
    diverged: bool = False
    misread: StudyError | None = None  # Raised only at the end, so that the run is kept for a mended pattern.

    def add(self, seconds: float, line: str) -> None:
        event: Figures = {}
        for pattern in self.cell.metrics:
            try:
                found = figures_in(line, pattern, self.cell.accuracy_unit == "percent")
            except StudyError as error:
                found, self.misread = None, self.misread or error
            if found is not None:
                self.matched.add(pattern)
                event |= found
        if event:
            self.events.append({"seconds": seconds} | event)
            self.diverged |= has_diverged(event)

    def result(self, whole_seconds: float) -> tuple[dict[str, Any], list[CurvePoint], dict[str, Any]]:
        """The outcome, the learning curve and the test scores."""
        if self.misread:
            raise self.misread
        started = next((event for event in self.events if START in event), None)
        if MLPERF in self.cell.metrics and started is None:
            raise StudyError("no MLLOG line has the key run_start, from which MLPerf's clock runs")
        curve = self._curve(started or {"seconds": 0})
        outcome: dict[str, Any] = {"status": "done", "train_seconds": whole_seconds}
        outcome["clock"] = f"its clock includes the program's own {'start-up and ' * (started is None)}evaluation"
        if self.diverged:
            return outcome | {"status": "diverged", "reason": "its validation was not finite"}, curve, {}
        if unmatched := [pattern for pattern in self.cell.metrics if pattern not in self.matched]:
            raise StudyError(f"no line that it printed matches the pattern '{unmatched[0]}'")
        outcome |= self._speed()
        if not curve and any(map(self._values, _SCORES)):
            raise StudyError("all its validations came before the line that starts the clock")
        if self.cell.measure == "throughput" and SPEED not in outcome:
            raise StudyError("it printed no speed, and no two steps to work one out from")
        scores = {name: self._values(name)[-1:] for name in ("test_accuracy", "test_loss")}
        return outcome, curve, {name: found[0] for name, found in scores.items() if found and math.isfinite(found[0])}

    def _values(self, name: str) -> list[float]:
        return [event[name] for event in self.events if name in event]

    def _speed(self) -> dict[str, Any]:
        cell = self.cell
        if speeds := self._values(SPEED):
            timed = speeds[min(cell.untimed_steps, len(speeds) - 1) :]
            if not all(0 < speed < math.inf for speed in timed):
                raise StudyError("it printed a speed that is not above zero; raise `untimed_steps` if that is warm-up")
            # Each line is taken to cover equal work.
            speed = harmonic_mean(timed) * (cell.devices if cell.metrics_scope == "device" else 1)
            return {SPEED: speed, "steps": len(speeds)}
        steps = [(event["step"], event["seconds"]) for event in self.events if "step" in event]
        firsts = [next(same) for _, same in itertools.groupby(steps, key=lambda pair: pair[0])]
        # A count that starts again with each epoch hides how many steps lay between two lines.
        spans = [(b[0] - a[0], b[1] - a[1]) for a, b in itertools.pairwise(firsts) if b[0] > a[0]]
        if not (timed_spans := spans[min(cell.untimed_steps - 1, len(spans) - 1) :]):
            return {}
        count, seconds = map(sum, zip(*timed_spans, strict=True))
        if seconds < LEAST_SECONDS:
            raise StudyError("its steps were all printed at once, so they cannot be timed; have it flush each line")
        work = cell.global_batch * (cell.tokens_per_sample or 1)
        return {SPEED: count * work / seconds, "step_seconds": seconds / count, "steps": len(spans) + 1}

    def _curve(self, started: Figures) -> list[CurvePoint]:
        """A point for each line with a score. Where accuracy and loss have lines of their own, each keeps its last."""
        points, known = [], dict[str, float]()
        counts_on = self._counts_on()
        for event in self.events:
            known |= {key: event[key] for key in ("step", "epoch", *_SCORES) if key in event}
            clock = "logged_seconds" if "logged_seconds" in event.keys() & started.keys() else "seconds"
            # A score from before the clock started is of the untrained model.
            if not event.keys().isdisjoint(_SCORES) and (seconds := event[clock] - started[clock]) > 0:
                step = known.get("step", NAN) if counts_on else NAN
                samples = event.get("samples", step * self.cell.global_batch)
                row: Any = known | {"step": step, "samples": samples, "train_seconds": seconds}
                points.append(CurvePoint(*(row.get(name, NAN) for name in CurvePoint._fields)))
        return points

    def _counts_on(self) -> bool:
        """Whether steps count across epochs. Those that start again may show only as the same last number."""
        step, at_score = -math.inf, dict[str, float]()
        for event in self.events:
            if event.get("step", step) < step:
                return False
            step = event.get("step", step)
            if any(at_score.get(name) == step > -math.inf for name in _SCORES if name in event):
                return False
            at_score |= {name: step for name in _SCORES if name in event}
        return True
