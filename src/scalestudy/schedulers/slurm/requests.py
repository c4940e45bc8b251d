"""What each job asks of SLURM, the most that it can cost, and whether the cluster can ever run it."""

import math
import shlex
from dataclasses import dataclass
from typing import Any

from scalestudy.config.schema import Experiment, Slurm, Study
from scalestudy.core.errors import StudyError
from scalestudy.core.words import counted
from scalestudy.schedulers.slurm import client as slurm
from scalestudy.study.entry import Entry
from scalestudy.tasks.images.named_datasets import SOURCES

DEFAULT_MINUTES = {"throughput": 20, "convergence": 240, "network": 10}
SHORT_JOB_MINUTES = 20  # For packing, and the least for an evaluation.
BASE_GB = 2  # For the launcher and a parameter server; or for packing.
IMAGES_PER_CPU, MOST_PACKING_CPUS = 100_000, 8
PACKED_PER_MINUTE = 1000  # By one CPU. It allows for large photos on a slow shared disk.
GB_PER_DEVICE = {"cpu": 4, "gpu": 8}


@dataclass(frozen=True)
class Request:
    """SLURM promises an even spread over nodes and no other. A cell of 8 + 4 devices reserves 8 + 8, and uses 12."""

    nodes: int
    tasks_per_node: int
    cpus_per_task: int
    gpus_per_node: int
    memory_mb: int  # For each node.
    minutes: int
    exclusive: bool = False
    whole_cores: bool = False  # SLURM counts threads as CPUs, and two CPU devices must not share a core.
    turns: int = 1  # How often it may use its time limit.
    devices_held: int = 0  # With the idle ones of its nodes, where it keeps other jobs off them.
    on_study_hardware: bool = True

    @property
    def device_hours(self) -> float:
        return self.devices_held * self.turns * self.minutes / 60

    def partition(self, site: Slurm) -> str | None:
        return site.partition if self.on_study_hardware else site.cpu_partition or site.partition

    def resources(self, site: Slurm) -> dict[str, Any]:
        """As Snakemake's SLURM plugin takes them."""
        return {
            "nodes": self.nodes,
            "tasks": self.nodes * self.tasks_per_node,
            "cpus_per_task": self.cpus_per_task,
            "mem_mb": self.memory_mb,
            "runtime": self.minutes,
            "slurm_account": site.account,
            "slurm_partition": self.partition(site),
            "qos": site.qos,
            "constraint": site.constraint if self.on_study_hardware else None,
            "slurm_extra": shlex.join(self._extra_flags(site)),
        }

    def _extra_flags(self, site: Slurm) -> list[str]:
        flags = [f"--ntasks-per-node={self.tasks_per_node}", "--open-mode=append", *["--exclusive"] * self.exclusive]
        if self.gpus_per_node:  # The plugin's own `gpu` resource would multiply the tasks by the GPUs.
            flags.append(f"--gpus-per-node={f'{site.gpu_type}:' if site.gpu_type else ''}{self.gpus_per_node}")
        if self.whole_cores:
            flags.append("--threads-per-core=1")
        return flags + [word for text in site.sbatch_flags for word in shlex.split(text)]

    def refusal(self, site: Slurm) -> str:
        """Why SLURM would never run it, if so. sbatch itself accepts such a job, which then waits for good."""
        names = {"tasks": "ntasks", "mem_mb": "mem", "runtime": "time"}
        flags = [
            f"--{names.get(key, key).removeprefix('slurm_').replace('_', '-')}={value}"
            for key, value in self.resources(site).items()
            if value is not None and key != "slurm_extra"
        ]
        try:
            slurm.run("sbatch", "--test-only", *flags, *self._extra_flags(site), "--wrap=true")
        except StudyError as error:
            return str(error)
        longest = slurm.longest_seconds(self.partition(site)) / 60  # The test passes over this limit.
        if self.minutes > longest and not (site.qos and slurm.lifts_time_limit(site.qos)):
            return f"the partition's time limit is {longest:g} minutes"
        return ""

    def __str__(self) -> str:
        gpus = f"{counted(self.gpus_per_node, 'GPU')}, " * bool(self.gpus_per_node)
        each = f"{gpus}{counted(self.tasks_per_node * self.cpus_per_task, 'CPU')} and {self.memory_mb / 1024:g} GB"
        return f"{self.nodes} x ({each}) for {self.minutes} minutes"


def _minutes(experiment: Experiment) -> int:
    return experiment.time_limit_minutes or DEFAULT_MINUTES[experiment.measure]


def _memory_mb(experiment: Experiment, default_gb: float) -> int:
    return math.ceil(1024 * (experiment.memory_gb or default_gb))


def for_training(study: Study, experiment: Experiment, entry: Entry) -> Request:
    cell = entry.cell
    timed = cell.measure != "convergence"
    exclusive = timed if study.slurm.exclusive is None else study.slurm.exclusive
    per_node = cell.layout[0]
    return Request(
        nodes=len(cell.layout),
        tasks_per_node=per_node,
        cpus_per_task=cell.cpus_per_device,
        gpus_per_node=per_node * (cell.device == "gpu"),
        memory_mb=_memory_mb(experiment, BASE_GB + per_node * GB_PER_DEVICE[cell.device]),
        minutes=_minutes(experiment),
        exclusive=exclusive,
        whole_cores=cell.device == "cpu",
        turns=1 + experiment.continuations * cell.keeps_weights,
        devices_held=len(cell.layout) * ((exclusive and study.hardware.devices_per_node) or per_node),
    )


def for_evaluation(study: Study, experiment: Experiment, entry: Entry) -> Request:
    cell = entry.cell
    memory = _memory_mb(experiment, BASE_GB + GB_PER_DEVICE[cell.device])
    minutes = min(max(SHORT_JOB_MINUTES, _minutes(experiment) // 4), _minutes(experiment))
    return Request(1, 1, cell.cpus_per_device, int(cell.device == "gpu"), memory, minutes, devices_held=1)


def for_packing(study: Study, experiment: Experiment, entry: Entry) -> Request:
    assert entry.dataset is not None
    images, settings = entry.dataset.facts.images, study.datasets.get(entry.axes["dataset"])
    cpus = min(MOST_PACKING_CPUS, math.ceil(images / IMAGES_PER_CPU))
    is_small = entry.dataset.source in SOURCES and not entry.dataset.facts.is_imagenet
    needed = 0 if is_small else math.ceil(images / cpus / PACKED_PER_MINUTE)
    minutes = (settings and settings.pack_minutes) or max(min(SHORT_JOB_MINUTES, _minutes(experiment)), needed)
    memory = min(1024 * max(BASE_GB, cpus), _memory_mb(experiment, max(BASE_GB, cpus)))
    return Request(1, 1, cpus, 0, memory, minutes, on_study_hardware=False)


BY_RULE = {"train": for_training, "evaluate": for_evaluation, "pack": for_packing}
