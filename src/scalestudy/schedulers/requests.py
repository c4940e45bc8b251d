"""What each job needs of a cluster, and the most that it can cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from scalestudy.config.experiments import Experiment
from scalestudy.config.schema import Study
from scalestudy.config.slurm_keys import NONE
from scalestudy.core.cell import Cell
from scalestudy.core.defaults import GB_PER_DEVICE, THROUGHPUT_MINUTES
from scalestudy.core.host_lists import host_list
from scalestudy.core.measures import Measure
from scalestudy.core.words import counted
from scalestudy.study.entry import Entry
from scalestudy.tasks.registry import task_named

DEFAULT_MINUTES = {"throughput": THROUGHPUT_MINUTES, "convergence": 240, "network": 10}
SHORT_JOB_MINUTES = 20  # For packing, and the least for an evaluation.
BASE_GB = 2  # For the launcher and a parameter server; or for packing.


@dataclass(frozen=True, kw_only=True)
class Request:
    """SLURM promises an even spread over nodes and no other. A cell of 8 + 4 devices reserves 8 + 8, and uses 12."""

    nodes: int = 1
    tasks_per_node: int = 1
    cpus_per_task: int
    gpus_per_node: int = 0
    memory_mb: int  # For each node.
    # The dataset whose copy is a part of that memory until the job ends. Cells that differ in it share no job.
    staged_in_memory: str = ""
    minutes: int
    exclusive: bool = False
    whole_cores: bool = False  # SLURM counts threads as CPUs, and a device's cores must be its own.
    requeues: int = 0  # How often the job may go back into the queue at its time limit.
    devices_held: int = 0  # With the idle devices of its nodes, where it keeps other jobs off them.
    on_study_hardware: bool = True
    hosts: tuple[str, ...] = ()  # The nodes that it must have. Without them, any will do.

    @property
    def device_hours(self) -> float:
        return self.devices_held * (1 + self.requeues) * self.minutes / 60

    @property
    def on_any_nodes(self) -> "Request":
        return replace(self, hosts=())

    @property
    def of_a_node(self) -> str:
        node = f"{counted(self.tasks_per_node * self.cpus_per_task, 'CPU')} and {self.memory_mb / 1024:g} GB"
        return f"{counted(self.gpus_per_node, 'GPU')}, {node}" if self.gpus_per_node else node

    def __str__(self) -> str:
        place = f" on {host_list(self.hosts)}" if self.hosts else ""
        return f"{self.nodes} x ({self.of_a_node}) for {self.minutes} minutes{place}"


def request_for(rule: str, study: Study, entries: Sequence[Entry]) -> Request:
    """The request of a job that serves all these entries. It has the largest limits that any of them asks for."""
    requests = [_BY_RULE[rule](study, study.experiments[entry.axes["experiment"]], entry) for entry in entries]
    if len(requests) == 1:
        return requests[0]
    return replace(
        requests[0],
        memory_mb=max(request.memory_mb for request in requests),
        minutes=max(request.minutes for request in requests),
        requeues=max(request.requeues for request in requests),
    )


def _minutes(experiment: Experiment) -> int:
    return experiment.time_limit_minutes or DEFAULT_MINUTES[experiment.measure]


def _memory_mb(experiment: Experiment, default_gb: float) -> int:
    return math.ceil(1024 * (experiment.memory_gb or default_gb))


def _staged_mb(study: Study, entry: Entry) -> int:
    """The memory that each node's copy of the data takes."""
    dataset = entry.dataset
    if not (study.slurm.stage_in_memory and dataset and dataset.stage):
        return 0
    return math.ceil(task_named(dataset.task).staged_bytes(dataset) / 2**20)


def _would_share_gpus(study: Study, cell: Cell) -> bool:
    """Where SLURM does not hand out the GPUs, two jobs on a node would both take the first."""
    return cell.device == "gpu" and study.slurm.gpu_flag == NONE


def _for_training(study: Study, experiment: Experiment, entry: Entry) -> Request:
    cell = entry.cell
    exclusive = study.slurm.exclusive
    if exclusive is None:
        exclusive = not cell.measures_convergence and not cell.sizing  # Neighbours on a node would bend a timing.
    exclusive = exclusive or _would_share_gpus(study, cell)
    is_rehearsal = cell.sizing == Measure.CONVERGENCE  # It takes a few steps of a run that may take days.
    devices_per_node = cell.layout[0]
    working_mb = _memory_mb(experiment, BASE_GB + devices_per_node * GB_PER_DEVICE[cell.device])
    if cell.memory_limit_bytes:  # A trial must meet its own limit before the job's.
        working_mb = max(working_mb, 1024 * BASE_GB + math.ceil(devices_per_node * cell.memory_limit_bytes / 2**20))
    staged_mb = _staged_mb(study, entry)
    held_per_node = devices_per_node
    if exclusive and study.hardware.devices_per_node:
        held_per_node = study.hardware.devices_per_node
    return Request(
        nodes=len(cell.layout),
        tasks_per_node=devices_per_node,
        cpus_per_task=cell.cpus_per_device,
        gpus_per_node=devices_per_node if cell.device == "gpu" else 0,
        memory_mb=working_mb + staged_mb,
        staged_in_memory=entry.dataset.name if staged_mb and entry.dataset else "",
        minutes=min(_minutes(experiment), SHORT_JOB_MINUTES) if is_rehearsal else _minutes(experiment),
        exclusive=exclusive,
        whole_cores=True,
        requeues=experiment.continuations if cell.keeps_weights else 0,
        devices_held=len(cell.layout) * held_per_node,
        hosts=cell.hosts,
    )


def _for_evaluation(study: Study, experiment: Experiment, entry: Entry) -> Request:
    cell = entry.cell
    training_minutes = _minutes(experiment)
    exclusive = _would_share_gpus(study, cell)
    return Request(
        cpus_per_task=cell.cpus_per_device,
        gpus_per_node=1 if cell.device == "gpu" else 0,
        memory_mb=_memory_mb(experiment, BASE_GB + GB_PER_DEVICE[cell.device]),
        minutes=min(max(SHORT_JOB_MINUTES, training_minutes // 4), training_minutes),
        exclusive=exclusive,
        devices_held=(study.hardware.devices_per_node or 1) if exclusive else 1,
    )


def _for_packing(study: Study, experiment: Experiment, entry: Entry) -> Request:
    assert entry.dataset is not None
    cost = task_named(entry.dataset.task).packing_cost(entry.dataset)
    minutes = max(min(SHORT_JOB_MINUTES, _minutes(experiment)), cost.minutes)
    settings = study.datasets.get(entry.axes["dataset"])
    if settings and settings.pack_minutes:
        minutes = settings.pack_minutes
    memory_gb = max(BASE_GB, cost.cpus)
    memory_mb = min(1024 * memory_gb, _memory_mb(experiment, memory_gb))
    return Request(cpus_per_task=cost.cpus, memory_mb=memory_mb, minutes=minutes, on_study_hardware=False)


_BY_RULE = {"train": _for_training, "evaluate": _for_evaluation, "pack": _for_packing}
SUBMITTED_RULES = tuple(_BY_RULE)  # On a cluster, the jobs of the other rules run where the driver does.
