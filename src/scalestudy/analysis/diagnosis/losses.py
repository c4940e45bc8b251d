"""Splits what each point loses against its baseline into shares that add up to one minus its efficiency."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

from scalestudy.analysis.diagnosis.culprits import Culprits, work_of_a_device
from scalestudy.analysis.diagnosis.explaining import Explanation, explain
from scalestudy.analysis.diagnosis.facts import Examined, Facts
from scalestudy.analysis.diagnosis.step_parts import StepParts, step_parts
from scalestudy.analysis.points import Repeats, runs_by_point
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.core.grouping import by_key
from scalestudy.results.causes import NOT_RECORDED, Cause
from scalestudy.results.run import Run
from scalestudy.results.setup import Setup

_NO_CULPRITS = Culprits()
# The causes that are each a part of a step, of the same name.
_MEASURED_APART = (Cause.COMMUNICATION, Cause.SLOW_DEVICE, Cause.SLOW_LINK, Cause.INPUT, Cause.JITTER)


@dataclass(frozen=True, kw_only=True)
class Loss:
    """What one cause costs one point."""

    point: ScalingPoint
    cause: Cause
    share: float  # Of the speed that perfect scaling would give. Only `unexplained` can be below 0.
    where: str = ""
    evidence: str = ""
    what_to_try: str = ""

    @property
    def setup(self) -> Setup:
        return self.point.setup

    @property
    def is_recorded(self) -> bool:
        return not self.evidence.startswith(NOT_RECORDED)


def losses(points: Sequence[ScalingPoint], runs: Sequence[Run], culprits: Mapping[str, Culprits]) -> list[Loss]:
    """A row for each cause of each point that has an efficiency; or one, `unexplained`, if nothing was recorded."""

    @cache
    def examined(repeats: Repeats) -> list[Examined]:
        blamed = [(run, culprits.get(run.cell, _NO_CULPRITS)) for run in repeats.measured if run.per_second > 0]
        return [Examined(run, its, parts) for run, its in blamed if (parts := step_parts(run, its))]

    all_runs = [point for point in runs_by_point(runs) if point.setup.listed]
    on_one_device = [cell for point in all_runs if point.setup.devices == 1 for cell in examined(point.own)]
    alone_by_work = by_key(on_one_device, lambda cell: work_of_a_device(cell.run))
    runs_of = {_key(point.setup, point.device_model): point for point in all_runs}
    rows = []
    for point in points:
        if not point.efficiency.is_known:
            continue
        of_point = runs_of[_key(point.setup, point.device_model)]
        own, baseline = examined(of_point.own), examined(of_point.baseline)
        if own and baseline:
            rows += _of_point(point, own, baseline, alone_by_work.get(work_of_a_device(own[0].run), []))
        else:
            rows.append(_whole_loss(point, f"{NOT_RECORDED} for its baseline" if own else NOT_RECORDED))
    return rows


def unrecorded_losses(points: Sequence[ScalingPoint]) -> list[Loss]:
    """The rows of someone else's figures, which have no checkup."""
    return [_whole_loss(point, NOT_RECORDED) for point in points if point.efficiency.is_known]


def _whole_loss(point: ScalingPoint, evidence: str) -> Loss:
    return Loss(point=point, cause=Cause.UNEXPLAINED, share=1 - point.efficiency.value, evidence=evidence)


def _key(setup: Setup, device_model: str) -> Hashable:
    return setup.series, setup.size, setup.axes.get("recipe"), device_model


def _of_point(
    point: ScalingPoint, own: list[Examined], baseline: list[Examined], on_one_device: list[Examined]
) -> list[Loss]:
    """`on_one_device` are any cells in which a single device had the work that each of this point's has."""
    parts, of_baseline = (StepParts.mean_of([cell.parts for cell in cells]) for cells in (own, baseline))
    step_seconds, baseline_seconds = (fmean(cell.run.timings.step_seconds for cell in of) for of in (own, baseline))
    # The baseline's parts, for as many samples as a device has here.
    scale = (point.setup.samples_per_device or 1) / (baseline[0].run.setup.samples_per_device or 1)
    if not (point.setup.samples_per_device and baseline[0].run.setup.samples_per_device):
        scale = point.efficiency.value * step_seconds / baseline_seconds

    def growth(part: str) -> float:
        return float(getattr(parts, part) - scale * getattr(of_baseline, part))

    seconds = {cause: growth(cause) for cause in _MEASURED_APART}
    ideal_computing = scale * of_baseline.computing
    alone = fmean(cell.parts.computing for cell in on_one_device) if on_one_device else None
    facts = Facts(own, baseline, ideal_computing, alone)
    _share_out_computing(seconds, growth("computing"), parts, facts)
    shares = {cause: value / step_seconds for cause, value in _net_of_gains(seconds).items()}
    shares[Cause.UNEXPLAINED] = 1 - point.efficiency.value - sum(shares.values())
    rows = []
    for cause in Cause:
        share = shares.get(cause, 0.0)
        words = explain(cause, facts) if share and not point.setup.is_baseline else Explanation()
        rows.append(Loss(point=point, cause=cause, share=share, **words._asdict()))
    return rows


def _share_out_computing(seconds: dict[Cause, float], growth: float, parts: StepParts, facts: Facts) -> None:
    """Add to the causes what a healthy rank's work has grown by. What none of them accounts for stays unexplained."""
    if growth < 0:  # A rank may have updated some weights while it waited for others' gradients.
        seconds[Cause.COMMUNICATION] += min(0.0, max(growth, parts.contention))
    left = max(0.0, growth)

    def take(cause: Cause, most_seconds: float) -> None:
        nonlocal left
        taken = min(left, max(0.0, most_seconds))
        seconds[cause] = seconds.get(cause, 0.0) + taken
        left -= taken

    if facts.has_smaller_batch and facts.one_device_seconds:
        take(Cause.SMALL_BATCH, facts.one_device_seconds - facts.ideal_computing_seconds)
    on_slow_links = fmean(
        cell.parts.unseen_transfer * cell.culprits.link.lost_share if cell.culprits.link else 0.0 for cell in facts.own
    )
    take(Cause.SLOW_LINK, on_slow_links)
    take(Cause.COMMUNICATION, parts.contention + parts.unseen_transfer - on_slow_links)
    if facts.has_smaller_batch and not facts.one_device_seconds and facts.tells_work_from_waiting:
        take(Cause.SMALL_BATCH, left)
    if facts.clock_ratio < 1:
        take(Cause.SLOW_DEVICE, (1 - facts.clock_ratio) * parts.computing)


def _net_of_gains(seconds: Mapping[Cause, float]) -> dict[Cause, float]:
    """A part may be smaller than in the baseline, as when a loader gets ahead during a longer sync. The parts that
    have grown cost only what is left after that, each in proportion."""
    grown = sum(value for value in seconds.values() if value > 0)
    kept = max(0.0, sum(seconds.values())) / grown if grown else 0.0
    return {cause: max(0.0, value) * kept for cause, value in seconds.items()}
