"""How heavy on communication a model is: its gradients' bytes for each second that the baseline computes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scalestudy.analysis.forecast.device_speeds import letters_and_digits
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.config.devices import Devices, device_named_in
from scalestudy.core.cell import SERVER_SYNCS
from scalestudy.core.grouping import by_key, known
from scalestudy.core.traffic import FLOAT_BYTES, all_reduce_bytes

# A K80 is heavily loaded at this many bytes a second, and so is a CPU. Faster devices come with faster links, so
# for a named one the bar rises with the bandwidth of its memory.
_HEAVY_BYTES_PER_SECOND = 200e6
_K80_GB_PER_SECOND = 240
_FAR_HEAVIER = 3  # Times the lightest model beside it. Such a model is heavy at a bar that is this much lower.
_LARGEST_USUAL_BATCH = 512
# In millions, as torchvision counts them; and Inception v3 without its auxiliary head, as GluonCV builds it.
_STANDARD_PARAMETERS = {
    **{"alexnet": 61.1, "googlenet": 6.6, "inceptionv3": 23.8, "mobilenetv2": 3.5},
    **{"vgg11": 132.9, "vgg13": 133.0, "vgg16": 138.4, "vgg19": 143.7},
    **{"resnet18": 11.7, "resnet34": 21.8, "resnet50": 25.6, "resnet101": 44.5, "resnet152": 60.2},
    **{"densenet121": 8.0, "densenet161": 28.7, "densenet169": 14.1, "densenet201": 20.0},
}


class Load(NamedTuple):
    """How heavy on communication one series is, on one device model."""

    bytes_per_second: float  # NaN if it is not known.
    is_lower_bound: bool  # The batch is not stated, or the sync sends weights too.
    is_heavy: bool = False

    @property
    def is_known(self) -> bool:
        return self.is_heavy or not (math.isnan(self.bytes_per_second) or self.is_lower_bound)


def loads(points: Sequence[ScalingPoint], devices: Devices) -> dict[object, Load]:
    """The load of each point's `line`."""
    lines = by_key(points, lambda point: point.line)
    unjudged = {key: _load(line) for key, line in lines.items()}
    judged: dict[object, Load] = {}
    for (_, device_model), keys in by_key(lines, lambda key: (key[0].experiment, key[1])).items():
        bandwidth = devices.get(device_named_in(device_model, devices), {}).get("memory_gb_per_second")
        bar = _HEAVY_BYTES_PER_SECOND * (bandwidth or _K80_GB_PER_SECOND) / _K80_GB_PER_SECOND
        lightest = min((unjudged[key].bytes_per_second for key in keys if unjudged[key].is_known), default=math.inf)
        bar = min(bar, max(bar / _FAR_HEAVIER, _FAR_HEAVIER * lightest))
        for key in keys:
            judged[key] = unjudged[key]._replace(is_heavy=unjudged[key].bytes_per_second >= bar)
    return judged


def _load(line: list[ScalingPoint]) -> Load:
    baseline = next((point for point in line if point.setup.is_baseline), line[0])
    setup, timings = baseline.setup, baseline.timings
    if setup.has_tensor_parallelism:  # It sends activations, and only a part of the gradients.
        return Load(math.nan, is_lower_bound=False)
    batch = setup.global_batch or _LARGEST_USUAL_BATCH * setup.devices
    step_seconds = baseline.speed.seconds_for(batch)
    if math.isnan(step_seconds):
        step_seconds = timings.step_seconds
    computing = step_seconds - sum(known([timings.input_seconds, timings.sync_seconds]))
    bytes_per_second = _gradient_bytes(line) / computing if computing > 0 else math.nan
    return Load(bytes_per_second, is_lower_bound=not setup.global_batch or setup.divides_model)


def _gradient_bytes(line: list[ScalingPoint]) -> float:
    """By the parameters that were recorded, or else the bytes that were sent, or else a standard model's size."""
    if parameters := max(point.parameters or 0 for point in line):
        return FLOAT_BYTES * parameters
    for point in line:
        if point.timings.bytes_per_step > 0 and point.setup.devices > 1:
            has_servers = point.setup.algorithm.sync in SERVER_SYNCS
            return point.timings.bytes_per_step / (2 if has_servers else all_reduce_bytes(1, point.setup.devices))
    return FLOAT_BYTES * 1e6 * _STANDARD_PARAMETERS.get(letters_and_digits(line[0].setup.model), math.nan)
