"""A command's figures, from the probe's records."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scalestudy.core.cell import Cell
from scalestudy.core.words import counted
from scalestudy.engines.command.probed.ranks import Sharing, job_doubts, sharing_of
from scalestudy.engines.command.probed.records import Process
from scalestudy.engines.command.probed.syncs import SeenSyncs
from scalestudy.engines.command.probed.timeline import Timeline
from scalestudy.engines.command.probed.usage import flops_figures, peak_gpu_bytes
from scalestudy.engines.command.probed.work import Work, work_of
from scalestudy.store.trace import CurvePoint, Progress, StepLog

_CLOCK = "its clock is that of its optimiser's steps, without start-up and pauses"
_LATE_SECONDS = 0.25
_NOTABLE_PADDING = 0.05
_FOOTPRINT = ("parameters", "peak_host_bytes", "peak_device_bytes")


@dataclass(frozen=True)
class Measurement:
    timeline: Timeline
    sharing: Sharing
    work: Work
    syncs: SeenSyncs
    doubts: list[dict[str, Any]]

    @classmethod
    def of(cls, cell: Cell, processes: Sequence[Process], has_launcher: bool = False) -> "Measurement":
        timeline, sharing = Timeline(processes, cell.untimed_steps), sharing_of(cell, processes)
        work = work_of(cell, timeline, sharing.replicas)
        doubts = [*job_doubts(cell, processes, has_launcher), *sharing.doubts, *work.doubts, *timeline.doubts()]
        return cls(timeline, sharing, work, SeenSyncs.of(cell, timeline), doubts)

    def figures(self, started: float | None) -> dict[str, Any]:
        """The keys of its outcome. `started` is when the program was, in seconds since 1970."""
        timeline, work, timed = self.timeline, self.work, self.timeline.timed
        seconds, ends = timeline.training_seconds, timeline.column("end_time")
        speed = float(work.samples[timed].sum()) / timeline.timed_seconds
        median, p95, longest = np.percentile(seconds.max(axis=0)[timed], [50, 95, 100]).tolist()
        first_timed = int(timed.argmax())
        figures = {
            "unit": "samples",
            "samples_per_second": speed,
            "steps": len(timeline),
            "timed_seconds": timeline.timed_seconds,
            "timed_from": float((ends - seconds)[:, first_timed].min()),
            "timed_until": float(ends[:, timed].max()),
            "step_seconds": timeline.timed_seconds / int(timed.sum()),
            "median_step_seconds": median,
            "p95_step_seconds": p95,
            "longest_step_seconds": longest,
            "train_seconds": float(seconds[0].sum()),
            "validation_seconds": timeline.lost_seconds(timeline.evaluations),
            "pause_seconds": timeline.lost_seconds(timeline.pauses & ~timeline.evaluations),
            "global_batch": work.global_batch,
            "batch_per_device": work.batch_per_device,
            "accumulation": work.accumulation,
            "tensor_parallel": max(1, len(timeline.processes) // self.sharing.replicas),
            "clock": _CLOCK,
            "remarks": list(self._remarks()),
        }
        figures |= flops_figures(timeline, work, self.sharing.replicas)
        if peak_bytes := peak_gpu_bytes(timeline):
            figures["peak_memory_bytes"] = peak_bytes
        if work.sequence_length:
            figures |= {"sequence_length": work.sequence_length, "tokens_per_second": speed * work.sequence_length}
        if (waits := timeline.column("input_seconds")[:, timed & ~timeline.pauses]).any():  # It has a DataLoader.
            figures["input_seconds"] = float(waits.mean())
        if started is not None:
            figures["startup_seconds"] = max(0.0, float(ends[0, 0] - seconds[0, 0]) - started)
        return figures

    def _remarks(self) -> Iterator[str]:
        timeline = self.timeline
        if paused := int((timeline.pauses & ~timeline.examined)[timeline.untimed_steps :].sum()):
            yield f"the pauses of {counted(paused, 'step')} are left out"
        if examined := int(timeline.examined.sum()):
            yield f"its speed leaves out {counted(examined, 'step')} that its profile or its checkup slowed"
        if self.syncs.why_unseen:
            yield f"its waits for communication were not timed, since {self.syncs.why_unseen}"
        padding = self.timeline.processes[0].facts["first_batch"].get("padding_share", 0)
        if padding > _NOTABLE_PADDING:
            yield f"its tokens include padding, which was {padding:.0%} of its first batch"
        if self.sharing.remark:
            yield self.sharing.remark

    def described(self, workers: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The cell's workers, each with the most that the processes under it recorded."""
        described = []
        for rank, worker in enumerate(workers):
            facts = [process.facts for process in self.timeline.processes if process.supervisor == rank]
            peaks = {name: max(of_rank[name] for of_rank in facts) for name in _FOOTPRINT if facts and name in facts[0]}
            if facts:  # A process forgets each mark of its memory that the supervisor takes.
                peaks["peak_host_bytes"] = max(peaks["peak_host_bytes"], worker.get("peak_host_bytes", 0))
            versions = {"torch": facts[0]["torch"], **facts[0].get("libraries", {})} if facts else {}
            described.append(worker | peaks | {"versions": versions})
        return described

    def curve(self, points: Sequence[CurvePoint], times: Sequence[float]) -> list[CurvePoint]:
        """The points on the probe's clock. `times` are when their lines came, in seconds since 1970, or NaN."""
        clock, samples = self.timeline.training_seconds[0].cumsum(), self.work.samples.cumsum()
        placed = []
        for point, time in zip(points, times, strict=True):
            if steps := self._steps_before(point, time):  # A score from before the first is of the untrained model.
                figures = {"samples": float(samples[steps - 1]), "train_seconds": float(clock[steps - 1])}
                placed.append(point._replace(step=steps, **figures))
        return placed

    def _steps_before(self, point: CurvePoint, time: float) -> int:
        """The steps that were done at the evaluation behind a score. 0 where nothing tells."""
        timeline = self.timeline
        # An evaluation after the last step is in no step, and so is not recorded.
        evaluated_after = np.append(1 + np.flatnonzero(timeline.evaluations[1:]), len(timeline))
        if not math.isnan(time):
            ends = timeline.processes[0].steps["end_time"][: len(timeline)]
            done = int(np.searchsorted(ends, time))
            # A line may come a moment late, when further steps are done.
            recent = [steps for steps in evaluated_after[evaluated_after < done] if time - ends[steps] < _LATE_SECONDS]
            return int(recent[-1]) if recent and done not in evaluated_after[:-1] else done
        if not 0 <= point.step <= len(timeline) + 1:
            return 0
        nearest = int(evaluated_after[np.abs(evaluated_after - point.step).argmin()])
        return nearest if abs(nearest - point.step) <= 1 else min(round(point.step), len(timeline))

    def trace(self, curve: list[CurvePoint]) -> tuple[Progress, list[StepLog], list[float]]:
        """What `write_trace` takes. The probe reads no loss and no learning rate, as that would wait for the device."""
        timeline, steps = self.timeline, len(self.timeline)
        columns = {name: timeline.column(name) for name in ("input_seconds", "end_time")}
        columns |= {"step_seconds": timeline.column("seconds"), "loss": np.full_like(columns["end_time"], math.nan)}
        columns |= {"exposed_seconds": self.syncs.wait_seconds, "sent_bytes": self.syncs.sent_bytes}
        logs = [
            StepLog.from_columns({name: values[rank] for name, values in columns.items()})
            for rank in range(len(timeline.processes))
        ]
        progress = Progress(steps=steps, untimed=np.flatnonzero(~timeline.timed).tolist(), curve=curve)
        return progress, logs, [math.nan] * steps
