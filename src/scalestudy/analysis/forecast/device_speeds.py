"""How much faster a named device computes than the one that was measured."""

import math
import re
from collections.abc import Iterator
from statistics import geometric_mean, stdev
from typing import Any, NamedTuple

import numpy as np

from scalestudy.config.devices import Devices

_FULL_PRECISION = "fp32"
_SPELLINGS = {"fp32": "(fp|float|tf)?32|single|full", "fp16": "(fp|float)?16|half|amp|mixed", "bf16": "(bf|bfloat)16"}
_AGREEMENT = 1.3  # Two speedups within this factor bear each other out.
_SMALL_IMAGE = 112  # Smaller images leave a fast GPU waiting for the launch of each kernel.


class DeviceRatio(NamedTuple):
    speedup: float
    spread: float  # A deviation of its logarithm.
    evidence: str
    is_guess: bool = False  # It sets two figures side by side that may not compare.


class Work(NamedTuple):
    """What one measured device did. Whatever is not stated is empty, None or NaN."""

    model: str
    precision: str
    image_size: int | None
    batch: float
    samples_per_second: float


class _Published(NamedTuple):
    """One model's speed on one device, at the batch in question."""

    source: str
    model: str
    image_size: int | None
    samples_per_second: float
    is_near_batch: bool
    states_precision: bool


def letters_and_digits(model: str) -> str:
    return re.sub(r"[^a-z0-9]", "", model.lower())


def precision_named(text: str) -> str:
    """fp32, fp16 or bf16 for their usual spellings, as in `bfloat16` or `16-mixed`; any other as it is."""
    words = re.findall(r"[a-z0-9]+", text.lower())
    for name in ("bf16", "fp32", "fp16"):
        if any(re.fullmatch(_SPELLINGS[name], word) for word in words):
            return name
    return text.lower()


def device_ratio(devices: Devices, old: str, new: str, work: Work) -> DeviceRatio | None:
    """The new device's speedup, by the best evidence. `old` is empty if the measured device has no entry."""
    precision = precision_named(work.precision) or _FULL_PRECISION
    before, after = (list(_published(devices.get(name, {}), precision, work.batch)) for name in (old, new))
    old_speeds = {(speed.source, speed.model, speed.image_size): speed.samples_per_second for speed in before}
    ratios = {
        speed: speed.samples_per_second / old_speeds[key]
        for speed in after
        if (key := (speed.source, speed.model, speed.image_size)) in old_speeds
    }
    of_model = [speed for speed in after if _may_be_of(work, speed)]
    if on_both := [speed for speed in of_model if speed in ratios]:
        evidence = f"this model's {precision} speeds on both in {_sources(on_both)}"
        return DeviceRatio(geometric_mean(ratios[speed] for speed in on_both), 0.08, evidence)
    if not work.samples_per_second > 0:
        of_model = []
    if comparable := [speed for speed in of_model if _is_comparable(work, speed)]:
        return _over_measured(work, comparable[-1], new)
    ratio = _of_other_work(ratios, precision) or _of_data_sheets(devices.get(old), devices[new], precision)
    if of_model:
        # The work may be of another precision or image size, unless the other evidence bears its speed out.
        direct = _over_measured(work, of_model[-1], new)
        if ratio is None:
            return direct._replace(spread=0.5, is_guess=True)
        if 1 / _AGREEMENT < direct.speedup / ratio.speedup < _AGREEMENT:
            return direct
    if ratio and work.image_size and work.image_size < _SMALL_IMAGE:
        return ratio._replace(spread=math.hypot(ratio.spread, 0.5))
    return ratio


def _published(device: dict[str, Any], precision: str, batch: float) -> Iterator[_Published]:
    """The device's speeds that may be of this precision. An unknown batch is taken to be the largest."""
    for source, models in device.get("speeds", {}).items():
        stated = device["measured_at"].get(source, {})
        if stated.get("precision") and precision_named(stated["precision"]) != precision:
            continue
        for model, speeds in models.items():
            if not speeds:
                continue
            sizes = stated.get("image_size")
            log_batches, log_speeds = np.log(sorted(speeds.items())).T
            wanted = log_batches[-1] if math.isnan(batch) else math.log(batch)
            yield _Published(
                source,
                letters_and_digits(model),
                image_size=sizes.get(model) if isinstance(sizes, dict) else sizes,
                samples_per_second=math.exp(np.interp(wanted, log_batches, log_speeds)),
                is_near_batch=min(speeds) / 2 <= batch <= 2 * max(speeds),
                states_precision=bool(stated.get("precision")),
            )


def _may_be_of(work: Work, speed: _Published) -> bool:
    is_other_size = work.image_size and speed.image_size and work.image_size != speed.image_size
    return speed.model == letters_and_digits(work.model) and not is_other_size


def _is_comparable(work: Work, speed: _Published) -> bool:
    """A user's speeds that state nothing are taken to be of the user's own work."""
    if not (speed.states_precision or speed.image_size):
        return True
    has_precision = bool(work.precision) or not speed.states_precision
    return has_precision and speed.image_size in (None, work.image_size) and speed.is_near_batch


def _sources(speeds: list[_Published]) -> str:
    return " and ".join(dict.fromkeys(speed.source for speed in speeds))


def _over_measured(work: Work, speed: _Published, new: str) -> DeviceRatio:
    evidence = f"this model's {speed.samples_per_second:,.0f} samples/s on one {new} in {speed.source}"
    is_guess = not (speed.states_precision and speed.image_size)
    return DeviceRatio(speed.samples_per_second / work.samples_per_second, 0.2, evidence, is_guess)


def _of_other_work(ratios: dict[_Published, float], precision: str) -> DeviceRatio | None:
    if not ratios:
        return None
    logs = [math.log(ratio) for ratio in ratios.values()]
    spread = math.hypot(0.18, stdev(logs) if len(logs) > 1 else 0)
    evidence = f"the {precision} speeds of other models or image sizes on both in {_sources(list(ratios))}"
    return DeviceRatio(geometric_mean(ratios.values()), spread, evidence)


def _of_data_sheets(old: dict[str, Any] | None, new: dict[str, Any], precision: str) -> DeviceRatio | None:
    if old is None:
        return None
    # A peak that is a bare number is that of the device's default arithmetic.
    has_bare_peak = any(isinstance(device["tflops"], float) for device in (old, new))
    peaks_at = _FULL_PRECISION if has_bare_peak else precision
    peaks = [_peak(device["tflops"], peaks_at) for device in (old, new)]
    if any(device["tflops"] and not peak for device, peak in zip((old, new), peaks, strict=True)):
        return None  # One of the two may not have this arithmetic at all.
    pairs = (peaks, [old["memory_gb_per_second"], new["memory_gb_per_second"]])
    ratios = [after / before for before, after in pairs if before and after]
    if not ratios:
        return None
    spread = math.hypot(0.25, math.log(ratios[0] / ratios[-1]) / 3)
    return DeviceRatio(geometric_mean(ratios), spread, f"data sheets alone, in {peaks_at}", peaks_at != precision)


def _peak(tflops: dict[str, float] | float | None, precision: str) -> float | None:
    """Convolutions in fp32 use TF32 where a device has it."""
    if not isinstance(tflops, dict):
        return tflops
    return tflops.get("tf32" if precision == _FULL_PRECISION and "tf32" in tflops else precision)
