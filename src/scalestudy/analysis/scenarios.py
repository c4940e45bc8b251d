"""What is asked in a what-if, and what each scenario means for one workload."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import geometric_mean
from typing import NamedTuple

from scalestudy.analysis.devices import Devices, Ratio, named, ratio
from scalestudy.analysis.intervals import NAN
from scalestudy.analysis.points import is_absent
from scalestudy.analysis.sampling import Floats
from scalestudy.analysis.step_fit import Change, Setup
from scalestudy.analysis.workloads import Workload, naive_speed
from scalestudy.core.defaults import LEAST_EFFICIENCY, OWN_DEVICE

SAME_HARDWARE = "same hardware"
_FAR = 8  # Times the largest measured count.
_UNKNOWN = 2.5  # Communication whose range is wider than this factor has not shown itself.


class Scenario(NamedTuple):
    compute_speedup: float = 1.0
    device: str = ""
    network_speedup: float = 1.0
    network_gbits: float = 0.0
    batch: int = 0

    def __str__(self) -> str:
        words = [
            f"{self.compute_speedup:g}x compute" * (self.compute_speedup != 1),
            self.device,
            f"{self.network_speedup:g}x network" * (self.network_speedup != 1),
            f"{self.network_gbits:g} Gbit/s" * bool(self.network_gbits),
            f"batch {self.batch}" * bool(self.batch),
        ]
        return ", ".join(filter(None, words)) or SAME_HARDWARE


@dataclass(frozen=True)
class WhatIf:
    """The keys of a study's `what_if`, and the named devices."""

    devices: Sequence[int] = ()
    devices_per_node: int | None = None
    compute_speedup: Sequence[float] = ()
    device: Sequence[str] = ()
    measured_on: str | None = None
    network_speedup: Sequence[float] = ()
    network_gbits: Sequence[float] = ()
    batch: Sequence[int] = ()
    price_per_device_hour: dict[str, float] = field(default_factory=dict)
    least_efficiency: float = LEAST_EFFICIENCY
    known_devices: Devices = field(default_factory=dict)

    def scenarios(self, also_without: bool = True) -> list[Scenario]:
        computes = [(one, "") for one in self.compute_speedup] + [(1.0, name.upper()) for name in self.device]
        networks = [(one, 0.0) for one in self.network_speedup] + [(1.0, one) for one in self.network_gbits]
        combinations = itertools.product(
            [(1.0, "")] * (also_without or not computes) + computes,
            [(1.0, 0.0)] * (also_without or not networks) + networks,
            [0] * (also_without or not self.batch) + list(self.batch),
        )
        return list(dict.fromkeys(Scenario(*compute, *network, batch) for compute, network, batch in combinations))

    def counts(self, measured: Sequence[int]) -> list[int]:
        return sorted(self.devices or {*measured, 2 * max(measured), 4 * max(measured)})

    def price(self, scenario: Scenario) -> float:
        """None is known for a device that is only said to be faster."""
        prices = {name.upper(): price for name, price in self.price_per_device_hour.items()}
        return prices.get(scenario.device or OWN_DEVICE.upper(), NAN) if scenario.compute_speedup == 1 else NAN


class CannotPredictError(Exception):
    """The message says what is lacking."""


