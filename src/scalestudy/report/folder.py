"""Writes the tables, the plots and the page."""

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from scalestudy.core.files import write_bytes, write_text
from scalestudy.report import proposal
from scalestudy.report.findings import Findings
from scalestudy.report.page import render
from scalestudy.report.plots import Drawing, drawn
from scalestudy.report.sections import SECTIONS
from scalestudy.results.outputs import write_csv

MOST_PLOTS = 8  # For each section. More would be neither read nor quick to draw.


def write_report(findings: Findings, folder: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table)
    write_text(folder / "scaling.md", proposal.markdown(findings))
    write_text(folder / "scaling.tex", proposal.latex(findings))
    plots = {name: list(section.plots(findings)) for name, section in SECTIONS.items()}
    drawings = {name: [drawn(plot) for plot in plots[name][:MOST_PLOTS]] for name in SECTIONS}
    _write_drawings(drawings, folder / "figures")
    undrawn = {name: len(plots[name]) - len(drawings[name]) for name in SECTIONS}
    write_text(folder / "report.html", render(findings, drawings, undrawn))


def _write_drawings(drawings: Mapping[str, list[Drawing]], folder: Path) -> None:
    """Writes the drawings and removes those of an earlier report. Any other file stays."""
    files = {}
    for section in drawings:
        for number, drawing in enumerate(drawings[section], start=1):
            files[folder / f"{section}-{number}.svg"] = drawing.svg.encode()
            files[folder / f"{section}-{number}.pdf"] = drawing.pdf
    for path in folder.glob("*"):
        if path not in files and re.fullmatch(rf"({'|'.join(SECTIONS)})-\d+\.(svg|pdf)", path.name):
            path.unlink()
    for path, content in files.items():
        write_bytes(path, content)
