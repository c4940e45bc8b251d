"""What the launcher knows of an attempt before it starts. The workers add what only they can see."""

import os
import platform
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from scalestudy import __version__
from scalestudy.installation import WORKFLOW
from scalestudy.store.attempts import StoredCell

_TUNING_PREFIXES = ("MXNET_", "NCCL_", "UCX_", "MPIR_CVAR_", "DNNL_", "CUDA_VISIBLE_DEVICES")


def describe(stored: StoredCell, on_slurm: bool) -> dict[str, Any]:
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "launcher_host": platform.node(),
        "system": platform.platform(),
        "scalestudy": __version__,
        "commit": _commit(WORKFLOW) if (WORKFLOW / ".git").exists() else "",
        "study_commit": _commit(Path.cwd()),
        "command": stored.repeat_command(on_slurm),
        "variables": {key: value for key, value in os.environ.items() if key.startswith(_TUNING_PREFIXES)},
    }


def _commit(folder: Path) -> str:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout.strip()
    except FileNotFoundError:
        return ""
