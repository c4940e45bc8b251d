"""The nodes that `hosts` lists: whether their jobs can run at all, and which drop out while a study runs."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from scalestudy.config.slurm_keys import Slurm
from scalestudy.core.errors import StudyError
from scalestudy.core.grouping import by_key
from scalestudy.core.host_lists import host_list
from scalestudy.core.slurm_flags import names_of, words_of
from scalestudy.schedulers.interface import PlannedJob
from scalestudy.schedulers.requests import Request
from scalestudy.schedulers.slurm import client, nodes

_IN_A_RESERVATION = ("reserved", "maint")
_HARMLESS_MARKS = "!%$@"  # SLURM powers such a node up again; or it works until its maintenance or its reboot.
_LISTING = ("sinfo", "--noheader", "--all", "--Node", f"--format=%N|{nodes.KIND_COLUMNS}")


class Host(NamedTuple):
    state: str
    kinds: list[nodes.NodeKind]  # One for each of its partitions.

    def takes_jobs_of(self, site: Slurm) -> bool:
        if self.state.startswith(_IN_A_RESERVATION):
            return "reservation" in names_of(words_of(site.sbatch_flags)) or "SBATCH_RESERVATION" in os.environ
        return nodes.is_working(self.state.rstrip(_HARMLESS_MARKS))


def _parse(listing: str) -> dict[str, Host]:
    hosts: dict[str, Host] = {}
    for line in listing.splitlines():
        name, _, of_kind = line.strip().partition("|")
        for kind in nodes.parse_kinds(of_kind):
            hosts.setdefault(name, Host(kind.state, [])).kinds.append(kind)
    return hosts


def check_hosts(site: Slurm, jobs: Sequence[PlannedJob]) -> None:
    """Raise if one of the listed nodes cannot take its job now. SLURM would let most such jobs wait for ever."""
    pinned = [job for job in jobs if job.request.hosts]
    if not pinned:
        return
    hosts = _parse(client.ask(*_LISTING, cluster=site.cluster))
    kinds = [kind for host in hosts.values() for kind in host.kinds]
    for experiment, its_jobs in by_key(pinned, lambda job: job.experiment).items():
        partitions = nodes.partitions_for(site, its_jobs[0].request, kinds)
        names_by_fault = defaultdict(list)
        for name, request in {name: job.request for job in its_jobs for name in job.request.hosts}.items():
            if fault := _fault(site, request, hosts.get(name), partitions):
                names_by_fault[fault].append(name)
        if names_by_fault:
            lines = [f"  {host_list(names)}: {fault}" for fault, names in names_by_fault.items()]
            heading = (
                f"experiments.{experiment}.hosts: some nodes cannot be visited. Fix that, or take them off the list."
            )
            raise StudyError("\n".join([heading, *lines]))


def _fault(site: Slurm, request: Request, host: Host | None, partitions: list[str]) -> str:
    if host is None:
        return "unknown to SLURM; `sinfo --Node` lists its nodes"
    kinds = [kind for kind in host.kinds if kind.partition in partitions]
    if not kinds:
        its_partitions = " and ".join(kind.partition for kind in host.kinds)
        chosen = " or ".join(partitions) or "none"
        return f"in the partition {its_partitions}, and jobs go to {chosen}; set `slurm.partition`"
    if not any(nodes.suits(site, request, kind) for kind in kinds):
        return (
            f"without {request.of_a_node}, or without the site's `gpu_type` or `constraint`; "
            "check `hardware` and `memory_gb` against `scontrol show node`"
        )
    if host.takes_jobs_of(site):
        return ""
    if host.state.startswith(_IN_A_RESERVATION):
        return f"{host.state}; add `--reservation=NAME` to `slurm.sbatch_flags`"
    return f"{host.state}; `sinfo --list-reasons` says why"


class Absences:
    """Tells which nodes have taken no jobs for some time. One that is back sooner has lost nothing."""

    def __init__(self, site: Slurm, patience_seconds: float) -> None:
        self._site = site
        self._patience_seconds = patience_seconds
        self._absent_since: dict[str, float] = {}
        self._next_look = 0.0

    def lasting(self, awaited: Iterable[str]) -> Mapping[str, str]:
        """The state of each such node. Between two looks, and while SLURM does not answer, there is none."""
        now = time.monotonic()
        if now < self._next_look or not (names := set(awaited)):
            return {}
        self._next_look = now + self._patience_seconds / 2
        try:
            hosts = _parse(client.run(*_LISTING, cluster=self._site.cluster))
        except StudyError:
            return {}
        absent = [name for name in names if name not in hosts or not hosts[name].takes_jobs_of(self._site)]
        self._absent_since = {name: self._absent_since.get(name, now) for name in absent}
        return {
            name: hosts[name].state if name in hosts else "unknown to SLURM"
            for name, since in self._absent_since.items()
            if now - since >= self._patience_seconds
        }
