"""Times an all-reduce among a job's ranks, and exchanges between pairs of its nodes, in a given time.

All ranks call it together. They decide from the same gathered figures, since one that stopped alone would hang.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

_SMALLEST_BYTES = 4
_FIRST_BYTES = 64 * 2**10
_MOST_GROWTH = 16
# A message must take this long for its time to tell a rate, and not a latency or a turn of the kernel's scheduler.
_LEAST_SECONDS, _AMPLE_SECONDS = 0.01, 0.1
_AIMS_IN_A_STAGE = 12  # A stage grows its messages and sends the last twice. That takes about a third of this.


class Wire(Protocol):
    """The path of a job's collectives. A call that it returns sends its message, and waits for the end."""

    rank: int
    most_bytes: int  # Of one message.

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, on every rank. It is also the barrier."""

    def all_reduce(self, size_bytes: int) -> Callable[[], None]: ...

    def exchange(self, size_bytes: int, peer: int) -> Callable[[], None]:
        """Both ranks send at once."""


def pairings(nodes: int) -> list[list[tuple[int, int]]]:
    """The first rounds of a round-robin tournament. A node is in one pair at most in each, and no pair comes twice.

    Among three nodes or more, each has at least two partners. A slow link is slow with all of them, and they are not.
    """
    if nodes < 2:
        return []
    circle = nodes if nodes % 2 else nodes - 1  # The last of an even number meets the node that would sit out.
    count = min(circle, math.ceil(math.log2(nodes)) + 1)
    rounds = []
    for number in range(count):
        total = number * circle // count  # Spread out, so that a node meets near and far ones.
        pairs = [(node, (total - node) % circle) for node in range(circle)]
        pairs = [(node, nodes - 1 if other == node and circle < nodes else other) for node, other in pairs]
        rounds.append([(node, other) for node, other in pairs if node < other])
    return rounds


def time_links(wire: Wire, node: str, seconds: float) -> dict[str, Any]:
    """The fields of `core.checkup.Links`. What could not be timed in those seconds is left out."""
    timer = _Timer(wire, seconds)
    ranks_by_node: dict[str, list[int]] = {}
    for rank, name in enumerate(wire.gather(node)):
        ranks_by_node.setdefault(name, []).append(rank)
    names, ranks = list(ranks_by_node), sum(map(len, ranks_by_node.values()))
    rounds = pairings(len(names))
    aim_seconds = min(max(seconds / (_AIMS_IN_A_STAGE * (1 + len(rounds))), _LEAST_SECONDS), _AMPLE_SECONDS)

    links: dict[str, Any] = {
        "latency_seconds": min(max(timer.together(wire.all_reduce(_SMALLEST_BYTES))) for _ in range(2))
    }
    (rate,) = timer.rates([range(ranks)], wire.all_reduce, aim_seconds)
    if rate:
        links["bus_bytes_per_second"] = rate * 2 * (ranks - 1) / ranks
        # The all-reduce has crossed every node's link, so none will take long over this size.
        timer.first_bytes = min(max(_FIRST_BYTES, _whole_pages(2 * rate * aim_seconds)), wire.most_bytes)
    rates_by_node: dict[str, list[float]] = {}
    for pairs in rounds:
        # Each rank meets the one in its place on the other node, so that all of a node's adapters are at work.
        couples = [list(zip(ranks_by_node[names[one]], ranks_by_node[names[other]])) for one, other in pairs]  # noqa: B905
        for pair, of_pair, rate in zip(pairs, couples, _exchange_rates(timer, couples, aim_seconds)):  # noqa: B905
            if rate:
                for place in pair:
                    rates_by_node.setdefault(names[place], []).append(rate * len(of_pair))
    return {**links, "rates_by_node": rates_by_node}


def _exchange_rates(timer: _Timer, couples: list[list[tuple[int, int]]], aim_seconds: float) -> list[float]:
    """`couples` has the ranks that meet, for each pair of nodes."""
    wire = timer.wire
    peers = {rank: peer for of_pair in couples for couple in of_pair for rank, peer in (couple, couple[::-1])}
    groups = [[rank for couple in of_pair for rank in couple] for of_pair in couples]
    return timer.rates(groups, lambda size_bytes: wire.exchange(size_bytes, peers[wire.rank]), aim_seconds)


def _whole_pages(size_bytes: float) -> int:
    return int(size_bytes) // 4096 * 4096


class _Ladder:
    """One group's messages grow until one size has taken long enough twice. A first one may have had to connect."""

    def __init__(self, size_bytes: int, aim_seconds: float, most_bytes: int) -> None:
        self._aim_seconds, self._most_bytes = aim_seconds, most_bytes
        self.size_bytes = size_bytes
        self._tries: list[float] = []
        self.bytes_per_second = 0.0  # Until it is known.

    def add(self, seconds: float) -> None:
        if seconds < self._aim_seconds and self.size_bytes < self._most_bytes:
            growth = min(1.5 * self._aim_seconds / seconds, _MOST_GROWTH)
            self.size_bytes = min(_whole_pages(self.size_bytes * growth), self._most_bytes)
            self._tries = []
            return
        self._tries.append(seconds)
        if len(self._tries) == 2:
            self.bytes_per_second = self.size_bytes / min(self._tries)


class _Timer:
    def __init__(self, wire: Wire, seconds: float) -> None:
        self.wire = wire
        self._end = time.perf_counter() + seconds
        self.is_over = False  # All ranks learn it at once.
        self.first_bytes = _FIRST_BYTES

    def together(self, send: Callable[[], None] | None) -> list[float]:
        """The seconds that each rank's call took. The ranks set out together from the gather before."""
        start = time.perf_counter()
        if send:
            send()
        now = time.perf_counter()
        reports = self.wire.gather((now - start, now > self._end))
        self.is_over = any(is_late for _, is_late in reports)
        return [seconds for seconds, _ in reports]

    def rates(
        self, groups: Sequence[Sequence[int]], prepare: Callable[[int], Callable[[], None]], aim_seconds: float
    ) -> list[float]:
        """For each group of ranks, its message's bytes over their seconds, or 0 if the time ran out first."""
        ladders = [_Ladder(self.first_bytes, aim_seconds, self.wire.most_bytes) for _ in groups]
        climbing = list(zip(groups, ladders))  # noqa: B905 (Python 3.8 has no `strict`.)
        while climbing and not self.is_over:
            own_ladder = next((ladder for ranks, ladder in climbing if self.wire.rank in ranks), None)
            seconds = self.together(prepare(own_ladder.size_bytes) if own_ladder else None)
            for ranks, ladder in climbing:
                ladder.add(max(seconds[rank] for rank in ranks))
            climbing = [(ranks, ladder) for ranks, ladder in climbing if not ladder.bytes_per_second]
        return [ladder.bytes_per_second for ladder in ladders]


def most_message_bytes(is_on_gpu: bool) -> int:
    """Enough to fill a GPU's links. A CPU's are full far sooner, and its memory may be short."""
    return 2**28 if is_on_gpu else 2**24
