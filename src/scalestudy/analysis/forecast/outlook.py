"""What one scenario means for one workload: its speeds at any scale, and what they cannot know."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from statistics import geometric_mean

import numpy as np

from scalestudy.analysis.forecast.device_speeds import DeviceRatio, device_named_in, device_ratio
from scalestudy.analysis.forecast.sampling import Floats
from scalestudy.analysis.forecast.scenarios import Scenario, WhatIf
from scalestudy.analysis.forecast.step_fit import Change, Scale
from scalestudy.analysis.forecast.workloads import Workload
from scalestudy.results.doubts import Doubt, DoubtKind
from scalestudy.results.estimate import NAN, Estimate

COVERAGE = 0.9
_FAR = 8  # Times the largest measured count.
_UNKNOWN = 2.5  # Communication whose range is wider than this factor has not shown itself.
_FASTER = 1.05  # The least speedup of a device that can uncover anything.


class CannotPredictError(Exception):
    """The message says what is lacking."""


def with_range(draws: Floats) -> Estimate:
    median, low, high = np.quantile(draws, [0.5, (1 - COVERAGE) / 2, (1 + COVERAGE) / 2]).tolist()
    return Estimate(median, low, high)


class Outlook:
    """`siblings` are the same workload on other device models."""

    def __init__(self, workload: Workload, siblings: Sequence[Workload], what_if: WhatIf, scenario: Scenario) -> None:
        self._workload, self._siblings, self._what_if, self._scenario = workload, siblings, what_if, scenario
        self.source = workload  # The workload whose fit is used.
        self.assumptions: list[str] = []
        speedup_over_source = 1.0
        lenders = [sibling for sibling in siblings if len(sibling.counts) > 1 and sibling.counts[0] == 1]
        if workload.counts == [1] and lenders:
            # The fastest device hides the least of its communication.
            self.source = max(lenders, key=lambda lender: (lender.counts[-1], _device_speedup(workload, lender)))
            speedup_over_source = _device_speedup(self.source, workload)
            self.assumptions.append(f"communication is taken from the {self.source.device_model}'s points")
        device = DeviceRatio(scenario.compute_speedup, 0, "")
        if scenario.device:
            device = self._named_device()
            self.assumptions.append(
                f"one {scenario.device} computes {device.speedup:.3g}x as fast, by {device.evidence}"
            )
        if scenario.batch and not workload.setup.batch_per_device:
            raise CannotPredictError("another batch needs the measured one; add a column batch_per_device")
        self._change = Change(speedup_over_source * device.speedup, device.spread, self._network_speedup())

    def _named_device(self) -> DeviceRatio:
        workload, devices, new = self._workload, self._what_if.known_devices, self._scenario.device
        for other in (workload, *self._siblings):
            if device_named_in(other.device_model, devices) == new and other.counts[0] == workload.counts[0]:
                return DeviceRatio(_device_speedup(workload, other), 0, "its speed in these figures")
        old = (self._what_if.measured_on or "").upper() or device_named_in(workload.device_model, devices)
        setup, evidence = workload.setup, workload.evidence
        step = evidence.nearest(Scale(1, 1, evidence.points[0].scale.batch))
        batch = step.scale.batch if setup.batch_per_device else NAN
        samples_per_second = step.naive_speed(1) if setup.unit.per_sample else NAN
        if ratio := device_ratio(devices, old, new, setup.model, batch, samples_per_second):
            return ratio
        raise CannotPredictError(
            f"nothing relates {workload.device_model or 'the measured device'} to the {new} for {setup.model}; name "
            "it with measured_on, add speeds to config/devices.yaml, or give a compute speedup"
        )

    def _network_speedup(self) -> float:
        if not self._scenario.network_gbits:
            return self._scenario.network_speedup
        rates = [path.link_gbits.value for path in self.source.paths if path.nodes > 1]
        if not rates:
            raise CannotPredictError("a rate in Gbit/s needs a network cell between nodes; or give a network speedup")
        self.assumptions.append(f"the measured network ran at {max(rates):.3g} Gbit/s")
        return self._scenario.network_gbits / max(rates)

    @cached_property
    def _node_size(self) -> float:
        parallel = [scale for scale in self.source.scales_seen if scale.nodes > 0 and scale.devices > 1]
        sizes = [math.ceil(scale.devices / scale.nodes) for scale in parallel]
        sizes += [point.setup.devices_per_node for point in self.source.points if point.setup.devices_per_node]
        return float(self._what_if.devices_per_node or max(sizes, default=NAN))

    def scale(self, devices: int, batch: float) -> Scale:
        if self._node_size > 0:
            return Scale(devices, math.ceil(devices / self._node_size), batch)
        return Scale(devices, 1 if devices == 1 else NAN, batch)

    def speeds(self, scale: Scale) -> Floats:
        """Draws of the speed, in the workload's own unit."""
        return self.source.fit.speeds(scale, self._change) * self.source.units_per_sample

    def naive_speed(self, scale: Scale) -> float:
        """The speed in the workload's own unit, if efficiency stayed that of the nearest measured point."""
        samples_per_second = self.source.evidence.nearest(scale).naive_speed(scale.devices)
        return samples_per_second * self.source.units_per_sample * self._change.compute_speedup

    def seconds_for(self, samples: float, scale: Scale) -> Estimate:
        """How long so many samples take."""
        unit = self.source.setup.unit
        if not unit.per_sample:
            raise CannotPredictError(f"the speed is in {unit}, and it is not known how many make a sample")
        return with_range(unit.count_in(samples) / self.speeds(scale))

    def doubts(self, scale: Scale) -> Iterator[Doubt]:
        """What the prediction cannot know, each with the cell that would settle it."""
        evidence, most = self.source.evidence, self.source.counts[-1]
        network_cell = f"a `measure: network` cell on {min(scale.devices, 2 * self._node_size):.0f} devices"
        for text in self._unknown_communication(scale):
            yield Doubt(DoubtKind.UNKNOWN_COMMUNICATION, text, network_cell)
        if most > 1 and scale.devices >= _FAR * most:
            yield Doubt(
                DoubtKind.FAR_BEYOND,
                f"this is {scale.devices // most} times the largest measured count",
                f"a throughput cell on {scale.devices} devices",
            )
        if all(step.scale.batch != scale.batch for step in evidence.points):
            yield Doubt(
                DoubtKind.UNMEASURED_BATCH,
                f"no batch of {scale.batch:g} was measured",
                f"a throughput cell on one device at batch {scale.batch:g}",
            )
        if evidence.loads_data and self._change.compute_speedup > _FASTER:
            yield Doubt(DoubtKind.INPUT_BOUND, "loading gets no faster, and may set the pace")

    def _unknown_communication(self, scale: Scale) -> Iterator[str]:
        source, change = self.source, self._change
        has_smaller_batch = scale.batch < source.evidence.nearest(scale).scale.batch
        shows_more = change.compute_speedup > _FASTER or change.network_speedup != 1 or has_smaller_batch
        if scale.devices > 1 and all(seen.devices == 1 for seen in source.scales_seen):
            yield "only one device was measured, so communication is unknown"
        elif scale.nodes > 1 and all(seen.nodes == 1 for seen in source.scales_seen):
            size = f"nodes are taken to have {self._node_size:g} devices"
            yield f"only one node was measured, so the network is unknown ({size})"
        elif shows_more and not source.evidence.messages and source.fit.communication_spread(scale) > _UNKNOWN:
            yield "communication was hidden behind computing, so its time is poorly known"
        if math.isnan(scale.nodes) and scale.devices > source.counts[-1]:
            yield "the nodes are not stated, so these devices may be the first to need a network"


def _device_speedup(old: Workload, new: Workload) -> float:
    """How much faster one device of `new` is than one of `old`: at the same batches, if they share any."""
    before, after = _speeds_of_one_device(old), _speeds_of_one_device(new)
    ratios = [after[batch] / before[batch] for batch in after if batch in before]
    return geometric_mean(ratios or [after[max(after)] / before[max(before)]])


def _speeds_of_one_device(workload: Workload) -> dict[float, float]:
    """The samples a second of each device, by batch, at the smallest count that was measured."""
    steps = (step for step in workload.evidence.points if step.scale.devices == workload.counts[0])
    return {step.scale.batch: step.naive_speed(1) for step in steps}
