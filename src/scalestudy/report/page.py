"""The report: one HTML file that opens offline."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup, escape

from scalestudy.analysis.open_doubts import by_kind_alone
from scalestudy.core.words import counted
from scalestudy.report import data_summary, numbers, summary
from scalestudy.report.checklist import Verdict, checks
from scalestudy.report.doubt_words import fix_for
from scalestudy.report.findings import Findings
from scalestudy.report.first_screen.screen import FirstScreen, first_screen
from scalestudy.report.headlines import gaps, headlines
from scalestudy.report.html_tables import tidied, with_quiet_interval
from scalestudy.report.notes import Notes
from scalestudy.report.plots import Drawing
from scalestudy.report.section import Headline
from scalestudy.report.sections import SECTIONS
from scalestudy.report.sentences import Answer, capital

OVERVIEW = "overview"  # The name of the first screen's chart, beside those of the sections' plots.
SHARED = "-shared"  # Follows a section's name in that of its shared plots.


class _Part(NamedTuple):
    """A section, with all that it has to show."""

    title: str
    headline: Headline | None
    answers: Sequence[Answer]
    rows: Sequence[object]
    plots: Sequence[Drawing]
    files: str  # How the names of the plots' files start.
    undrawn: int


def _marked(text: str) -> Markup:
    """Still text, with `code` as code."""
    return Markup(re.sub(r"`([^`<]+)`", r"<code>\1</code>", str(escape(text))))


def fill(template: str, **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("scalestudy.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "marked": _marked,
        "capital": capital,
        "tidied": tidied,
        "with_quiet_interval": with_quiet_interval,
    }
    templates.tests["known"] = numbers.is_known
    return templates.get_template(template).render(write=numbers, counted=counted, **values)


def render(
    findings: Findings,
    drawings: Mapping[str, list[Drawing]],
    undrawn: Mapping[str, int],
    screen: FirstScreen | None = None,
) -> str:
    """The drawings, and the number of plots for which there was no room, are by section."""
    cells, by_section, doubts = findings.cells, headlines(findings), by_kind_alone(findings.doubts)
    return fill(
        "page.html",
        findings=findings,
        screen=screen or first_screen(findings),
        chart=next(iter(drawings.get(OVERVIEW, [])), None),
        contents=summary.contents(findings),
        sections=_parts(findings, by_section, drawings, undrawn),
        checks=[check for check in checks(findings) if check.verdict is not Verdict.NOT_MADE],
        doubts=[(doubt, fix_for(doubt, findings)) for doubt in doubts],
        notes=Notes(doubts),
        gaps=gaps(findings, by_section),
        data_summary=data_summary,
        shared_nodes=any(run.place.exclusive is False for run in cells),
        hosts=sorted({host for run in cells for host in run.place.host_names}),
    )


def _parts(
    findings: Findings,
    by_section: Mapping[str, Headline],
    drawings: Mapping[str, list[Drawing]],
    undrawn: Mapping[str, int],
) -> dict[str, _Part]:
    """The sections that have something to show, by their names."""
    parts = {}
    for name, section in SECTIONS.items():
        if findings.only_judges_nodes and name != "nodes":
            continue
        headline = by_section[name] if name in by_section and by_section[name].is_measured else None
        answers, rows = section.answers(findings), section.rows(findings)
        if headline or answers or rows:
            title = section.title_for(findings)
            files = name + SHARED if drawings.get(name + SHARED) else name
            parts[name] = _Part(title, headline, answers, rows, drawings.get(files, []), files, undrawn.get(files, 0))
    return parts
