"""Which device count to give the full run: the quickest of those that use their devices well enough."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

from scalestudy.analysis.batches import BatchLimits
from scalestudy.analysis.budget import Accountant, BudgetRow, Terms
from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.forecast.options import POOR_FIT_REASON
from scalestudy.analysis.forecast.predictions import Prediction
from scalestudy.analysis.forecast.scenarios import SAME_HARDWARE
from scalestudy.analysis.recommendation import is_clearly_less
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.analysis.soundness import (
    has_slow_baseline,
    is_above_baseline,
    is_clearly_efficient,
    is_too_efficient,
    is_wasteful,
    learns_worse,
    misses_target,
)
from scalestudy.core.defaults import LEAST_EFFICIENCY
from scalestudy.core.grouping import grouped
from scalestudy.core.words import counted
from scalestudy.results.doubts import DoubtKind, has_kind
from scalestudy.results.workload import DataKind

_LARGER_BATCH = "its global batch is larger than any that its series measured"


def budget(
    terms: Terms,
    scaling: Sequence[ScalingPoint],
    predicted: Sequence[Prediction],
    limits: Sequence[BatchLimits],
    most_devices: int | None = None,
    convergence: Sequence[ConvergencePoint] = (),
) -> list[BudgetRow]:
    """The rows of budget.csv, by series and scenario. No count above `most_devices` is recommended."""
    points = [point for point in scaling if point.setup.basis.is_real]
    accountant = Accountant(terms, points, limits)
    rows = [*map(accountant.of_point, points), *map(accountant.of_prediction, predicted)]
    judged = []
    for billed in grouped(rows, lambda row: row.line):
        of_series = _with_poor_learning_ruled_out(_with_impossible_ruled_out(billed), convergence)
        measured = [row for row in of_series if not row.is_predicted and _is_usable(row)]
        for line in grouped(of_series, lambda row: row.scenario):
            line.sort(key=lambda row: (row.devices, row.global_batch or 0))
            checked = [_checked(row, measured, terms.what_if.devices) for row in line]
            chosen = _chosen(checked, terms.what_if.least_efficiency, most_devices)
            judged += [replace(row, is_recommended=True) if row is chosen else row for row in checked]
    return judged


def _is_usable(row: BudgetRow) -> bool:
    return row.bill.days.is_known and not row.is_ruled_out and not _is_unreliable(row)


def _is_unreliable(row: BudgetRow) -> bool:
    return has_kind(row.doubts, DoubtKind.UNRELIABLE)


def is_beyond_critical_batch(row: BudgetRow) -> bool:
    return has_kind(row.doubts, DoubtKind.BEYOND_CRITICAL_BATCH)


def _with_impossible_ruled_out(of_series: list[BudgetRow]) -> list[BudgetRow]:
    """A speed that cannot be true is ruled out, and so are the predictions that were fitted to it."""
    measured = [row for row in of_series if not row.is_predicted]
    impossible, is_flattered = list(filter(_why_impossible, measured)), has_slow_baseline(measured)

    def judged(row: BudgetRow) -> BudgetRow:
        if row.is_predicted and impossible:
            return _ruled_out(row, f"it rests on an unlikely speed on {counted(impossible[0].devices, 'device')}")
        flattered = "its efficiency is over a baseline that seems to have been slowed"
        return _ruled_out(row, _why_impossible(row) or (flattered if is_flattered and is_above_baseline(row) else ""))

    return [judged(row) if row.bill.days.is_known else row for row in of_series]


def _with_poor_learning_ruled_out(
    of_series: list[BudgetRow], convergence: Sequence[ConvergencePoint]
) -> list[BudgetRow]:
    """A count that was trained, and missed the target or ended worse; and the predictions beyond such a count."""

    def fault_of(row: BudgetRow) -> str:
        if row.is_predicted or not is_above_baseline(row):
            return ""
        if misses_target(row.setup, convergence):
            return "it misses the target"
        return "it learns less from the same data" if learns_worse(row.setup, convergence) else ""

    first = min(filter(fault_of, of_series), key=lambda row: row.devices, default=None)

    def why(row: BudgetRow) -> str:
        if first and row.is_predicted and row.devices >= first.devices:
            return f"on {counted(first.devices, 'device')} {fault_of(first)}"
        return fault_of(row)

    return [row if row.is_ruled_out else _ruled_out(row, why(row)) for row in of_series] if first else of_series


def _why_impossible(row: BudgetRow) -> str:
    if has_kind(row.doubts, DoubtKind.ABOVE_PEAK):
        return "it rests on a figure above the device's peak"
    if is_too_efficient(row):
        return f"an efficiency of {row.efficiency.value:.0%} is too far above the ideal to be trusted"
    return ""


def _checked(row: BudgetRow, measured: Sequence[BudgetRow], asked_counts: Sequence[int]) -> BudgetRow:
    if not (row.is_predicted and _is_usable(row)):
        return row
    if why := _why_untrusted(row, measured):
        return _ruled_out(row, why)
    why = _why_unsupported(row, measured)
    if row.devices in asked_counts:
        return replace(row, why_unsupported=why)
    return _ruled_out(row, why or (_LARGER_BATCH if _has_unmeasured_batch(row, measured) else ""))


def _why_untrusted(row: BudgetRow, measured: Sequence[BudgetRow]) -> str:
    """The reasons that also rule out a prediction of a time to target."""
    if any(row.devices == other.devices for other in measured):
        return ""
    if row.held_out.is_large:
        return POOR_FIT_REASON
    below = [other for other in measured if other.devices < row.devices]
    last = max(below, key=lambda other: (other.devices, other.speed.per_second.value), default=None)
    if last is None:
        return ""
    fewer = (other for other in below if other.devices < last.devices)
    if all(is_clearly_less(other.speed.per_second, last.speed.per_second) for other in fewer):
        return ""
    return f"the run on {counted(last.devices, 'device')} was not clearly faster than on fewer"


def _why_unsupported(row: BudgetRow, measured: Sequence[BudgetRow]) -> str:
    if has_kind(row.caveats.own, DoubtKind.OUT_OF_MEMORY):
        return "it may not fit in memory"
    counts = {other.devices for other in measured}
    return "its series was measured on only one count" if len(counts) < 2 and row.devices not in counts else ""


def _has_unmeasured_batch(row: BudgetRow, measured: Sequence[BudgetRow]) -> bool:
    largest = max((other.global_batch or 0 for other in measured), default=0)
    return row.has_untested_batch and (row.global_batch or math.inf) > largest


def _ruled_out(row: BudgetRow, why: str) -> BudgetRow:
    """The same row, if there is no reason."""
    return replace(row, why_ruled_out=why).remarking(f"it is not recommended, as {why}") if why else row


def _chosen(line: list[BudgetRow], least_efficiency: float, most_devices: int | None) -> BudgetRow | None:
    """The fewest devices are always a choice. A batch beyond the critical one is chosen only if all are."""
    usable = [row for row in line if _is_usable(row)]
    usable = [row for row in usable if row.devices <= (most_devices or row.devices)] or usable
    usable = [row for row in usable if not is_beyond_critical_batch(row)] or usable[:1]
    choices = [
        row
        for row in usable
        if row.devices == usable[0].devices or is_clearly_efficient(row.efficiency, least_efficiency)
    ]
    return min(choices, key=lambda row: row.bill.days.value, default=None)


def picks(rows: Sequence[BudgetRow], least_efficiency: float = LEAST_EFFICIENCY) -> list[BudgetRow]:
    """For each model on the measured hardware, the quickest of its series' recommendations. The best known is first."""
    usable = [row for row in rows if row.scenario == SAME_HARDWARE and _is_usable(row)]
    subjects = sorted(grouped(usable, _subject), key=lambda rivals: -sum(not row.is_predicted for row in rivals))
    return [pick for rivals in subjects if (pick := _pick(rivals, least_efficiency))]


