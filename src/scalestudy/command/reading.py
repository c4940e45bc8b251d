"""From the timed lines that rank 0 printed to a cell's result."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import harmonic_mean
from typing import Any

from scalestudy.cell import Cell
from scalestudy.command.metrics import MLPERF, SPEED, START, Figures, figures_in, has_diverged
from scalestudy.errors import StudyError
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

    def add(self, seconds: float, line: str) -> None:
        event: Figures = {}
        for pattern in self.cell.metrics:
            if (found := figures_in(line, pattern)) is not None:
                self.matched.add(pattern)
                event |= found
        if event:
            self.events.append({"seconds": seconds} | event)
            self.diverged |= has_diverged(event)

    def result(self, whole_seconds: float) -> tuple[dict[str, Any], list[CurvePoint], dict[str, Any]]:
        """The outcome, the learning curve and the test scores."""
        started = next((event["seconds"] for event in self.events if START in event), None)
        if MLPERF in self.cell.metrics and started is None:
            raise StudyError("no MLLOG line has the key run_start, from which MLPerf's clock runs")
        _to_fractions(self.events)
        curve = self._curve(started or 0.0)
        outcome: dict[str, Any] = {"status": "done", "train_seconds": whole_seconds}
        outcome["clock"] = f"its clock includes the program's own {'start-up and ' * (started is None)}evaluation"
        if self.diverged:
            return outcome | {"status": "diverged", "reason": "its validation was not finite"}, curve, {}
        if unmatched := [pattern for pattern in self.cell.metrics if pattern not in self.matched]:
            raise StudyError(f"no line that it printed matches the pattern '{unmatched[0]}'")
        outcome |= self._speed()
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

    def _curve(self, started: float) -> list[CurvePoint]:
        rows: list[Figures] = []
        position = {"step": NAN, "epoch": NAN}
        counts_on = True
        for event in self.events:
            counts_on &= not event.get("step", math.inf) < position["step"]
            position |= {key: event[key] for key in position if key in event}
            if scores := {key: event[key] for key in _SCORES if key in event}:
                step = position["step"] if counts_on else NAN
                samples = event.get("samples", step * self.cell.global_batch)
                if rows and scores.keys().isdisjoint(rows[-1]):  # The accuracy and the loss, on lines of their own.
                    rows[-1] |= scores
                else:
                    rows.append(
                        position
                        | scores
                        | {"step": step, "samples": samples, "train_seconds": event["seconds"] - started}
                    )
        # A score from before the clock started is of the untrained model.
        kept: Iterable[Any] = (row for row in rows if row["train_seconds"] > 0)
        return [CurvePoint(*(row.get(name, NAN) for name in CurvePoint._fields)) for row in kept]


def _to_fractions(events: list[Figures]) -> None:
    """If a figure is ever over 1, it is always in percent."""
    found = [(event, name) for event in events for name in event if name.endswith("accuracy")]
    highest = max((event[name] for event, name in found if math.isfinite(event[name])), default=0)
    if highest > 100:
        raise StudyError(f"it printed an accuracy of {highest:g}, which is neither a fraction nor a percentage")
    for name in {name for event, name in found if event[name] > 1}:
        for event in events:
            if name in event:
                event[name] /= 100
