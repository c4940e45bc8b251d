"""Which sync algorithm wins?"""

from collections.abc import Sequence

from scalestudy.analysis.parity import Parity
from scalestudy.analysis.syncs import Figure, Placing, Standing
from scalestudy.core.grouping import by_key
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import number, with_interval
from scalestudy.report.section import Section
from scalestudy.report.sentences import Answer, in_doubt, where
from scalestudy.results.doubts import each_once

_OF_THE_OTHERS = {
    Placing.TIED: "Within the noise of it: {}.",
    Placing.UNDECIDED: "One repeat cannot tell it from {}.",
    Placing.BEHIND: "Behind it beyond the noise: {}.",
    Placing.NOT_REACHED: "The target was not reached by {}.",
    Placing.NOT_MEASURED: "Not measured: {}.",
}


def answers(findings: Findings) -> list[Answer]:
    """The ranking of each contest, at its largest point."""
    contests = by_key(findings.syncs, lambda standing: standing.setup.contest)
    return [Answer(str(contest), _at_largest(standings)) for contest, standings in contests.items()]


def _at_largest(standings: list[Standing]) -> str:
    by_size = by_key(standings, lambda standing: standing.setup.size)
    rivals = by_size[max(by_size)]
    sentences = [f"{where(rivals[0].setup)}, {_winner(rivals)}"]
    for placing, sentence in _OF_THE_OTHERS.items():
        if names := [str(rival.setup.algorithm) for rival in rivals if rival.verdict is placing]:
            sentences.append(sentence.format(", ".join(names)))
    return " ".join(sentences) + in_doubt(each_once(*(rival.doubts for rival in rivals)))


def _winner(rivals: Sequence[Standing]) -> str:
    first = rivals[0]
    if first.verdict is not Placing.FIRST:
        return "none can be ranked."
    said = first.setup.as_said(first.timed.speed)
    algorithm, unit = first.setup.algorithm, said.unit
    figure = with_interval(
        first.figure if first.ranked_by is Figure.TIME else said.per_second, number, first.setup.is_baseline
    )
    if first.ranked_by is Figure.SPEED:
        return f"{algorithm} does the most {unit} a second, {figure}. Without a target that is no win yet."
    text = f"{algorithm} is soonest at the target, in {figure} s"
    text += ", but fails parity." if first.parity is Parity.FAILS else "."
    timed = (rival for rival in rivals if rival.timed.speed.is_known)
    fastest = max(timed, key=lambda rival: rival.timed.speed.per_second.value, default=first)
    if fastest is not first:
        text += f" {fastest.setup.algorithm} does more {unit} a second."
    return text


SECTION = Section("Which sync wins?", answers)
