"""How a run ends in the terminal: with the first screen's doubts, verdict and table."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from scalestudy.core.words import counted
from scalestudy.report.checklist import Verdict, checks
from scalestudy.report.findings import Findings
from scalestudy.report.first_screen.screen import FirstScreen, first_screen
from scalestudy.report.first_screen.table import Table
from scalestudy.report.sections import SECTIONS

MOST_FAILURES = 5
MOST_CONCERNS = 4
MOST_ANSWERS = 3  # Of one section.
# A study is run for the answers of these sections, which the first screen has no room for.
_ANSWERED_APART = ("best_layout", "max_batch", "throughput", "stated_mfu", "beside_published")
_WIDTH = 100  # Of the verdict.
_CHOSEN = "> "


def contents(findings: Findings) -> str:
    if findings.claim:
        sizes = {"speed": len(findings.scaling), "score": len(findings.convergence)}
        figures = " and ".join(counted(count, noun) for noun, count in sizes.items() if count)
        return f"{figures} from {', '.join(findings.claim.files)}"
    if imported := findings.imported:
        left_out = {"could not be read": imported.unread, "left out as no repeat": imported.copies}
        parts = [f"{len(runs):,} {words}" for words, runs in left_out.items() if runs]
        return "; ".join([counted(len(findings.cells), "imported run"), *parts])
    sized = {tried.cell for search in findings.max_batches for tried in search.tried if tried.fits is not None}
    statuses = {run.cell: run.status for run in findings.cells if run.cell not in sized}
    counts = (f"{count:,} {status.words}" for status, count in Counter(statuses.values()).most_common())
    cells = f"{counted(len(statuses), 'cell')}: {', '.join(counts)}" if statuses else "No cells"
    return f"{cells}, after {counted(len(sized), 'trial')} of batch: max" if sized else cells


def terminal_summary(findings: Findings, screen: FirstScreen | None = None) -> str:
    screen = screen or first_screen(findings)
    lines = [contents(findings), *_failure_lines(findings), *_answer_lines(findings), *_gap_lines(findings)]
    lines += _concern_lines(screen)
    if screen.loss:
        lines.append(f"Largest loss: {screen.loss.text}")
        lines += [f"   {screen.loss.detail}"] if screen.loss.detail else []
    lines.append("")
    for sentence in (screen.verdict.what_to_run, screen.verdict.how_sure):
        lines += textwrap.wrap(sentence, _WIDTH, break_long_words=False, break_on_hyphens=False)
    if screen.table:
        lines += ["", *_table_lines(screen.table), *([f"  ({screen.key})"] if screen.key else [])]
    return "\n".join(lines)


def _failure_lines(findings: Findings) -> Iterator[str]:
    for failure in findings.failures[:MOST_FAILURES]:
        yield f"FAILED {failure.cell}: {failure.reason}"
    if len(findings.failures) > MOST_FAILURES:
        yield f"... and {len(findings.failures) - MOST_FAILURES:,} more in the report"


def _answer_lines(findings: Findings) -> Iterator[str]:
    for name in _ANSWERED_APART:
        for answer in SECTIONS[name].answers(findings)[:MOST_ANSWERS]:
            yield f"{SECTIONS[name].title_for(findings)} {answer.subject}"
            yield f"   {answer.text}"


def _gap_lines(findings: Findings) -> Iterator[str]:
    """What someone else's figures leave out is half of an audit's answer."""
    if findings.claim and (lacks := [check.lack for check in checks(findings) if check.verdict is Verdict.NOT_MADE]):
        yield f"The claim has {'; '.join(lacks)}."


def _concern_lines(screen: FirstScreen) -> Iterator[str]:
    concerns = [*screen.concerns, *screen.other_concerns]
    for concern in concerns[:MOST_CONCERNS]:
        text = f"In doubt, {concern.kind.words}: {concern.detail}." if concern.kind else concern.text
        yield f"{text} {concern.fix.words}".rstrip()
        yield from (f"   {line}" for line in (*concern.fix.config.splitlines(), *concern.fix.command.splitlines()))
    if others := concerns[MOST_CONCERNS:]:
        yield f"... and {counted(len(others), 'more doubt')} in the report"


def _table_lines(table: Table) -> Iterator[str]:
    rows = [row for _, group in table.groups for row in group]
    columns = zip(table.head, *([entry.text for entry in row.entries] for row in rows), strict=True)
    widths = [max(map(len, column)) for column in columns]

    def aligned(texts: list[str]) -> str:
        return "  ".join(text.rjust(width) for text, width in zip(texts, widths, strict=True))

    yield f"  {aligned(table.head)}"
    for label, group in table.groups:
        yield f"  {label}"
        for row in group:
            texts = aligned([entry.text for entry in row.entries])
            yield f"{_CHOSEN if row.is_chosen else '  '}{texts}{' *' if row.is_doubted else ''}"
