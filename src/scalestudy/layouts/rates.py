"""What each run's devices and network are taken to do, from data sheets and from what was measured."""

import math
from collections.abc import Sequence
from statistics import median

import numpy as np

from scalestudy.core.grouping import by_key
from scalestudy.layouts.figures import Rates
from scalestudy.layouts.records import Device, LayoutRun, Link

_USUAL_MFU = 0.42
_OVER_HALF_PRECISION = {"fp32": 1 / 16, "tf32": 1 / 2, "fp8": 2.0}  # Of a device's peak.
_FLOPS_PER_BYTE = 220  # Of a GPU's half-precision peak over its memory's bandwidth.
# A GPU's links have grown with its memory's bandwidth. These are that bandwidth over theirs.
_OVER_INSIDE, _OVER_BETWEEN = 8, 18
_A100_TFLOPS, _PEAK_DISCOUNT = 312, 0.14
_MI300X_SHARE = 51 / 80  # Its best matrix product over its peak, beside an H100's (stas00/ml-engineering).
_PCIE_BYTES = 15e9
_WITHOUT_NVLINK = ("PCIE", "NVL", "L40", "P40", "K80", "RTX")
_CPU_MEMORY_BYTES, _CPU_LINK_BYTES, _CPU_LATENCY_FACTOR = 3e10, 1e9, 20


class Hardware:
    def __init__(self, measured: Sequence[LayoutRun], links: Sequence[Link]) -> None:
        timed = [run for run in measured if run.tokens_per_second > 0]
        self._flops = {
            device: _usual_flops(runs) for device, runs in by_key(timed, lambda run: run.device.name).items()
        }
        self._without_peak = {run.device.name for run in timed if not run.device.peak_tflops > 0}
        probes = [Link(run.device.name, run.nodes, run.all_reduce_gb_s) for run in measured if run.all_reduce_gb_s > 0]
        self._links = {
            device: {
                nodes: median(link.all_reduce_gb_s for link in alike) * 1e9
                for nodes, alike in sorted(by_key(of_device, lambda link: link.nodes).items())
            }
            for device, of_device in by_key([*links, *probes], lambda link: link.device).items()
        }

    def has_speed(self, run: LayoutRun) -> bool:
        return run.device.peak_tflops > 0 or run.device.name in self._flops

    def has_timed_network(self, run: LayoutRun) -> bool:
        return run.all_reduce_gb_s > 0 or max(self._links.get(run.device.name, [1])) > 1

    def rates(self, run: LayoutRun) -> Rates:
        device = run.device
        if device.name in self._without_peak:  # A peak that only the question has must not move what was measured.
            device = device._replace(peak_tflops=math.nan)
        over_half = 1 if device.is_cpu else _OVER_HALF_PRECISION.get(run.precision, 1)
        half_flops = self._flops.get(device.name, 1e14)  # With neither, its speed is not given out.
        flops = device.peak_tflops * 1e12 if device.peak_tflops > 0 else half_flops * over_half
        if device.is_cpu:
            memory, inside, between = _CPU_MEMORY_BYTES, _CPU_LINK_BYTES, _CPU_LINK_BYTES
        else:
            memory = device.memory_gb_per_second * 1e9
            if math.isnan(memory):
                memory = flops / over_half / _FLOPS_PER_BYTE
            has_nvlink = not any(word in device.name.upper() for word in _WITHOUT_NVLINK)
            inside, between = memory / _OVER_INSIDE if has_nvlink else _PCIE_BYTES, memory / _OVER_BETWEEN
        links = self._links.get(device.name, {})
        timed, by_ring = _between(run, links) or (between, 1)
        return Rates(
            flops=flops * _reached_share(device, over_half),
            memory_bytes=memory,
            inside_bytes=links.get(1, inside),
            between_bytes=timed,
            between_by_ring=by_ring,
            usual_between_bytes=between,
            latency_factor=_CPU_LATENCY_FACTOR if device.is_cpu else 1,
        )


def _reached_share(device: Device, over_half: float) -> float:
    """How much of its peak a device reaches, beside an A100. Peaks have grown faster than what models get of them."""
    if not device.peak_tflops > 0:
        return 1.0
    share = min(1.0, (_A100_TFLOPS * over_half / device.peak_tflops) ** _PEAK_DISCOUNT)
    return float(share * (_MI300X_SHARE if "MI300X" in device.name else 1))


def _between(run: LayoutRun, links: dict[int, float]) -> tuple[float, float] | None:
    """The two figures of `Rates` for a node's network: by the run's own probe, or by those of the nearest sizes."""
    if run.all_reduce_gb_s > 0 and run.nodes > 1:
        links = {run.nodes: run.all_reduce_gb_s * 1e9}
    timed = [
        (nodes, bandwidth, (1 - 1 / (nodes * run.devices_per_node)) / (1 - 1 / nodes))
        for nodes, bandwidth in links.items()
        if nodes > 1
    ]
    if not timed:
        return None
    sizes, *figures = np.log(timed).T
    bus_bandwidth, by_ring = (math.exp(np.interp(math.log(run.nodes), sizes, figure)) for figure in figures)
    return bus_bandwidth / by_ring, by_ring


def _usual_flops(runs: list[LayoutRun]) -> float:
    """The half-precision peak at which the best of these runs would have a usual MFU."""
    return max(
        run.flops_per_device_at(run.tokens_per_second)
        / (1 if run.device.is_cpu else min(1.3, _OVER_HALF_PRECISION.get(run.precision, 1)))
        / _USUAL_MFU
        for run in runs
    )
