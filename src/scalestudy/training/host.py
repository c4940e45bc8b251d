"""Where a worker really ran."""

import os
import platform
import re
from pathlib import Path
from typing import Any


def describe_host() -> dict[str, Any]:
    """On a GPU, the engine's own `device_model` takes the place of this one."""
    info = Path("/proc/cpuinfo").read_text()
    # Arm has no model name, and virtual machines give whole generations the same one; the numbers tell them apart.
    name, family, model, part = (
        match[1].strip() if (match := re.search(rf"^{key}\s*:(.*)$", info, re.MULTILINE)) else ""
        for key in ("model name", "cpu family", "model", "CPU part")
    )
    cpu = f"{name or platform.machine()} ({part or f'family {family}, model {model}'})"
    return {
        "host": platform.node(),
        "node": os.environ.get("SCALESTUDY_NODE") or platform.node(),
        "cpu_model": cpu,
        "device_model": cpu,
        "cores": sorted(os.sched_getaffinity(0)),
        "visible_gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
    }
