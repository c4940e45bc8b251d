"""The samples and tokens of each step: as the probe saw them, or as they are declared where it cannot be sure."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median_high
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.engines.command import placeholders
from scalestudy.engines.command.probe.step import EXTRA_PASSES
from scalestudy.engines.command.probed.timeline import Timeline
from scalestudy.engines.command.stored_doubts import stored_doubt

_LOADER_TOLERANCE = 1.6  # A loader may read ahead of the window, and its last batch may be short.
_DECLARE = "Declare the samples that a device takes in one pass, and the passes of a step."


@dataclass(frozen=True)
class Work:
    samples: NDArray[np.float64]  # Of the whole job, in each step.
    global_batch: int
    batch_per_device: int
    accumulation: int
    sequence_length: float | None  # The mean of the timed steps.
    doubts: tuple[dict[str, Any], ...]


def work_of(cell: Cell, timeline: Timeline, replicas: int) -> Work:
    timed, count = timeline.timed, len(timeline.processes)
    seen, loaded = (timeline.column(name).sum(axis=0) * replicas / count for name in ("samples", "loaded_samples"))
    accumulation = max(1, _usual(timeline.column("passes")[0, timed]))
    # One process may drive several devices, as DataParallel does.
    device_replicas = max(replicas, replicas * cell.devices // count)
    unsure = _why_unsure(timeline, seen[timed].sum(), loaded[timed].sum())
    if unsure and cell.global_batch:
        accumulation = cell.accumulation or accumulation
        told_total = placeholders.is_told_only_the_global_batch(cell)
        total = cell.global_batch if told_total else cell.batch_per_device * accumulation * device_replicas
        samples = np.full(len(timeline), float(total))
    elif unsure and loaded[timed].all():
        samples = loaded
    elif seen[timed].all():
        samples = seen
    else:
        raise StudyError(f"its steps were timed, but {unsure}; declare `batch`, which needs no new run")
    global_batch = _usual(samples[timed])
    batch_per_device = max(1, round(global_batch / accumulation / device_replicas))
    if not unsure:
        batch_per_device = max(1, _usual(timeline.column("micro_batch")[0, timed]) * replicas // device_replicas)
        doubts = list(_conflicts(cell, global_batch, batch_per_device, accumulation))
    elif cell.global_batch:
        doubts = []
    else:
        text = f"{unsure}; a step is taken to have {global_batch:,} samples"
        doubts = [stored_doubt("unknown_work", text, _DECLARE, batch=batch_per_device, accumulation=accumulation)]
    length, length_doubts = _sequence_length(cell, timeline, samples[timed].sum() / max(1, seen[timed].sum()))
    return Work(samples, global_batch, batch_per_device, accumulation, length, (*doubts, *length_doubts))


def _usual(values: NDArray[Any]) -> int:
    """An epoch's last batch may be short, and a step that a loss scaler skips leaves its passes to the next."""
    return round(float(median_high(values.tolist())))


def _why_unsure(timeline: Timeline, seen: float, loaded: float) -> str:
    """Empty if the first dimension of each pass's input is sure to count its samples."""
    if not timeline.column("samples")[:, timeline.timed].all():
        return "no tensor was seen going into its model"
    if any(process.has_several_models for process in timeline.processes):
        return "several models take turns, and a round of them all counts as a step"
    if loaded:
        given, taken = (int(timeline.column(name)[:, timeline.timed].max()) for name in ("loader_batch", "micro_batch"))
        if given % taken:  # A program may split a batch into passes.
            return (
                f"its DataLoader gave batches of {given:,}, and the first dimension of its model's input was {taken:,}"
            )
        agrees = 1 / _LOADER_TOLERANCE < loaded / seen < _LOADER_TOLERANCE
        return "" if agrees else f"its DataLoader gave {loaded:,.0f} samples while its model took {seen:,.0f}"
    if timeline.is_usual(EXTRA_PASSES):
        return "its forward passes are not one for each backward pass"
    facts = timeline.processes[0].facts
    if facts["has_time_first"] and len(facts["first_batch"].get("shape", [])) > 1:
        return f"its input of shape {tuple(facts['first_batch']['shape'])} may have the sequence before the batch"
    return ""


def _conflicts(cell: Cell, global_batch: int, batch_per_device: int, accumulation: int) -> Iterator[dict[str, Any]]:
    declared = {"an accumulation": (cell.accumulation, accumulation)}
    if placeholders.is_told_only_the_global_batch(cell):
        declared["a global batch"] = (cell.global_batch, global_batch)
    else:
        declared["a micro-batch"] = (cell.batch_per_device, batch_per_device)
    differences = [
        f"{what} of {seen:,}, and not the declared {stated:,}"
        for what, (stated, seen) in declared.items()
        if stated not in (0, seen)
    ]
    if differences:
        advice = "Correct `batch` and `accumulation`, or remove them; or have the program heed what it is passed."
        yield stored_doubt("batch_conflict", f"it used {'; and '.join(differences)}", advice)


def _sequence_length(
    cell: Cell, timeline: Timeline, samples_per_seen: float
) -> tuple[float | None, list[dict[str, Any]]]:
    """Only the first stage of a pipeline sees tokens."""
    declared = cell.sequence_length or cell.tokens_per_sample
    tokens, samples = (timeline.column(name)[:, timeline.timed] for name in ("tokens", "samples"))
    has_tokens = tokens > 0
    if not has_tokens.any():
        return declared or None, []
    length = float(tokens.sum() / samples[has_tokens].sum() / samples_per_seen)
    is_split_among_ranks = cell.tensor_parallel > 1 and declared % length == 0
    if declared and is_split_among_ranks:
        return declared, []
    varies = np.ptp(tokens[has_tokens] / samples[has_tokens]) > 0  # The declared length is then only the greatest.
    if not declared or abs(length - declared) <= 1 or (varies and length < declared):  # A label takes the last token.
        return length, []
    text = f"its sequences had {length:,.6g} tokens, and not the declared {declared:,}"
    advice = "Correct `sequence_length`, or remove it; or have the program heed what it is passed."
    return length, [stored_doubt("batch_conflict", text, advice)]
