"""Checks that a table's speeds grow with the devices as a job's can: neither far above the ideal, nor not at all."""

from statistics import fmean, median_low
from typing import NamedTuple

from scalestudy.core.defaults import MOST_LIKELY_EFFICIENCY
from scalestudy.results.doubts import Doubt, DoubtKind
from scalestudy.results.published import headers, paces
from scalestudy.results.published.column_flags import Option, Unclear, in_words
from scalestudy.results.published.paces import Scope
from scalestudy.results.published.row_sizes import each_node_option
from scalestudy.results.published.sheet import Sheet
from scalestudy.results.published.speed_columns import LEAST_RISE
from scalestudy.results.published.speed_options import batch_option, is_settled, scope_option, times_option
from scalestudy.results.published.speed_rows import SpeedRow
from scalestudy.results.published.stated_ratios import series_of

_MOST_EFFICIENCY_OF_STEPS = 1.1  # A step that gets shorter than this had less work on each device.
_SURE_RATIO, _LIKELY_RATIO = 8, 4  # Of device counts, over which a total that stays flat is not believed.
_LEAST_EFFICIENCY_OF_EACH = 0.6


class _Growth(NamedTuple):
    """From a series' fewest devices to its most."""

    speedup: float
    first: SpeedRow
    last: SpeedRow

    @property
    def ratio(self) -> float:
        return self.last.devices / self.first.devices

    @property
    def efficiency(self) -> float:
        return self.speedup / self.ratio

    @property
    def is_flat(self) -> bool:
        return bool(self.speedup < min(LEAST_RISE, self.ratio**0.1))

    @property
    def may_be_of_each_device(self) -> bool:
        """Whether its speedup would be a plausible efficiency."""
        return self.speedup >= _LEAST_EFFICIENCY_OF_EACH

    def __str__(self) -> str:
        return f"{self.last.devices:,} devices would be {self.speedup:.3g} times as fast as {self.first.devices:,}"


def with_growth_checked(sheet: Sheet, speeds: list[SpeedRow]) -> list[SpeedRow]:
    """The same rows, with a doubt if they may be misread. Raises `Unclear` if they probably are."""
    growths = [_growth(baseline, others) for baseline, others in series_of(speeds)]
    if not growths:
        return speeds
    _check_too_fast(sheet, speeds, growths)
    flat = [growth for growth in growths if growth.is_flat]
    if 2 * len(flat) < len(growths):
        return speeds
    return _with_flatness_judged(sheet, speeds, flat)


def _growth(baseline: list[SpeedRow], others: list[SpeedRow]) -> _Growth:
    largest = [row.per_second for row in others if row.devices == others[-1].devices]
    return _Growth(fmean(largest) / fmean(row.per_second for row in baseline), baseline[0], others[-1])


def _check_too_fast(sheet: Sheet, speeds: list[SpeedRow], growths: list[_Growth]) -> None:
    usual = sorted(growths, key=lambda growth: growth.efficiency)[(len(growths) - 1) // 2]
    problem = f"{sheet.path}: as it is read, {usual}"
    if (batch := batch_option(sheet, speeds)) and usual.efficiency > _MOST_EFFICIENCY_OF_STEPS:
        each = Option(sheet.flags(headers.BATCH_EACH, sheet.columns(headers.BATCH)), "if it is each device's batch")
        raise Unclear(problem, [batch, each], is_first_evident=usual.efficiency > MOST_LIKELY_EFFICIENCY)
    if usual.efficiency <= MOST_LIKELY_EFFICIENCY:
        return
    more_nodes = (usual.last.nodes or 1) / (usual.first.nodes or 1)
    if (each_node := each_node_option(sheet)) and usual.efficiency / more_nodes <= LEAST_RISE:
        in_all = Option(sheet.flags(headers.DEVICES, sheet.columns(headers.DEVICES)), "if it counts all of them")
        raise Unclear(problem, [each_node, in_all])
    if is_settled(sheet, speeds):
        return
    batches = sheet.columns(*headers.BATCHES)
    if speeds[0].pace.work == paces.STEPS and batches:
        summed = Option(sheet.flags("ignore", batches), "if the steps of all devices are added up")
        raise Unclear(problem, [summed, scope_option(sheet, speeds, Scope.DEVICE)])
    if speeds[0].pace.scope is Scope.DEVICE:
        raise Unclear(problem, [scope_option(sheet, speeds, scope) for scope in (Scope.JOB, Scope.DEVICE)])


def _with_flatness_judged(sheet: Sheet, speeds: list[SpeedRow], flat: list[_Growth]) -> list[SpeedRow]:
    """A total that gains nothing from more devices is more often each device's speed. It may be true all the same."""
    usual_speedup = median_low(growth.speedup for growth in flat)
    usual = next(growth for growth in flat if growth.speedup == usual_speedup)
    widest_ratio = max(growth.ratio for growth in flat)
    if _says_whose_speed(sheet, usual.first):
        if widest_ratio >= _LIKELY_RATIO and not is_settled(sheet, speeds):
            sheet.remarks.append(f"{sheet.path.name}: as its headers have it, {usual}.")
        return speeds
    if _is_likely_misread(sheet, usual, widest_ratio):
        problem = f"{sheet.path}: as it is read, {usual}, which is seldom true"
        is_evident = usual.first.pace.work == paces.TFLOP and usual.may_be_of_each_device
        raise Unclear(problem, _options_if_flat(sheet, speeds, usual), is_first_evident=is_evident)
    advice = f"If the figures are each device's, add {in_words(scope_option(sheet, speeds, Scope.DEVICE).flags)}."
    sheet.remarks.append(f"{sheet.path.name}: as it is read, {usual}. {advice}")
    doubt = Doubt(DoubtKind.UNCLEAR_OUTPUT, "the table's speeds may be each device's, and not the job's", advice)
    return [row._replace(doubts=(*row.doubts, doubt)) for row in speeds]


def _says_whose_speed(sheet: Sheet, row: SpeedRow) -> bool:
    """Whether the table tells a device's speed from the job's: in a header, or for steps by a batch or a scaling."""
    if row.pace.scope:
        return True
    has_only_steps = row.unit == paces.STEPS
    return bool(sheet.columns("scaling")) if has_only_steps else row.pace.work == paces.STEPS


def _is_likely_misread(sheet: Sheet, usual: _Growth, widest_ratio: float) -> bool:
    """Only a plain rate that stays flat over a few devices is believed, and only if no stated ratio could tell."""
    row, pace = usual.first, usual.first.pace
    if pace.is_time or row.unit == paces.STEPS or pace.work == paces.TFLOP or sheet.columns(*headers.RATIOS):
        return True
    if usual.may_be_of_each_device:
        return widest_ratio >= _LIKELY_RATIO
    may_be_times = sheet.meanings[row.column] != headers.SPEED and not pace.unit
    return may_be_times or widest_ratio >= _SURE_RATIO


def _options_if_flat(sheet: Sheet, speeds: list[SpeedRow], usual: _Growth) -> list[Option]:
    """The likeliest comes first."""
    pace = usual.first.pace
    options = [scope_option(sheet, speeds, scope) for scope in (Scope.DEVICE, Scope.JOB)]
    node_sizes = {row.devices / row.nodes for row in speeds if row.nodes} - {1}
    if len(node_sizes) == 1 and not pace.is_time:
        options.append(scope_option(sheet, speeds, Scope.NODE))
    has_fallen = usual.speedup < 1 / LEAST_RISE
    if has_fallen and pace.is_time is None and not pace.unit:
        times = times_option(sheet, speeds)
        return [*options, times] if usual.may_be_of_each_device else [times, *options]
    return options
