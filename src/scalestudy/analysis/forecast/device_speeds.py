"""How much faster a named device computes than the one that was measured."""

import math
import re
from statistics import geometric_mean, stdev
from typing import Any, NamedTuple

import numpy as np

Devices = dict[str, dict[str, Any]]  # As `config.devices` loads them.


class DeviceRatio(NamedTuple):
    speedup: float
    spread: float  # A deviation of its logarithm.
    evidence: str


def device_named_in(device_model: str, devices: Devices) -> str:
    """The longest name that stands as a word in a recorded model, as V100 does in Tesla V100-SXM2-16GB."""
    recorded = device_model.upper()
    names = [name for name in devices if re.search(rf"(?<![A-Z0-9]){re.escape(name)}(?![A-Z0-9])", recorded)]
    return max(names, key=len, default="")


def device_ratio(
    devices: Devices, old: str, new: str, model: str, batch: float, samples_per_second: float
) -> DeviceRatio | None:
    """The new device's speedup, by the best evidence. The batch and the speed are of one old device, or NaN."""
    before, after = (_published_speeds(devices.get(name, {}), batch) for name in (old, new))
    ratios = {key: after[key] / before[key] for key in after if key in before}
    if model_ratios := _of_model(ratios, model):
        sources = " and ".join(model_ratios)
        return DeviceRatio(geometric_mean(model_ratios.values()), 0.08, f"this model's speeds on both in {sources}")
    if samples_per_second > 0 and (new_speeds := _of_model(after, model)):
        source, speed = list(new_speeds.items())[-1]
        evidence = f"this model's {speed:,.0f} samples/s on one {new} in {source}"
        return DeviceRatio(speed / samples_per_second, 0.2, evidence)
    if ratios:
        logs = [math.log(ratio) for ratio in ratios.values()]
        sources = " and ".join(dict.fromkeys(source for source, _ in ratios))
        spread = math.hypot(0.18, stdev(logs) if len(logs) > 1 else 0)
        return DeviceRatio(geometric_mean(ratios.values()), spread, f"other models' speeds on both in {sources}")
    peak_ratios = [
        devices[new][key] / devices[old][key]
        for key in ("tflops", "memory_gb_per_second")
        if old and devices[old][key] and devices[new][key]
    ]
    if not peak_ratios:
        return None
    spread = math.hypot(0.25, math.log(peak_ratios[0] / peak_ratios[-1]) / 3)
    return DeviceRatio(geometric_mean(peak_ratios), spread, "data sheets alone")


def _plain(model: str) -> str:
    return re.sub(r"[^a-z0-9]", "", model.lower())


def _of_model(figures: dict[tuple[str, str], float], model: str) -> dict[str, float]:
    """One model's figures, by source."""
    return {source: figure for (source, name), figure in figures.items() if name == _plain(model)}


def _published_speeds(device: dict[str, Any], batch: float) -> dict[tuple[str, str], float]:
    """The device's speeds at a batch, by source and model. An unknown batch is taken to be the largest."""
    at_batch = {}
    for source, models in device.get("speeds", {}).items():
        for model, speeds in models.items():
            if speeds:
                log_batches, log_speeds = np.log(sorted(speeds.items())).T
                wanted = log_batches[-1] if math.isnan(batch) else math.log(batch)
                at_batch[source, _plain(model)] = math.exp(np.interp(wanted, log_batches, log_speeds))
    return at_batch
