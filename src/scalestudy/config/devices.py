"""The named devices of a what-if: those that ship, and a user's own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from scalestudy.config.declaring import ConfigSection, key
from scalestudy.config.refusals import requirement, unknown
from scalestudy.config.schema import WhatIfConfig
from scalestudy.config.values import Count, Divisor, Text
from scalestudy.config.yaml_files import merged, read_yaml
from scalestudy.core.defaults import OWN_DEVICE
from scalestudy.core.errors import StudyError

OWN_FILE = Path("config/devices.yaml")


class DeviceConfig(ConfigSection):
    tflops: Divisor | None = key(None, description="The peak of its arithmetic, in TFLOP/s.")
    memory_gb_per_second: Divisor | None = key(None, description="The bandwidth of its memory.")
    source: Text | None = key(None, description="Where those two figures are from.")
    speeds: dict[Text, dict[Text, dict[Count, Divisor]]] = key(
        {}, description="One device's samples a second, by source, model and batch."
    )


def load_devices(file: Path | None = None) -> dict[str, dict[str, Any]]:
    """The shipped devices with the user's laid over them, by their names in capitals."""
    path = file or OWN_FILE
    if file and not file.exists():
        raise StudyError(f"{file} does not exist")
    content = read_yaml(path) if path.exists() else None
    if content and not isinstance(content, dict):
        raise StudyError(f"{path} needs a line for each device, such as `L40: {{tflops: 90}}`")
    shipped = read_yaml(Path(__file__).with_suffix(".yaml"))
    added = {name.upper(): settings for name, settings in (content or {}).items()}
    try:
        devices = TypeAdapter(dict[str, DeviceConfig]).validate_python(merged(shipped, added))
    except ValidationError as error:
        detail = error.errors()[0]
        if detail["type"] == "extra_forbidden":
            problem = unknown("key", str(detail["loc"][-1]), DeviceConfig.model_fields)
        else:
            problem = requirement(detail)
        raise StudyError(f"{path}: {'.'.join(map(str, detail['loc']))}: {problem}") from None
    return {name: device.model_dump() for name, device in devices.items()}


def unknown_device(name: str, known: list[str], file: Path = OWN_FILE) -> str:
    return f'unknown device "{name}"; choose from {", ".join(known)}, or add it to {file}'


def device_problems(what_if: WhatIfConfig) -> Iterator[str]:
    known = list(load_devices())
    for name in what_if.device:
        if name.upper() not in known:
            yield f"device: {unknown_device(name, known)}"
    if what_if.measured_on and what_if.measured_on.upper() not in known:
        yield f"measured_on: {unknown_device(what_if.measured_on, known)}"
    priced = [OWN_DEVICE, *what_if.device]
    for name in what_if.price_per_device_hour:
        if name.upper() not in map(str.upper, priced):
            yield f"price_per_device_hour: {unknown('device', name, priced)}"
