"""From what a program printed and wrote to a cell's result. docs/patterns.md says what is read, and what is doubted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.core.grouping import known
from scalestudy.engines.command.output import Output
from scalestudy.engines.command.reading.bursts import came_in_blocks
from scalestudy.engines.command.reading.counters import training_steps
from scalestudy.engines.command.reading.curve import Curve, curve_of
from scalestudy.engines.command.reading.events import Event, Source, sources_of
from scalestudy.engines.command.reading.names import ANOTHER_RUN, SAMPLES, STEP_SECONDS, TEST_SCORES, VALIDATION_SCORES
from scalestudy.engines.command.reading.throughput import Throughput, throughput_of
from scalestudy.engines.command.reading.timed_steps import BUFFER_ADVICE
from scalestudy.engines.command.reading.validations import Validations, validations_of
from scalestudy.engines.command.reading.work import conflicts, undeclared_accumulation, work_of
from scalestudy.engines.command.stored_doubts import stored_doubt
from scalestudy.store.trace import CurvePoint


@dataclass(frozen=True)
class ReadOutput:
    """All that a program's output says."""

    outcome: dict[str, Any]
    curve: list[CurvePoint]
    test_scores: dict[str, float]
    arrivals: list[float]  # For each point of the curve, when its line came, since the program started. Or NaN.
    span: tuple[float, float] | None  # When the work behind its figures began and ended, on the same clock.


def read_output(cell: Cell, output: Output, whole_seconds: float, is_probed: bool = False) -> ReadOutput:
    """If the probe has timed the program, the output need not have a speed or a clock, and is not doubted for them."""
    sources, complaints = sources_of(cell, output)
    work = work_of(cell, sources)
    steps, counter_doubts = _steps(cell, sources)
    validations = {name: _validations(cell, sources, name) for name in VALIDATION_SCORES}
    scores = {name: of_score.scores for name, of_score in validations.items()}
    curve = curve_of(sources, scores, {event for events in steps.values() for event in events}, work)
    test_scores = _test_scores(sources)
    outcome: dict[str, Any] = {"status": "done", "clock": curve.clock.words}
    if math.isfinite(whole_seconds):
        outcome["train_seconds"] = whole_seconds
    if reason := _divergence([score for of_name in scores.values() for score in of_name.values()], test_scores):
        outcome |= {"status": "diverged", "reason": reason}
        return ReadOutput(outcome, curve.points, {}, curve.arrivals, _span_of(curve))
    if complaints:
        raise StudyError(complaints[0])
    if any(scores.values()) and not curve.points:
        raise StudyError("all its validations came before the line that starts the clock")
    evaluations = {event for of_score in scores.values() for event in of_score}
    try:
        throughput = throughput_of(cell, sources, steps, evaluations, work)
    except StudyError:
        if not is_probed:
            raise
        throughput = Throughput()
    _check_enough(cell, sources, throughput, has_scores=bool(curve.points or test_scores), is_probed=is_probed)
    doubts = [doubt for of_score in validations.values() for doubt in of_score.doubts]
    if not is_probed:
        counts_steps = throughput.counts_steps or any(point.step > 0 for point in curve.points)
        doubts += [*throughput.doubts, *conflicts(cell, work)]
        if any(source.having(ANOTHER_RUN) for source in sources):
            text = "its steps came a second time at another speed or with another batch, as if it held two runs"
            doubts.append(stored_doubt("unclear_output", text, "Give each run a log of its own."))
        if counts_steps:
            doubts += [*counter_doubts, *undeclared_accumulation(cell, output, work)]
        if curve.points and curve.clock.is_of_arrivals and came_in_blocks(output.lines):
            text = "its output came in blocks, so a validation may have been long before its line"
            doubts.append(stored_doubt("buffered_output", text, BUFFER_ADVICE))
        if curve.points:
            outcome["clock_has_pauses"] = curve.clock.has_pauses
        if curve.start_up_seconds:
            outcome["startup_on_clock_seconds"] = curve.start_up_seconds
    outcome |= throughput.figures | {name: value for name, value in work.stated.items() if name != "devices"}
    if work.global_batch != cell.global_batch:
        outcome["global_batch"] = work.global_batch
    if doubts:
        outcome["doubts"] = doubts
    if figures := _other_figures(cell, sources):
        outcome["figures"] = figures
    span = throughput.span if throughput.figures else _span_of(curve)
    return ReadOutput(outcome, curve.points, test_scores, curve.arrivals, span)


def _steps(cell: Cell, sources: Sequence[Source]) -> tuple[dict[str, list[Event]], list[dict[str, Any]]]:
    """The events with a step of training, by the name of their source; and the doubts about which those are."""
    steps = {}
    doubts: list[dict[str, Any]] = []
    for source in sources:
        events = [event for event in source.having("step") if math.isfinite(event.figures["step"])]
        if not source.format_name:
            events, doubts = training_steps(cell, events)
        steps[source.format_name] = events
    return steps, doubts


def _validations(cell: Cell, sources: Sequence[Source], name: str) -> Validations:
    source = next((source for source in sources if source.having(name)), None)
    return validations_of(cell, source, name) if source else Validations({})


def _test_scores(sources: Sequence[Source]) -> dict[str, float]:
    """The last value of each test score."""
    return {
        name: event.figures[name]
        for name in TEST_SCORES
        for source in reversed(sources)
        for event in source.having(name)
    }


def _divergence(validation_scores: Sequence[float], test_scores: dict[str, float]) -> str:
    if not all(map(math.isfinite, validation_scores)):
        return "its validation was not finite"
    return "" if all(map(math.isfinite, test_scores.values())) else "its test score was not finite"


def _check_enough(
    cell: Cell, sources: Sequence[Source], throughput: Throughput, has_scores: bool, is_probed: bool
) -> None:
    """Raise if the output lacks what the cell is there to measure."""
    has_speed = bool(throughput.figures.keys() & {SAMPLES, STEP_SECONDS})
    advice = "" if sources else "; its output is in no known format, so give a pattern in `metrics`"
    if cell.measures_throughput and not (has_speed or is_probed):
        raise StudyError(f"it printed no speed, and no two steps to work one out from{advice}")
    if cell.measures_convergence and cell.is_probed and not has_scores and (is_probed or not has_speed):
        raise StudyError(f"no validation or test score was found{advice}")


def _span_of(curve: Curve) -> tuple[float, float] | None:
    end = max(known(curve.arrivals), default=math.nan)
    return (curve.started, end) if end > curve.started else None


def _other_figures(cell: Cell, sources: Sequence[Source]) -> dict[str, float]:
    """The mean of each figure that is only kept as a column, without its first `untimed_steps` values.

    The last value is never left out.
    """
    figures: dict[str, float] = {}
    for source in reversed(sources):
        values: dict[str, list[float]] = {}
        for event in source.events:
            for name, value in event.other_figures.items():
                if math.isfinite(value):
                    values.setdefault(name, []).append(value)
        for name, series in values.items():
            figures[name] = fmean(series[min(cell.untimed_steps, len(series) - 1) :])
    return figures
