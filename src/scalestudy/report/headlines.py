"""Each question's answer, and the list of those that were not measured."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from scalestudy.analysis.advice.changes import NO_ADVICE, Advice, fitted_to
from scalestudy.report.checklist import INPUT_KEEPS_UP, TUNED_BASELINE, Verdict, checks
from scalestudy.report.findings import Findings
from scalestudy.report.headline_points import largest_speedups
from scalestudy.report.section import Headline
from scalestudy.report.sections import SECTIONS


class Gap(NamedTuple):
    """Something that was not measured."""

    topic: str
    why: str = ""
    advice: Advice = NO_ADVICE


# The checks that no question covers, for when they were not made.
_OF_CHECKS = {
    TUNED_BASELINE: Gap("Whether another batch or learning rate makes the baseline faster"),
    INPUT_KEEPS_UP: Gap("Whether loading real data keeps up"),
}


def headlines(findings: Findings) -> dict[str, Headline]:
    """By the section's name. A study that only visits nodes asks none of the questions."""
    if findings.only_judges_nodes:
        return {}
    return {name: headline for name, section in SECTIONS.items() if (headline := section.headline(findings))}


def advice_on(headline: Headline, findings: Findings) -> Advice:
    """What would answer the rest of its question. A published table cannot be given more lines of config."""
    if findings.study is None or headline.advise is None:
        return NO_ADVICE
    return fitted_to(findings.study, headline.advise(findings.study))


def gaps(findings: Findings, by_section: Mapping[str, Headline]) -> list[Gap]:
    """Those that the same lines of config would fill are one entry."""
    merged: dict[str, Gap] = {}
    for gap in _gaps(findings, by_section):
        key = gap.advice.config or gap.topic
        if first := merged.get(key):
            gap = Gap(f"{first.topic}; {gap.topic[:1].lower()}{gap.topic[1:]}", advice=first.advice.joined(gap.advice))
        merged[key] = gap
    return list(merged.values())


def _gaps(findings: Findings, by_section: Mapping[str, Headline]) -> Iterator[Gap]:
    for name, headline in by_section.items():
        if not headline.is_measured:
            yield Gap(SECTIONS[name].topic, headline.text, advice_on(headline, findings))
        elif headline.gap:
            yield Gap(headline.gap, advice=advice_on(headline, findings))
    if largest_speedups(findings):
        not_made = (check.name for check in checks(findings) if check.verdict is Verdict.NOT_MADE)
        yield from (_OF_CHECKS[name] for name in not_made if name in _OF_CHECKS)