class Forecast:
    """One workload under one scenario. `siblings` are the same work on other devices."""

    def __init__(self, own: Workload, siblings: Sequence[Workload], what_if: WhatIf, scenario: Scenario) -> None:
        self._own, self._siblings, self._what_if, self._scenario = own, siblings, what_if, scenario
        self.source, self._reasons, speedup = own, [], 1.0
        if own.counts == [1] and (lenders := [one for one in siblings if one.counts[1:] and one.counts[0] == 1]):
            # The fastest hides the least of its communication.
            self.source = max(lenders, key=lambda one: (one.counts[-1], _speedup(own, one)))
            speedup = _speedup(self.source, own)
            self._reasons.append(f"communication is taken from the {self.source.first['device_model']}'s points")
        found = self._device() if scenario.device else Ratio(scenario.compute_speedup, 0, "")
        if found.reason:
            self._reasons.append(f"one {scenario.device} computes {found.speedup:.3g}x as fast, by {found.reason}")
        if scenario.batch and is_absent(own.first["batch_per_device"]):
            raise CannotPredictError("another batch needs the measured one; add a column batch_per_device")
        self.change = Change(speedup * found.speedup, found.spread, self._network_speedup())

    def _device(self) -> Ratio:
        known, new, first = self._what_if.known_devices, self._scenario.device, self._own.first
        for other in (self._own, *self._siblings):
            if named(other.first["device_model"], known) == new and other.counts[0] == self._own.counts[0]:
                return Ratio(_speedup(self._own, other), 0, "its speed in these figures")
        old = (self._what_if.measured_on or "").upper() or named(first["device_model"], known)
        point = self._own.evidence.nearest(Setup(1, 1, self._own.evidence.points[0].setup.batch))
        batch = NAN if is_absent(first["batch_per_device"]) else point.setup.batch
        if found := ratio(known, old, new, first["model"], batch, naive_speed(point, 1)):
            return found
        raise CannotPredictError(
            f"nothing relates {first['device_model'] or 'the measured device'} to the {new} for {first['model']}; name "
            "it with measured_on, add speeds to config/devices.yaml, or give a compute speedup"
        )

    def _network_speedup(self) -> float:
        if not self._scenario.network_gbits:
            return self._scenario.network_speedup
        if not (rates := [path["link_gbits"] for path in self.source.paths if path["nodes"] > 1]):
            raise CannotPredictError("a rate in Gbit/s needs a network cell between nodes; or give a network speedup")
        self._reasons.append(f"the measured network ran at {max(rates):.3g} Gbit/s")
        return float(self._scenario.network_gbits / max(rates))

    @cached_property
    def _node_size(self) -> float:
        sizes = [math.ceil(one.devices / one.nodes) for one in self.source.seen if one.nodes > 0 and one.devices > 1]
        stated = [row["devices_per_node"] for row in self.source.rows if row["devices_per_node"] > 0]
        return float(self._what_if.devices_per_node or max([*sizes, *stated], default=NAN))

    def setup(self, count: int, batch: float) -> Setup:
        known = self._node_size > 0
        return Setup(count, math.ceil(count / self._node_size) if known else 1 if count == 1 else NAN, batch)

    def speeds(self, setup: Setup) -> Floats:
        return self.source.fit.speeds(setup, self.change)

    def naive_speed(self, setup: Setup) -> float:
        return naive_speed(self.source.evidence.nearest(setup), setup.devices) * self.change.compute_speedup

    def notes(self, setup: Setup) -> tuple[str, str]:
        """What the prediction rests on or cannot know; and the cells that would settle the second."""
        doubts = dict(self._doubts(setup))
        return "; ".join([*self._reasons, *doubts]), "; ".join(dict.fromkeys(filter(None, doubts.values())))

    def _doubts(self, setup: Setup) -> Iterator[tuple[str, str]]:
        source, change, count = self.source, self.change, setup.devices
        near, most = source.evidence.nearest(setup).setup, source.counts[-1]
        network_cell = f"a `measure: network` cell on {min(count, 2 * self._node_size):.0f} devices"
        shows_more = change.compute_speedup > 1.05 or change.network_speedup != 1 or setup.batch < near.batch
        if count > 1 and max(one.devices for one in source.seen) == 1:
            yield "only one device was measured, so communication is unknown", network_cell
        elif setup.nodes > 1 and all(one.nodes == 1 for one in source.seen):
            size = f"nodes are taken to have {self._node_size:g} devices"
            yield f"only one node was measured, so the network is unknown ({size})", network_cell
        elif shows_more and not source.evidence.messages and source.fit.communication_doubt(setup) > _UNKNOWN:
            yield "communication was hidden behind computing, so its time is poorly known", network_cell
        if math.isnan(setup.nodes) and count > most:
            yield "the nodes are not stated, so these devices may be the first to need a network", network_cell
        if count >= _FAR * most > _FAR:
            yield f"this is {count // most} times the largest measured count", f"a throughput cell on {count} devices"
        if all(point.setup.batch != setup.batch for point in source.evidence.points):
            yield (
                f"no batch of {setup.batch:g} was measured",
                f"a throughput cell on one device at batch {setup.batch:g}",
            )
        if source.evidence.loads_data and change.compute_speedup > 1.05:
            yield "loading gets no faster, and may set the pace", ""


def _speedup(old: Workload, new: Workload) -> float:
    """Of one device, on the fewest that were measured; at the same batches, if they share any."""
    before, after = (
        {
            point.setup.batch: naive_speed(point, 1)
            for point in one.evidence.points
            if point.setup.devices == one.counts[0]
        }
        for one in (old, new)
    )
    ratios = [after[batch] / before[batch] for batch in after if batch in before]
    return geometric_mean(ratios or [after[max(after)] / before[max(before)]])


def siblings_of(all_workloads: dict[tuple[str, ...], Workload]) -> dict[tuple[str, ...], list[Workload]]:
    same: dict[tuple[str, ...], list[Workload]] = {}
    for key, workload in all_workloads.items():
        same.setdefault(key[:-1], []).append(workload)
    return {key: [one for one in same[key[:-1]] if one is not own] for key, own in all_workloads.items()}
