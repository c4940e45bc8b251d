"""Runs inside a program's own Python, which may be old, and does there what no variable can.

It ends a rank that a launcher has started on other devices than the cell's, and tells trainers what the cell is.
`placement.py` writes its settings.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import sys
from typing import Any

_SETTINGS = json.loads(os.environ.get("SCALESTUDY_PLACEMENT", "{}"))
_LIGHTNING_PACKAGES = ("lightning.fabric.", "lightning.pytorch.", "lightning_fabric.", "pytorch_lightning.")


def _check_number_of_ranks() -> None:
    is_from_torchrun = "TORCHELASTIC_RESTART_COUNT" in os.environ
    is_from_deepspeed = {"CROSS_RANK", "CROSS_SIZE", "LOCAL_SIZE"} <= os.environ.keys()
    if not (is_from_torchrun or is_from_deepspeed):
        return
    here = int(os.environ["LOCAL_WORLD_SIZE" if is_from_torchrun else "LOCAL_SIZE"])
    in_all = int(os.environ["WORLD_SIZE"])
    if [here, in_all] != _SETTINGS["launcher_ranks"]:
        wanted_here, wanted_in_all = _SETTINGS["launcher_ranks"]
        sys.stderr.write(
            f"Error: a launcher inside the program started {here} of {in_all} ranks, where the cell needs "
            f"{wanted_here} of {wanted_in_all}; put the launcher's line itself in `command`, or set "
            "`processes: per_node` and hand it {devices_per_node} and {nodes}\n"
        )
        sys.stderr.flush()
        os._exit(1)


def _drives_a_whole_node() -> bool:
    """The ranks that such a process starts have a WORLD_SIZE that counts devices."""
    counts_nodes = "nodes" in _SETTINGS and os.environ.get("WORLD_SIZE") == str(_SETTINGS["nodes"])
    return counts_nodes and "TORCHELASTIC_RUN_ID" not in os.environ


def _forget_the_rank() -> None:
    for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "SLURM_NTASKS", "SLURM_PROCID"):
        os.environ.pop(name, None)


def _let_lightning_start_its_ranks() -> None:
    """If LOCAL_RANK or SLURM_NTASKS is set, it waits for ranks that it takes to have been started already."""
    _forget_the_rank()
    os.environ.update(_SETTINGS["threads_of_a_rank"])
    if "torch" in sys.modules and "OMP_NUM_THREADS" in _SETTINGS["threads_of_a_rank"]:
        sys.modules["torch"].set_num_threads(int(os.environ["OMP_NUM_THREADS"]))


def _show_lightning_the_cpu_devices() -> None:
    """`devices="auto"` takes every GPU that it sees, but only one CPU device, so that each rank would train alone."""
    for package in _LIGHTNING_PACKAGES:
        accelerator = getattr(sys.modules.get(f"{package}accelerators.cpu"), "CPUAccelerator", None)
        if accelerator:
            accelerator.auto_device_count = staticmethod(lambda: _SETTINGS["cpu_devices"])


class _ImportWatcher:
    """Sees a trainer being imported. It leaves the finding of modules to the others."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name.startswith(_LIGHTNING_PACKAGES):
            if _drives_a_whole_node():
                _let_lightning_start_its_ranks()
            if "cpu_devices" in _SETTINGS:
                _show_lightning_the_cpu_devices()
        elif name == "transformers.training_args" and _drives_a_whole_node() and _SETTINGS["nodes"] == 1:
            _forget_the_rank()  # With a LOCAL_RANK, the Trainer takes one GPU and leaves the others idle.


def _run_the_next_sitecustomize() -> None:
    """Python runs only the first on its path, and the program may have one of its own."""
    own_folder = __file__.rpartition("/")[0]  # To import pathlib would slow the start of every Python.
    later_folders = sys.path[sys.path.index(own_folder) + 1 :]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later_folders)
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    if "launcher_ranks" in _SETTINGS:
        _check_number_of_ranks()
    sys.meta_path.insert(0, _ImportWatcher())
    _run_the_next_sitecustomize()
