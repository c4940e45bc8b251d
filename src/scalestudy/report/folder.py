"""Writes the tables, the plots and the page."""

import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from scalestudy.core.errors import FullDisk
from scalestudy.core.files import PARTIAL, write_bytes, write_text
from scalestudy.core.full_disk import full_disk_behind
from scalestudy.report import proposal
from scalestudy.report.findings import Findings
from scalestudy.report.first_screen.screen import FirstScreen, first_screen
from scalestudy.report.page import OVERVIEW, SHARED, render
from scalestudy.report.plots import Drawing, drawn
from scalestudy.report.sections import SECTIONS
from scalestudy.results.outputs import write_csv

MOST_PLOTS = 8  # For each section. More would be neither read nor quick to draw.
_FIGURES = "figures"


def write_report(findings: Findings, folder: Path, tables: Mapping[str, pd.DataFrame]) -> FirstScreen:
    """Return the first screen, for the terminal to end with."""
    screen = first_screen(findings)
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table)
    plots = {OVERVIEW: list(screen.plots)}
    plots |= {name: list(section.plots(findings)) for name, section in SECTIONS.items()}
    plots |= {name + SHARED: list(section.shared_plots(findings)) for name, section in SECTIONS.items()}
    drawings = {name: [drawn(plot) for plot in plots[name][:MOST_PLOTS]] for name in plots}
    _write_drawings(drawings, folder / _FIGURES)
    pictures = [f"{_FIGURES}/budget-{number + 1}" for number in range(len(drawings["budget"]))]
    write_text(folder / "scaling.md", proposal.markdown(findings, pictures))
    write_text(folder / "scaling.tex", proposal.latex(findings, pictures))
    undrawn = {name: len(plots[name]) - len(drawings[name]) for name in plots}
    write_text(folder / "report.html", render(findings, drawings, undrawn, screen))
    return screen


def _write_drawings(drawings: Mapping[str, list[Drawing]], folder: Path) -> None:
    """Writes the drawings and removes those of an earlier report. Any other file stays."""
    files = {}
    for section in drawings:
        for number, drawing in enumerate(drawings[section], start=1):
            files[folder / f"{section}-{number}.svg"] = drawing.svg.encode()
            files[folder / f"{section}-{number}.pdf"] = drawing.pdf
    _remove_drawings(folder, but=[path.name for path in files])
    for path, content in files.items():
        write_bytes(path, content)


def _remove_drawings(folder: Path, but: list[str]) -> None:
    for path in folder.glob("*"):
        if path.name not in but and re.fullmatch(
            rf"({OVERVIEW}|{'|'.join(SECTIONS)})({SHARED})?-\d+\.(svg|pdf)", path.name
        ):
            path.unlink()


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """Yield a folder to write a report into, while the old report stays. The caller must hold the folder's lock."""
    for abandoned in folder.glob(f"{PARTIAL}*/"):  # A report that was killed may have left one.
        shutil.rmtree(abandoned, ignore_errors=True)
    scratch = folder / f"{PARTIAL}{uuid.uuid4().hex[:8]}"
    try:
        scratch.mkdir()
        yield scratch
    except Exception as error:
        if full_disk_behind(error):
            raise FullDisk(folder) from error
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def move_report(scratch: Path, folder: Path) -> None:
    """Put a whole report in the old one's place. This needs no room on the disk."""
    drawings = list(scratch.glob(f"{_FIGURES}/*"))
    _remove_drawings(folder / _FIGURES, but=[path.name for path in drawings])
    for path in [*drawings, *filter(Path.is_file, scratch.iterdir())]:
        target = folder / path.relative_to(scratch)
        target.parent.mkdir(exist_ok=True)
        path.replace(target)
