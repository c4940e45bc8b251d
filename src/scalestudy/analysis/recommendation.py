"""Time and cost to target for each device count: samples to target by batch, over samples a second.

Only batches that reached the target are used, on real or on simulated devices. None is guessed at.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.forecast.outlook import CannotPredictError, Outlook
from scalestudy.analysis.forecast.scenarios import SAME_HARDWARE, Scenario, WhatIf
from scalestudy.analysis.forecast.workloads import HeldOut, Workload
from scalestudy.analysis.parity import Parity
from scalestudy.core.grouping import by_key, grouped
from scalestudy.core.keys import Algorithm, SeriesKey
from scalestudy.results.doubts import Doubt, DoubtKind, note_of, what_settles
from scalestudy.results.estimate import NAN, NO_ESTIMATE, Estimate
from scalestudy.results.run import TargetStatus
from scalestudy.results.setup import Basis, Setup
from scalestudy.results.workload import DataKind
from scalestudy.sync.catalogue import kind_of

_SECONDS_PER_HOUR = 3600


@dataclass(frozen=True, kw_only=True)
class Option:
    """One way to reach a target: a batch that reached it, on some number of devices."""

    setup: Setup  # Of the point that reached it. Its devices may be others.
    device_model: str
    parity: Parity
    scenario: Scenario
    devices: int
    algorithm: Algorithm
    basis: Basis
    seconds_to_target: Estimate
    doubts: tuple[Doubt, ...]
    assumptions: tuple[str, ...] = ()
    held_out: HeldOut = field(default_factory=HeldOut)
    # These are known once it is set beside the other device counts.
    cost: Estimate = NO_ESTIMATE
    efficiency: float = NAN
    is_fastest: bool = False
    is_cheapest: bool = False
    is_largest_efficient: bool = False

    @property
    def device_hours(self) -> float:
        return self.devices * self.seconds_to_target.value / _SECONDS_PER_HOUR

    @property
    def note(self) -> str:
        return note_of(self.doubts, self.assumptions)

    @property
    def settled_by(self) -> str:
        return "; ".join(what_settles(self.doubts))


def recommendation(
    convergence: Sequence[ConvergencePoint], workloads: Sequence[Workload], what_if: WhatIf | None
) -> list[Option]:
    """For each race, scenario and device count, the quickest option. Without a what-if, only measured ones."""
    reached = [point for point in convergence if point.samples_to_target.is_known or point.seconds_to_target.is_known]
    missed = {_attempted(point) for point in convergence if point.target_status is TargetStatus.NOT_REACHED}
    missed -= {_attempted(point) for point in reached}  # Another recipe got there.
    timed = by_key(workloads, lambda workload: (workload.setup.computation, workload.device_model))
    # Another batch is no scenario here, as the batches are those that reached the target.
    scenarios = [scenario for scenario in what_if.scenarios() if not scenario.batch] if what_if else [SAME_HARDWARE]
    chosen = []
    for points in grouped(reached, lambda point: (point.setup.race, point.device_model)):
        for scenario in scenarios:
            options = list(_measured(points)) if scenario == SAME_HARDWARE else []
            measured_counts = {option.devices for option in options}  # A prediction never takes their place.
            for point in points if what_if else ():
                same_work = timed.get((point.setup.computation, point.device_model), [])
                for option in _predicted(point, same_work, what_if or WhatIf(), scenario):
                    if option.devices not in measured_counts and _attempted(point, option.devices) not in missed:
                        options.append(option)
            chosen += _judged(options, what_if or WhatIf(), scenario)
    return chosen


def _attempted(point: ConvergencePoint, devices: int | None = None) -> tuple[SeriesKey, int, int | None]:
    return point.setup.race, devices or point.setup.devices, point.setup.global_batch


def _as_option(point: ConvergencePoint) -> Option:
    return Option(
        setup=point.setup,
        device_model=point.device_model,
        parity=point.parity,
        scenario=SAME_HARDWARE,
        devices=point.setup.devices,
        algorithm=point.setup.algorithm,
        basis=point.setup.basis,
        seconds_to_target=point.seconds_to_target,
        doubts=point.doubts,
    )


def _measured(points: list[ConvergencePoint]) -> Iterator[Option]:
    return (_as_option(point) for point in points if point.seconds_to_target.is_known and not point.unreliable)


def _is_exact(algorithm: Algorithm) -> bool:
    return kind_of(algorithm.sync).is_exact


def _learns_alike(first: Algorithm, second: Algorithm) -> bool:
    """Whether the samples that one needed to reach a target are those that the other would need."""
    return first == second or (_is_exact(first) and _is_exact(second))


def _predicted(point: ConvergencePoint, timed: list[Workload], what_if: WhatIf, scenario: Scenario) -> Iterator[Option]:
    """`timed` are the workloads that compute what the point does."""
    if not point.samples_to_target.is_known:
        return
    setup = point.setup
    alike = [workload for workload in timed if _learns_alike(setup.algorithm, workload.setup.algorithm)]
    on_its_data = [workload for workload in alike if workload.setup.dataset == setup.dataset]
    on_synthetic = [workload for workload in alike if workload.setup.data.kind is DataKind.SYNTHETIC]
    for workload in on_its_data or on_synthetic:
        counts = {*workload.counts, *what_if.counts(workload.counts)}
        if not _is_exact(setup.algorithm):  # It would learn otherwise on another number of devices.
            counts &= {setup.devices}
        with contextlib.suppress(CannotPredictError):
            yield from _at_counts(point, Outlook(workload, [], what_if, scenario), scenario, counts)


def _at_counts(point: ConvergencePoint, outlook: Outlook, scenario: Scenario, counts: set[int]) -> Iterator[Option]:
    source, samples = outlook.source, point.samples_to_target
    largest_batch = max(step.scale.batch for step in source.evidence.points)  # A larger one may not fit a device.
    samples_margin = math.log(samples.high / samples.value) if samples.has_interval else 0
    doubts = []
    if not samples.has_interval:
        doubts.append(Doubt(DoubtKind.ONE_REPEAT, "the samples to target are of one run"))
    if source.setup.dataset != point.setup.dataset:
        doubts.append(Doubt(DoubtKind.SYNTHETIC_SPEED, "the speed is that on synthetic data"))
    for count in counts:
        batch, remainder = divmod(point.setup.global_batch or 0, count)
        if remainder or batch > largest_batch:
            continue
        scale = outlook.scale(count, batch)
        yield replace(
            _as_option(point),
            scenario=scenario,
            devices=count,
            algorithm=source.setup.algorithm,
            basis=Basis.PREDICTED,
            seconds_to_target=_widened(outlook.seconds_for(samples.value, scale), samples_margin),
            doubts=(*outlook.doubts(scale), *doubts),
            assumptions=tuple(outlook.assumptions),
            held_out=source.held_out,
        )


def _widened(seconds: Estimate, log_margin: float) -> Estimate:
    """The same time, with an independent error added to its range."""
    down, up = (math.hypot(math.log(end / seconds.value), log_margin) for end in (seconds.low, seconds.high))
    return Estimate(seconds.value, seconds.value / math.exp(down), seconds.value * math.exp(up))


def _judged(options: list[Option], what_if: WhatIf, scenario: Scenario) -> list[Option]:
    """The quickest option on each number of devices, with its cost and its standing among them."""
    slowest_first = sorted(options, key=lambda option: -option.seconds_to_target.value)
    by_count = {option.devices: option for option in slowest_first}
    quickest = [by_count[count] for count in sorted(by_count)]
    if not quickest:
        return []
    efficiencies = {option.devices: quickest[0].device_hours / option.device_hours for option in quickest}
    fastest = min(quickest, key=lambda option: option.seconds_to_target.value)
    cheapest = min(quickest, key=lambda option: option.device_hours)
    largest_efficient = max(count for count in efficiencies if efficiencies[count] >= what_if.least_efficiency)
    return [
        replace(
            option,
            cost=option.seconds_to_target.times(option.devices * what_if.price(scenario) / _SECONDS_PER_HOUR),
            efficiency=efficiencies[option.devices],
            is_fastest=option is fastest,
            is_cheapest=option is cheapest,
            is_largest_efficient=option.devices == largest_efficient,
        )
        for option in quickest
    ]
