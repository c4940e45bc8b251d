"""Writes the tables, the figures and the page."""

import re
from collections.abc import Iterable
from pathlib import Path

from scalestudy.core.files import write_bytes, write_text
from scalestudy.report import proposal
from scalestudy.report.findings import Findings
from scalestudy.report.page import render
from scalestudy.report.plots import drawn
from scalestudy.report.sections import SECTIONS
from scalestudy.results.outputs import write_csv

MOST_PLOTS = 8  # For each section. More would be neither read nor quick to draw.


def write_report(findings: Findings, folder: Path, tables: Iterable[str]) -> None:
    for name in tables:
        write_csv(folder / f"{name}.csv", getattr(findings, name))
    write_text(folder / "scaling.md", proposal.markdown(findings))
    write_text(folder / "scaling.tex", proposal.latex(findings))
    plots = {name: list(section.plots(findings)) for name, section in SECTIONS.items()}
    drawings = {name: [drawn(plot) for plot in own[:MOST_PLOTS]] for name, own in plots.items()}
    files = {
        folder / "figures" / f"{name}-{number}.{kind}": content
        for name, own in drawings.items()
        for number, drawing in enumerate(own, start=1)
        for kind, content in (("svg", drawing.svg.encode()), ("pdf", drawing.pdf))
    }
    for path in folder.glob("figures/*"):
        if path not in files and re.fullmatch(rf"({'|'.join(SECTIONS)})-\d+\.(svg|pdf)", path.name):
            path.unlink()
    for path, content in files.items():
        write_bytes(path, content)
    undrawn = {name: len(plots[name]) - len(own) for name, own in drawings.items()}
    write_text(folder / "report.html", render(findings, drawings, undrawn))
