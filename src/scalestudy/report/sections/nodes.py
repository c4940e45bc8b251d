"""Are the nodes healthy?"""

from collections.abc import Sequence
from statistics import median_high

from scalestudy.analysis.diagnosis.naming import rate
from scalestudy.analysis.nodes.standing import Health, NodeStanding, faulty_nodes
from scalestudy.core.grouping import by_key, known
from scalestudy.core.host_lists import host_list
from scalestudy.core.words import counted
from scalestudy.report import numbers
from scalestudy.report.findings import Findings
from scalestudy.report.section import Section
from scalestudy.report.sentences import Answer

FEWEST_TO_COMPARE = 3


def answers(findings: Findings) -> list[Answer]:
    by_series = by_key(findings.nodes, lambda standing: standing.series)
    return [
        Answer(series, " ".join([*_verdicts(standings), *_figures(standings)]))
        for series, standings in by_series.items()
    ]


def worst_standings(findings: Findings) -> list[NodeStanding]:
    """One for each node. A node that is in several series has its worst verdict."""
    of_each_node = by_key(findings.nodes, lambda standing: standing.node).values()
    return [min(standings, key=lambda standing: list(Health).index(standing.verdict)) for standings in of_each_node]


def how_many_are_healthy(standings: Sequence[NodeStanding]) -> str:
    healthy = sum(standing.verdict is Health.HEALTHY for standing in standings)
    return f"{healthy:,} of {counted(len(standings), 'node')} {'is' if healthy == 1 else 'are'} healthy"


def _verdicts(standings: Sequence[NodeStanding]) -> list[str]:
    by_health = by_key(standings, lambda standing: standing.verdict)
    sentences = [f"{how_many_are_healthy(standings)}."]
    for health in Health:
        if health in by_health and health is not Health.HEALTHY:
            sentences.append(f"{health.capitalize()}: {host_list(standing.node for standing in by_health[health])}.")
    if faulty := faulty_nodes(standings):
        sentences.append(f"Keep jobs off the faulty ones with `--exclude={host_list(faulty)}`.")
    if len(standings) < FEWEST_TO_COMPARE:
        sentences.append("It takes three nodes to tell whose link is slow.")
    if doubts := dict.fromkeys(kind for standing in standings for kind in standing.doubts.split()):
        sentences.append(f"Some of their cells are in doubt ({', '.join(doubts)}).")
    return sentences


def _figures(standings: Sequence[NodeStanding]) -> list[str]:
    sentences = []
    timed = [standing for standing in standings if standing.visits]
    for device_model, alike in by_key(timed, lambda standing: standing.device_model).items():
        speed = numbers.number(median_high(standing.samples_per_second for standing in alike))
        slowest = alike[-1]
        sentences.append(
            f"On {device_model}, the median node processes {speed} samples/s, and the slowest, {slowest.node}, "
            f"{slowest.speed_over_median:.0%} of that."
        )
    if rates := known(standing.link_bytes_per_second for standing in standings):
        shares = known(standing.link_over_adapter for standing in standings)
        of_adapter = f", which is {median_high(shares):.0%} of what its adapters allow" if shares else ""
        sentences.append(f"The median link carries {rate(median_high(rates))} each way{of_adapter}.")
    return sentences


SECTION = Section("Are the nodes healthy?", answers)
