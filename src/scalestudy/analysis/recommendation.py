"""Which number of devices to run on: the soonest at the target, the cheapest, and the largest that pays off.

Only batches that reached the target are used, on real or on simulated devices. None is guessed at.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.forecast.options import Option, Predictor, Site, log_reach, measured_option
from scalestudy.analysis.forecast.scenarios import SAME_HARDWARE, WhatIf
from scalestudy.analysis.forecast.workloads import Workload
from scalestudy.core.grouping import by_key, grouped
from scalestudy.core.words import counted
from scalestudy.results.doubts import Doubt, DoubtKind, has_kind
from scalestudy.results.run import TargetStatus
from scalestudy.results.setup import Setup
from scalestudy.stats.estimate import Estimate
from scalestudy.stats.intervals import ratio

_ONE_RUN_MARGIN = 0.15  # What noise is taken to do to a time that has no interval, in logarithms.


def recommendation(
    convergence: Sequence[ConvergencePoint], workloads: Sequence[Workload], what_if: WhatIf | None, site: Site
) -> list[Option]:
    """For each race, scenario and device count, the quickest option. Without a what-if, only measured ones."""
    timed = by_key(workloads, lambda workload: (workload.setup.computation, workload.device_model))
    # Another batch is no scenario here, as the batches are those that reached the target.
    scenarios = [scenario for scenario in what_if.scenarios() if not scenario.batch] if what_if else [SAME_HARDWARE]
    raced = [point for point in convergence if point.setup.target]
    chosen = []
    for points in grouped(raced, lambda point: (point.setup.race, point.device_model)):
        reached = [point for point in points if point.samples_to_target.is_known or point.seconds_to_target.is_known]
        missed = [point for point in points if point.target_status is TargetStatus.NOT_REACHED]
        missed_sizes = {point.setup.size for point in missed} - {point.setup.size for point in reached}
        measured = [measured_option(point, site) for point in reached if _has_reliable_time(point)]
        missed_counts = {point.setup.devices for point in missed if point.setup.basis.is_real}
        is_no_sooner = _is_no_sooner(_quickest(measured), missed_counts)
        predictors = [
            Predictor(point, timed.get((point.setup.computation, point.device_model), []), what_if, site)
            for point in reached
            if what_if
        ]
        for scenario in scenarios:
            options = list(measured) if scenario == SAME_HARDWARE else []
            measured_counts = {option.devices for option in options}  # A prediction never takes their place.
            for option in (option for predictor in predictors for option in predictor.options(scenario)):
                size = option.devices, option.setup.global_batch
                if option.devices not in measured_counts and size not in missed_sizes:
                    options.append(_checked_against_measured(option, is_no_sooner))
            if options:
                chosen += _judged(options, points, what_if or WhatIf())
    return chosen


def _has_reliable_time(point: ConvergencePoint) -> bool:
    return point.seconds_to_target.is_known and not has_kind(point.time_doubts, DoubtKind.UNRELIABLE)


def _quickest(options: list[Option]) -> list[Option]:
    """The quickest on each number of devices, with the fewest devices first."""
    by_count = by_key(options, lambda option: option.devices)
    return [
        min(by_count[count], key=lambda option: (option.is_ruled_out, option.wall_seconds.value))
        for count in sorted(by_count)
    ]


def is_clearly_less(first: Estimate, second: Estimate) -> bool:
    if first.log_error >= 0 and second.log_error >= 0:  # Both were measured, with repeats.
        return ratio(first, second).high < 1
    up = log_reach(first)[1] + (0 if first.has_interval else _ONE_RUN_MARGIN)
    down = log_reach(second)[0] + (0 if second.has_interval else _ONE_RUN_MARGIN)
    return math.log(second.value / first.value) > math.hypot(up, down)


def _is_no_sooner(measured: list[Option], missed_counts: set[int]) -> dict[int, bool]:
    """For each device count that ran, whether it failed to be clearly sooner at the target than all smaller ones."""
    is_no_sooner = dict.fromkeys(missed_counts, True)
    for place, option in enumerate(measured):
        is_ahead = all(is_clearly_less(option.wall_seconds, fewer.wall_seconds) for fewer in measured[:place])
        is_no_sooner[option.devices] = not is_ahead
    return is_no_sooner


def _checked_against_measured(option: Option, is_no_sooner: dict[int, bool]) -> Option:
    below = max((count for count in is_no_sooner if count < option.devices), default=None)
    if below is None or not is_no_sooner[below]:
        return option
    return option.ruled_out(f"the run on {counted(below, 'device')} was not clearly sooner at the target than on fewer")


def _is_baseline(setup: Setup) -> bool:
    return setup.is_baseline or setup.is_time_baseline


def _judged(options: list[Option], points: list[ConvergencePoint], what_if: WhatIf) -> list[Option]:
    """The quickest option on each number of devices, with its cost and its standing among them."""
    baseline_devices = min(point.baseline.devices for point in points)
    baselines = [option for option in options if _is_baseline(option.setup) and option.devices == baseline_devices]
    price = what_if.price(options[0].scenario)
    quickest = [
        replace(option, cost=option.device_hours.times(price), baseline_devices=baseline_devices)
        for option in _quickest(options)
    ]
    quickest = _with_fastest(quickest)
    if not baselines:
        doubts = _without_baseline(points)
        return [replace(option, caveats=option.caveats.adding(*doubts)) for option in quickest]
    return _with_payoff(_with_cheapest(quickest), _quickest(baselines)[0], what_if.least_efficiency)


def _without_baseline(points: list[ConvergencePoint]) -> list[Doubt]:
    baselines = [point for point in points if _is_baseline(point.setup)]
    text = "the baseline has no time to the target, so neither the cheapest nor any payoff is known"
    reasons = [doubt for point in baselines for doubt in point.time_doubts]
    return [Doubt(DoubtKind.NO_BASELINE, text, found_at=(baselines or points)[0].setup), *reasons]


def _tied(options: list[Option], figure: Callable[[Option], Estimate]) -> list[int]:
    """The counts of the options that no other is clearly ahead of in a figure; cheapest first.

    The least of all may be a prediction so wide that it is clearly ahead of none.
    """
    contenders = [option for option in options if not option.is_ruled_out]
    tied = [
        option
        for option in contenders
        if not any(is_clearly_less(figure(other), figure(option)) for other in contenders)
    ]
    return [option.devices for option in sorted(tied, key=lambda option: option.device_hours.value)]


def _with_fastest(options: list[Option]) -> list[Option]:
    tied = _tied(options, lambda option: option.wall_seconds)
    return [
        replace(
            option, is_fastest=option.devices in tied[:1], ties_for_fastest=len(tied) > 1 and option.devices in tied
        )
        for option in options
    ]


def _with_cheapest(options: list[Option]) -> list[Option]:
    tied = _tied(options, lambda option: option.device_hours)
    return [
        replace(
            option, is_cheapest=option.devices in tied[:1], ties_for_cheapest=len(tied) > 1 and option.devices in tied
        )
        for option in options
    ]


def _with_payoff(options: list[Option], baseline: Option, least_payoff: float) -> list[Option]:
    def device_seconds(option: Option) -> Estimate:
        return option.seconds_to_target.times(option.devices)

    allowed = device_seconds(baseline).times(1 / least_payoff)
    larger = [option for option in options if option.devices > baseline.devices and not option.is_ruled_out]
    paying = [option.devices for option in larger if is_clearly_less(device_seconds(option), allowed)]
    largest = max(paying, default=baseline.devices)
    possible = [
        option.devices
        for option in larger
        if option.devices > largest and not is_clearly_less(allowed, device_seconds(option))
    ]
    return [
        replace(
            option,
            efficiency=device_seconds(baseline).value / device_seconds(option).value,
            is_largest_efficient=option.devices == largest,
            may_be_efficient=option.devices in possible,
            caveats=option.caveats.adding(*baseline.doubts),
        )
        for option in options
    ]
