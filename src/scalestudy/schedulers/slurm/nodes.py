"""What the nodes of a cluster's partitions have, and which of them suit a request."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from scalestudy.config.slurm_keys import Slurm
from scalestudy.schedulers.requests import Request
from scalestudy.schedulers.slurm import client, sbatch

KIND_COLUMNS = "%P|%X|%Y|%D|%c|%m|%a|%T|%f|%G"  # What `parse_kinds` needs of sinfo.
_GPUS = re.compile(r"(?:^|,)gpu:(?:(?P<type>[^:,(]+):)?(?P<count>\d+)(?=$|[,(])")
_WORKING = re.compile(r"(idle|mixed|allocated|completing|planned)[+\-~#]?")  # The last two marks are of power saving.


@dataclass(frozen=True)
class NodeKind:
    """The nodes of one partition that are alike and in one state."""

    partition: str
    is_default: bool  # Whether jobs go to that partition unless they name one.
    cores: int
    gpus_by_type: dict[str, int]
    count: int
    cpus: int  # With two threads a core, twice the cores.
    memory_mb: int
    is_up: bool
    features: frozenset[str]
    state: str

    @property
    def gpus(self) -> int:
        return sum(self.gpus_by_type.values())


def node_kinds(cluster: str | None = None, names: Iterable[str] = ()) -> list[NodeKind]:
    """The kinds of all nodes, or only of those that are named."""
    only = [f"--nodes={hostlist}"] if (hostlist := ",".join(names)) else []
    columns = f"--format={KIND_COLUMNS}"
    return parse_kinds(client.ask("sinfo", "--noheader", "--all", "--exact", *only, columns, cluster=cluster))


def parse_kinds(listing: str) -> list[NodeKind]:
    """A node's resources are written as in `gpu:a100:4(S:0-1),shard:8`."""
    kinds = []
    for line in listing.splitlines():
        partition, *numbers, partition_state, state, features, resources = line.strip().split("|", 9)
        sockets, cores, count, cpus, memory_mb = (int(number.rstrip("+")) for number in numbers)
        gpus_by_type: Counter[str] = Counter()
        for gpus in _GPUS.finditer(resources):
            gpus_by_type[gpus["type"] or ""] += int(gpus["count"])
        if count:
            kinds.append(
                NodeKind(
                    partition=partition.removesuffix("*"),
                    is_default=partition.endswith("*"),
                    cores=sockets * cores,
                    gpus_by_type=gpus_by_type,
                    count=count,
                    cpus=cpus,
                    memory_mb=memory_mb,
                    is_up=partition_state == "up" and is_working(state),
                    features=frozenset(features.split(",")),
                    state=state,
                )
            )
    return kinds


def is_working(state: str) -> bool:
    return bool(_WORKING.fullmatch(state))


def fewest_gpus(job_details: str) -> int:
    """The fewest GPUs that a job has on any of its nodes.

    scontrol has a line for each group of nodes, which ends as in `GRES=gpu:a100:2(IDX:0-1)`.
    """
    groups = re.findall(r"(?m)^ +Nodes=.* GRES=(\S*)", job_details)
    return min((sum(int(gpus["count"]) for gpus in _GPUS.finditer(group)) for group in groups), default=0)


def partitions_for(site: Slurm, request: Request, kinds: Iterable[NodeKind]) -> list[str]:
    """The partitions that the job may go to."""
    if chosen := sbatch.partition_of(site, request) or os.environ.get("SBATCH_PARTITION"):
        return chosen.split(",")
    return list({kind.partition for kind in kinds if kind.is_default})


def suitable_kinds(site: Slurm, request: Request, kinds: list[NodeKind]) -> list[NodeKind]:
    """Those in the job's partitions that have what it asks for, whether or not they are up."""
    partitions = partitions_for(site, request, kinds)
    return [kind for kind in kinds if kind.partition in partitions and suits(site, request, kind)]


def suits(site: Slurm, request: Request, kind: NodeKind) -> bool:
    """What a site does not let a job ask for, its SLURM may not know of either."""
    asked = dict(flag.partition("=")[::2] for flag in sbatch.request_flags(site, request))
    gpus = kind.gpus_by_type.get(site.gpu_type, 0) if site.gpu_type else kind.gpus
    if gpus < request.gpus_per_node and asked.keys() & {"--gpus-per-node", "--gres"}:
        return False
    if kind.memory_mb < request.memory_mb and asked.keys() & {"--mem", "--mem-per-cpu"}:
        return False
    if (kind.cores if "--threads-per-core" in asked else kind.cpus) < request.tasks_per_node * request.cpus_per_task:
        return False
    return meets(asked.get("--constraint", ""), kind.features)


def meets(constraint: str, features: frozenset[str]) -> bool:
    """A constraint with more than one kind of operator is taken as met. sbatch has the last word on it."""
    if re.fullmatch(r"[\w.-]+([&,][\w.-]+)*", constraint):
        return features.issuperset(re.split("[&,]", constraint))
    if re.fullmatch(r"[\w.-]+(\|[\w.-]+)+", constraint):
        return not features.isdisjoint(constraint.split("|"))
    return True


def most_in_one_partition(kinds: Iterable[NodeKind], without: Iterable[NodeKind] = ()) -> int:
    counts: Counter[str] = Counter()
    for kind in kinds:
        counts[kind.partition] += kind.count
    for kind in without:
        counts[kind.partition] -= kind.count
    return max(counts.values(), default=0)
