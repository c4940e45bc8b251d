"""The named devices of a what-if: those that ship, and a user's own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field, TypeAdapter, ValidationError

from scalestudy.config.refusals import unknown
from scalestudy.config.schema import Count, Positive, Section, Text, WhatIf
from scalestudy.config.yaml_files import merged, read_yaml
from scalestudy.core.defaults import OWN_DEVICE
from scalestudy.core.errors import StudyError

OWN_FILE = Path("config/devices.yaml")


class Device(Section):
    tflops: Positive | None = None
    memory_gb_per_second: Positive | None = None
    source: Text | None = None
    speeds: dict[Text, dict[Text, dict[Count, Positive]]] = Field(default={})  # By source, model and batch.


def load_devices(file: Path | None = None) -> dict[str, dict[str, Any]]:
    """By name, in capitals."""
    path = file or OWN_FILE
    if file and not file.exists():
        raise StudyError(f"{file} does not exist")
    own = (read_yaml(path) if path.exists() else None) or {}
    if not isinstance(own, dict):
        raise StudyError(f"{path} needs a line for each device, such as `L40: {{tflops: 90}}`")
    own = {name.upper(): values for name, values in own.items()}
    values = merged(read_yaml(Path(__file__).with_suffix(".yaml")), own)
    try:
        devices = TypeAdapter(dict[str, Device]).validate_python(values)
    except ValidationError as error:
        detail = error.errors()[0]
        is_key = detail["type"] == "extra_forbidden"
        problem = unknown("key", str(detail["loc"][-1]), Device.model_fields) if is_key else detail["msg"]
        raise StudyError(f"{path}: {'.'.join(map(str, detail['loc']))}: {problem}") from None
    return {name: device.model_dump() for name, device in devices.items()}


def unknown_device(name: str, known: list[str]) -> str:
    return f'unknown device "{name}"; choose from {", ".join(known)}, or add it to {OWN_FILE}'


def device_problems(what_if: WhatIf) -> Iterator[str]:
    known = list(load_devices())
    for key, names in (("device", what_if.device), ("measured_on", filter(None, [what_if.measured_on]))):
        yield from (f"{key}: {unknown_device(name, known)}" for name in names if name.upper() not in known)
    priced = [OWN_DEVICE, *what_if.device]
    for name in what_if.price_per_device_hour:
        if name.upper() not in map(str.upper, priced):
            yield f"price_per_device_hour: {unknown('device', name, priced)}"
