"""Where a worker really ran."""

import os
import platform
import re
from pathlib import Path
from typing import Any


def _cpu_model() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()

    def value_of(key: str) -> str:
        match = re.search(rf"^{key}\s*:(.*)$", cpuinfo, re.MULTILINE)
        return match[1].strip() if match else ""

    # Arm has no model name, and virtual machines give whole generations the same one. The numbers tell them apart.
    name = value_of("model name") or platform.machine()
    numbers = value_of("CPU part") or f"family {value_of('cpu family')}, model {value_of('model')}"
    return f"{name} ({numbers})"


def describe_host() -> dict[str, Any]:
    """On a GPU, the engine's own `device_model` takes the place of the one given here."""
    cpu = _cpu_model()
    return {
        "host": platform.node(),
        "node": os.environ.get("SCALESTUDY_NODE") or platform.node(),
        "cpu_model": cpu,
        "device_model": cpu,
        "cores": sorted(os.sched_getaffinity(0)),
        "visible_gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
    }
