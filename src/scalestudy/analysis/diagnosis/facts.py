"""What the cells of a point and of its baseline recorded, from which its loss is shared out and explained."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

from scalestudy.analysis.diagnosis.culprits import Culprits
from scalestudy.analysis.diagnosis.step_parts import StepParts
from scalestudy.core.checkup import Checkup, PaceSource
from scalestudy.results.run import Run


class Examined(NamedTuple):
    run: Run
    culprits: Culprits
    parts: StepParts


@dataclass(frozen=True)
class Facts:
    """The cells of a point and of its baseline."""

    own: Sequence[Examined]
    baseline: Sequence[Examined]
    ideal_computing_seconds: float  # For a device's samples, at the baseline's speed of computing.
    one_device_seconds: float | None  # What a single device took to compute as many, if one has.

    @property
    def run(self) -> Run:
        return self.own[0].run

    @property
    def parts(self) -> StepParts:
        return StepParts.mean_of([cell.parts for cell in self.own])

    @property
    def step_seconds(self) -> float:
        return fmean(cell.run.timings.step_seconds for cell in self.own)

    @property
    def has_smaller_batch(self) -> bool:
        return (self.run.setup.samples_per_device or 0) < (self.baseline[0].run.setup.samples_per_device or 0)

    @property
    def tells_work_from_waiting(self) -> bool:
        return all(checkup.source is not PaceSource.NONE for checkup in checkups_of(self.own))

    @property
    def throttled_by(self) -> list[str]:
        clocks = [rank.clock for checkup in checkups_of(self.own) for rank in checkup.ranks if rank.clock]
        throttled = [clock for clock in clocks if clock.throttled_by]
        is_usual = 2 * len(throttled) > len(clocks)
        return [reason for clock in throttled for reason in clock.throttled_by] if is_usual else []

    @property
    def clock_ratio(self) -> float:
        """The GPUs' clock over that of the baseline's, if most of them were throttled. Else 1."""
        own, baseline = _clock_mhz(self.own), _clock_mhz(self.baseline)
        return own / baseline if own and baseline and self.throttled_by else 1.0


def checkups_of(cells: Sequence[Examined]) -> list[Checkup]:
    return [cell.run.checkup for cell in cells if cell.run.checkup]


def median_of_present(values: Sequence[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return median(present) if present else None


def _clock_mhz(cells: Sequence[Examined]) -> float | None:
    return median_of_present([rank.clock.mhz for checkup in checkups_of(cells) for rank in checkup.ranks if rank.clock])
