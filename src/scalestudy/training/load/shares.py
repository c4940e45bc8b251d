"""From the ranks' `load` records to the shares of a window that a cell lost to others, and to throttling."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from scalestudy.core.cell import Cell
from scalestudy.store.rank_trace import Record

LEAST_SECONDS = 0.5  # The kernel reports in hundredths of a second, which is too coarse for a shorter window.


@dataclass(frozen=True)
class _RankLoad:
    """A rank's records, added up. Every figure is in seconds for each second, and so in cores."""

    records: Sequence[Record]
    cores_due: int

    @property
    def seconds(self) -> float:
        return float(sum(record["seconds"] for record in self.records))

    def knows(self, *names: str) -> bool:
        return all(name in record for name in names for record in self.records)

    def rate(self, name: str) -> float:
        return float(sum(record[name] for record in self.records)) / self.seconds

    def use_by_core(self) -> dict[int, float]:
        use: dict[int, float] = defaultdict(float)
        seconds = self.seconds
        for record in self.records:
            for core, used_seconds in zip(record["cores"], record["used_seconds"], strict=True):
                use[core] += used_seconds / seconds
        return use


def load_shares(cell: Cell, records_by_rank: Sequence[Sequence[Record]]) -> dict[str, float]:
    """The `busy_share` and the `throttled_share` of the worst rank. One that no machine can tell is left out."""
    ranks = [
        _RankLoad(records, cores_due=len(devices) * cell.cpus_per_device)
        for records, devices in zip(records_by_rank, cell.worker_devices, strict=True)
    ]
    if any(rank.seconds < LEAST_SECONDS for rank in ranks):  # Its work would pass for that of other processes.
        return {}
    machines = defaultdict(list)
    for rank in ranks:
        machines[rank.records[0]["kernel"]].append(rank)
    shares = {
        "busy_share": [share for machine in machines.values() for share in _busy_shares(machine)],
        "throttled_share": [share for machine in machines.values() for share in _throttled_shares(machine)],
    }
    return {name: min(1.0, max(0.0, *of_ranks)) for name, of_ranks in shares.items() if of_ranks}


def _busy_shares(ranks: list[_RankLoad]) -> list[float]:
    """For each rank of one machine. No counter tells what others took from it, but each of three is no less."""
    if not all(rank.knows("used_seconds", "own_seconds", "helper_seconds") for rank in ranks):
        return []
    uses = [rank.use_by_core() for rank in ranks]
    use_of_machine = {core: used for use in uses for core, used in use.items()}
    use_by_cell = sum(rank.rate("own_seconds") for rank in ranks) + max(rank.rate("helper_seconds") for rank in ranks)
    others_on_all_cores = sum(use_of_machine.values()) - use_by_cell  # This also has their work on other ranks' cores.
    shares = []
    for rank, use in zip(ranks, uses, strict=True):
        others_on_its_cores = sum(use.values()) - rank.rate("own_seconds")  # This also has the cell's other processes.
        waiting = rank.rate("waiting_seconds")  # This also has its threads' waits for each other.
        taken = max(0.0, min(others_on_all_cores, others_on_its_cores, waiting))
        shares.append(taken / min(len(use), rank.cores_due) + rank.rate("stolen_seconds"))
    return shares


def _throttled_shares(ranks: list[_RankLoad]) -> list[float]:
    """A quota holds several cores back at once, and counts each. It is set against the cores that the cell wanted."""
    running = sum(rank.rate("own_seconds") for rank in ranks if rank.knows("own_seconds"))
    held_back = [rank.rate("quota_seconds") for rank in ranks if rank.knows("quota_seconds")]
    by_quota = [cores / max(1.0, cores + running) for cores in held_back]
    by_heat = [rank.rate("heat_seconds") for rank in ranks if rank.knows("heat_seconds")]
    return by_quota + by_heat
