"""Where a worker really ran."""

import os
import platform
import re
from pathlib import Path
from typing import Any

from scalestudy.core.physical_cores import whole_cores
from scalestudy.core.visible_gpus import listed_gpus

# Raise it when a change makes GPU cells faster. Revision 1 sends PyTorch's batches ahead, fuses its optimiser, pads its
# unequal parts, and asks SLURM for whole cores.
GPU_SPEED_REVISION = 1
# The same for MXNet's cells on CPUs. Revision 1 plans a small model's passes once, and has quicker SGD and halves.
MXNET_CPU_SPEED_REVISION = 1
SPEED_REVISION_VARIABLE = "SCALESTUDY_SPEED_REVISION"  # A launcher that has made the same cells faster says so by this.


def _cpu_model() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()

    def value_of(key: str) -> str:
        match = re.search(rf"^{key}\s*:(.*)$", cpuinfo, re.MULTILINE)
        return match[1].strip() if match else ""

    # Arm has no model name, and virtual machines give whole generations the same one. The numbers tell them apart.
    name = value_of("model name") or platform.machine()
    numbers = value_of("CPU part") or f"family {value_of('cpu family')}, model {value_of('model')}"
    return f"{name} ({numbers})"


def node_name() -> str:
    """As the scheduler has it."""
    return os.environ.get("SCALESTUDY_NODE") or platform.node()


def describe_host() -> dict[str, Any]:
    """On a GPU, the engine's own `device_model` takes the place of the one given here."""
    cpu = _cpu_model()
    description: dict[str, Any] = {
        "host": platform.node(),
        "node": node_name(),
        "cpu_model": cpu,
        "device_model": cpu,
        "cores": sorted(os.sched_getaffinity(0)),
        "visible_gpus": listed_gpus(os.environ),
    }
    if "SCALESTUDY_NODE" in os.environ:  # A cluster is asked for whole cores. A local cell may be given threads.
        description["whole_cores"] = whole_cores(os.sched_getaffinity(0))
        description["ucx_devices"] = os.environ.get("UCX_NET_DEVICES")
    if SPEED_REVISION_VARIABLE in os.environ:
        description["speed_revision"] = int(os.environ[SPEED_REVISION_VARIABLE])
    return description
