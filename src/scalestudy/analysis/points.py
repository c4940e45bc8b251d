"""Groups runs into points, and sets each point beside its baselines."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from scalestudy.core.grouping import grouped
from scalestudy.core.keys import Role, SeriesKey, Tuning
from scalestudy.results.doubts import Doubt, DoubtKind, has_kind, note_of
from scalestudy.results.run import Run, Status
from scalestudy.results.setup import Setup

_DOUBT_OF_STATUS = {
    Status.DIVERGED: DoubtKind.DIVERGED,
    Status.OUT_OF_MEMORY: DoubtKind.OUT_OF_MEMORY,
    Status.FAILED: DoubtKind.FAILED,
}


class Baseline(NamedTuple):
    """What a point's figures are compared with."""

    devices: int
    size_in_words: str
    tuning: Tuning

    def __str__(self) -> str:
        return f"{self.size_in_words}, {self.tuning.value}"

    @classmethod
    def of(cls, setup: Setup) -> "Baseline":
        if setup.batch_per_device:
            size = f"{setup.devices} x {setup.batch_per_device}"
        elif setup.global_batch:
            size = f"batch {setup.global_batch:,}"
        else:
            size = f"{setup.devices} x an unstated batch"
        return cls(setup.devices, size, setup.tuning)


@dataclass(frozen=True, kw_only=True)
class Point:
    """What every finding about the repeats of one set-up has."""

    setup: Setup
    device_model: str
    transport: str
    repeats: int  # The runs that its figures rest on.
    baseline: Baseline
    doubts: tuple[Doubt, ...]

    @property
    def line(self) -> tuple[SeriesKey, str]:
        """Its series on its device model. Only the points of one line are ever compared."""
        return self.setup.series, self.device_model

    @property
    def unreliable(self) -> bool:
        return has_kind(self.doubts, DoubtKind.UNRELIABLE)

    @property
    def note(self) -> str:
        return note_of(self.doubts)

    @property
    def doubt_kinds(self) -> str:
        return " ".join(dict.fromkeys(doubt.kind for doubt in self.doubts))


class Repeats(NamedTuple):
    """The runs of one set-up."""

    planned: list[Run]  # All of them, run or not.
    measured: list[Run]  # Those that trained, on the device model in question.

    @classmethod
    def on(cls, device_model: str, planned: list[Run]) -> "Repeats":
        trained = (run for run in planned if run.status.is_measured)
        return cls(planned, [run for run in trained if run.place.device_model == device_model])

    @property
    def setup(self) -> Setup:
        return self.planned[0].setup


@dataclass(frozen=True)
class PointRuns:
    """The runs that one point's figures are worked out from."""

    device_model: str
    own: Repeats
    baseline: Repeats
    time_baseline: Repeats  # Has no runs until tuning has chosen it.

    @property
    def setup(self) -> Setup:
        return self.own.setup

    def point_fields(self, repeats: int, baseline_repeats: int, more_doubts: Iterable[Doubt]) -> dict[str, Any]:
        """The fields of a `Point`. The counts are of the runs that have the figure in question."""
        return {
            "setup": self.setup,
            "device_model": self.device_model,
            "transport": " + ".join(self._transports),
            "repeats": repeats,
            "baseline": Baseline.of(self.baseline.setup),
            "doubts": tuple(dict.fromkeys([*self._doubts(repeats, baseline_repeats), *more_doubts])),
        }

    @property
    def _transports(self) -> list[str]:
        return sorted({run.place.transport for run in self.own.measured})

    def _doubts(self, repeats: int, baseline_repeats: int) -> Iterator[Doubt]:
        planned, compared = self.own.planned, self.own.measured + self.baseline.measured
        for run in compared:
            yield from run.doubts
        for status, count in Counter(run.status for run in planned if run.status is not Status.DONE).items():
            yield Doubt(_DOUBT_OF_STATUS.get(status, DoubtKind.UNFINISHED), f"{count} of {len(planned)} {status.words}")
        if planned[0].role == Role.WAITING:
            yield Doubt(DoubtKind.UNFINISHED, "its trials have not finished")
        if others := _device_models(planned) - {self.device_model}:
            yield Doubt(
                DoubtKind.OTHER_DEVICE_MODELS, f"cells that ran on {' or '.join(sorted(others))} are kept apart"
            )
        if len({bool(run.place.job_id) for run in compared}) > 1:
            yield Doubt(
                DoubtKind.MIXED_SCHEDULERS,
                "it mixes cells that ran on SLURM with cells that did not; give each place its own hardware.label",
            )
        if len(self._transports) > 1:
            text = f"its cells used different transports: {' and '.join(self._transports)}"
            yield Doubt(DoubtKind.MIXED_TRANSPORTS, text)
        if repeats and not baseline_repeats:
            if _device_models(self.baseline.planned) - {self.device_model}:
                yield Doubt(DoubtKind.NO_BASELINE, "the baseline ran on another device model")
            else:
                yield Doubt(DoubtKind.NO_BASELINE, "the baseline has no result")
        elif min(repeats, baseline_repeats) == 1:
            yield Doubt(DoubtKind.ONE_REPEAT, "one repeat gives no interval")


def runs_by_point(runs: Sequence[Run]) -> Iterator[PointRuns]:
    """Runs whose device models differ are never merged: such a point comes once for each model."""
    points = grouped(runs, _point_key)
    baselines = {planned[0].setup.series: planned for planned in points if planned[0].setup.is_baseline}
    time_baselines = {planned[0].setup.family: planned for planned in points if planned[0].setup.is_time_baseline}
    for planned in points:
        setup = planned[0].setup
        for model in sorted(_device_models(planned)) or [""]:
            yield PointRuns(
                model,
                own=Repeats.on(model, planned),
                baseline=Repeats.on(model, baselines[setup.series]),
                time_baseline=Repeats.on(model, time_baselines.get(setup.family, [])),
            )


def _point_key(run: Run) -> tuple[object, ...]:
    """A published table may have several recipes at one size."""
    return run.setup.series, run.setup.size, run.setup.listed, run.setup.axes.get("recipe")


def _device_models(runs: list[Run]) -> set[str]:
    return {run.place.device_model for run in runs if run.status.is_measured}
