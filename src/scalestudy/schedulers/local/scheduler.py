"""The driver's side of a run on this machine: whether the cells fit it, and how many cores each job claims."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from scalestudy.config.schema import Study
from scalestudy.core.cell import Cell
from scalestudy.launch.environments import check_programs
from scalestudy.launch.job import Job
from scalestudy.schedulers.interface import PlannedJob
from scalestudy.schedulers.local.launcher import DRIVER_VARIABLE
from scalestudy.schedulers.machine import Machine
from scalestudy.schedulers.requests import Request
from scalestudy.store.root import Store


class LocalScheduler:
    resource_names: tuple[str, ...] = ()  # A job here claims cores, and has no limit on its memory or time.

    def resources(self, study: Study, request: Request) -> dict[str, Any]:
        return {}

    def check(self, study: Study, jobs: Sequence[PlannedJob]) -> str:
        """Only cells that are to train must fit. Finished ones may come from a larger machine."""
        machine = Machine.detect(study.hardware.device)
        for job in jobs:
            if not job.awaits_tuning:
                check_programs(job.cell, job.python, job.experiment)
        for job in jobs:
            if job.rule == "train":
                key = "real_devices" if job.cell.simulated_devices else "devices"
                machine.check(job.cell, study.hardware.oversubscribe, f"experiments.{job.experiment}.{key}")
        return ""

    def begin(self, store: Store, rule_names: Mapping[str, str], forced: Sequence[tuple[Cell, Job]]) -> None:
        """Tell the jobs which driver they end with. A forced job installs what it lacks by itself."""
        os.environ[DRIVER_VARIABLE] = str(os.getpid())


def cores_claimed(rule: str, cell: Cell, all_cores: int) -> int:
    """A timed cell runs alone. Evaluations share the cores, but use the GPU one after another."""
    runs_alone = cell.needs_whole_machine if rule == "train" else cell.device == "gpu"
    return all_cores if runs_alone else cell.cpus_per_device