def without_pick(rows: Sequence[BudgetRow], picked: Sequence[BudgetRow]) -> list[BudgetRow]:
    """A row of each model that has a measured speed, and no recommendation."""
    served = set(map(_subject, picked))
    left = (row for row in rows if not row.is_predicted and row.speed.is_known and _subject(row) not in served)
    return [rivals[0] for rivals in grouped(left, _subject)]


def _subject(row: BudgetRow) -> Hashable:
    return row.setup.model, row.setup.sequence_length or row.speed.unit.per_sample, row.device_model


def _pick(rivals: list[BudgetRow], least_efficiency: float) -> BudgetRow | None:
    """Synthetic data flatters a speed, so it counts only if real data were not measured on several counts."""
    on_real_data = [row for row in rivals if row.setup.data.kind is not DataKind.SYNTHETIC]
    if len({row.devices for row in on_real_data if not row.is_predicted}) > 1:
        rivals = on_real_data
    rivals = [row for row in rivals if not is_beyond_critical_batch(row)] or rivals

    def is_beaten(row: BudgetRow) -> bool:
        """A slow series is efficient against its own baseline, while another is quicker on as many devices."""
        return any(
            other.devices <= row.devices and is_clearly_less(other.bill.days, row.bill.days)
            for other in rivals
            if not other.is_predicted
        )

    recommended = sorted((row for row in rivals if row.is_recommended), key=lambda row: row.bill.days.value)
    measured = [row for row in rivals if not row.is_predicted]
    recommended = [row for row in recommended if not is_wasteful(row, measured, least_efficiency)] or recommended
    return next((row for row in recommended if not is_beaten(row)), next(iter(recommended), None))
