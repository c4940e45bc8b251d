"""The verdicts and tables of findings that choose no device count: of nodes, of batches or of the network."""

import math
from collections.abc import Sequence

from scalestudy.analysis.batches import BatchLimits, batch_in_words
from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.nodes.standing import Health, faulty_nodes
from scalestudy.analysis.parity import Parity
from scalestudy.core.grouping import by_key
from scalestudy.core.host_lists import host_list
from scalestudy.core.words import counted
from scalestudy.report import numbers
from scalestudy.report.findings import Findings
from scalestudy.report.first_screen.table import Entry, Row, Table, table_of
from scalestudy.report.first_screen.verdict import MAY_CHANGE, MOST_LETTERS, Verdict, with_doubts
from scalestudy.report.numbers import (
    ABSENT,
    megabytes,
)
from scalestudy.report.plots import shortened
from scalestudy.report.sections.nodes import FEWEST_TO_COMPARE, how_many_are_healthy, worst_standings
from scalestudy.report.sentences import SCORE_NAMES, capital, score_noun
from scalestudy.results.doubts import each_once

_MOST_ROWS = 8
_AS_GOOD = {Parity.FAILS: "no", Parity.INCONCLUSIVE: "undecided", Parity.HOLDS: "yes", Parity.BASELINE: "baseline"}


def verdict_on_nodes(findings: Findings) -> Verdict:
    standings = worst_standings(findings)
    what_to_run = how_many_are_healthy(standings)
    if faulty := faulty_nodes(standings):
        what_to_run += f"; keep jobs off the faulty ones with `--exclude={host_list(faulty)}`"
    if findings.is_unfinished:
        how_sure = f"{MAY_CHANGE}."
    elif len(standings) < FEWEST_TO_COMPARE:
        how_sure = "That is not certain, as it takes three nodes to tell whose link is slow."
    elif kinds := dict.fromkeys(kind for standing in standings for kind in standing.doubts.split()):
        how_sure = f"That is not certain; some figures are in doubt ({', '.join(kinds).replace('_', ' ')})."
    else:
        how_sure = "Each node is set beside the others, so a fault that all of them share does not show."
    return Verdict(f"{what_to_run}.", how_sure)


def verdict_on_batches(limits: BatchLimits, findings: Findings) -> Verdict:
    bracket = limits.widest_bracket
    setup, score = limits.setup, score_noun(limits.points[0])
    holds = batch_in_words(bracket.holds or limits.baseline_batch, setup)
    what_to_run = f"Keep the global batch of {shortened(setup.model, MOST_LETTERS)} at {holds} or below"
    if bracket.fails:
        what_to_run += f": at {batch_in_words(bracket.fails, setup)} its {score} is worse"
    else:
        what_to_run += f": no larger one is shown to keep its {score}"
    doubts = each_once(limits.doubts, *(point.score_doubts for point in limits.points))
    if findings.is_unfinished:
        how_sure = MAY_CHANGE
    else:
        how_sure = f"No speedup was measured, so nothing shows how many {findings.device_noun}s to use"
    return Verdict(f"{what_to_run}.", with_doubts(how_sure, doubts), doubts)


def verdict_on_network(findings: Findings) -> Verdict:
    slowest = min(findings.network, key=lambda path: path.bytes_per_second.value)
    subject = "The slowest sync" if findings.network[1:] else "The sync"
    rate, devices = megabytes(slowest.bytes_per_second.value), counted(slowest.devices, findings.device_noun)
    how_sure = f"No model was timed, so nothing shows how many {findings.device_noun}s to use"
    return Verdict(
        f"{subject} moves {rate} MB of gradients a second among {devices}.",
        with_doubts(how_sure, slowest.doubts),
        slowest.doubts,
    )


def verdict_on_nothing(findings: Findings) -> Verdict:
    doubts = each_once(*(point.doubts for point in (*findings.timed, *findings.convergence)))
    if any(point.unreliable for point in findings.timed):
        why = "The timings are unreliable."
    elif findings.is_unfinished:
        why = "The study is not finished."
    elif any(point.speed.is_known for point in findings.timed):
        why = "The speeds are too high to be trusted."
    else:
        why = "No run has a speed."
    return Verdict("Nothing can be recommended yet.", why, doubts)


def table_of_nodes(findings: Findings) -> Table:
    """Those that most need a look."""
    worst_first = sorted(findings.nodes, key=lambda node: (list(Health).index(node.verdict), -(node.rank or 0)))
    groups = []
    for series, nodes in by_key(worst_first[:_MOST_ROWS], lambda node: node.series).items():
        figures = (
            (
                *(node.node, str(node.verdict), numbers.number(node.samples_per_second)),
                *(numbers.percent(node.speed_over_median), numbers.percent(node.link_over_median)),
            )
            for node in nodes
        )
        rows = [
            Row(list(map(Entry, row)), is_doubted=bool(node.doubts)) for node, row in zip(nodes, figures, strict=True)
        ]
        groups.append((series, rows))
    return table_of(["Node", "Verdict", "Samples/s", "Of the median node", "Of the median link"], groups)


def table_of_scores(points: Sequence[ConvergencePoint]) -> Table:
    """The baseline; and of each of the largest batches, the recipe that scores best."""
    scored = [point for point in points if numbers.is_known(point.main_score.value) or point.diverged]
    by_batch = by_key(scored, lambda point: point.setup.global_batch or 0)
    in_order = [max(by_batch[batch], key=_standing) for batch in sorted(by_batch)]
    shown = in_order[:1] + in_order[1:][1 - _MOST_ROWS :]
    rows = []
    for point in shown:
        score = point.main_score
        figure = numbers.number(score.value) if score is point.loss else numbers.accuracy(score.value)
        verdict = _AS_GOOD.get(point.parity, ABSENT)
        texts = numbers.whole(point.setup.global_batch), numbers.whole(point.setup.devices or None), figure, verdict
        rows.append(Row(list(map(Entry, texts)), is_doubted=bool(point.score_doubts)))
    score_name = capital(SCORE_NAMES.get(shown[0].main_score.name, "score"))
    head = ["Global batch", "Devices", score_name, "As good as the baseline"]
    return table_of(head, [(str(shown[0].setup.family), rows)])


def _standing(point: ConvergencePoint) -> tuple[int, float]:
    score = point.main_score
    merit = -score.value if score is point.loss else score.value
    rank = list(_AS_GOOD).index(point.parity) if point.parity in _AS_GOOD else -1
    return rank, merit if numbers.is_known(merit) else -math.inf


def table_of_network(findings: Findings) -> Table:
    groups = []
    for sync, paths in by_key(findings.network[:_MOST_ROWS], lambda path: f"{path.engine}, {path.sync}").items():
        rows = [
            Row(
                [
                    Entry(numbers.whole(path.devices)),
                    Entry(numbers.whole(path.nodes)),
                    Entry(numbers.milliseconds(path.latency_seconds.value)),
                    Entry(numbers.megabytes(path.bytes_per_second.value)),
                ],
                is_doubted=bool(path.doubts),
            )
            for path in paths
        ]
        groups.append((sync, rows))
    return table_of(["Devices", "Nodes", "Latency (ms)", "Gradients (MB/s)"], groups)
