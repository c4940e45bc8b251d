"""The report: one HTML file that opens offline."""

import re
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup, escape

from scalestudy.analysis.convergence import FACTORS
from scalestudy.core import words
from scalestudy.core.cell import SERVER_SYNCS, TUNABLE
from scalestudy.report import datasets, numbers, summary
from scalestudy.report.checklist import checks
from scalestudy.report.findings import Findings
from scalestudy.report.plots import Drawing
from scalestudy.report.sections import SECTIONS


def _marked(text: str) -> Markup:
    """Still text, with its speedups in bold, but not the ends of their intervals; and `code` as code."""
    bold = re.sub(r"(?<![^ ])~?[\d,]+\.\d+x(?![])])", r"<b>\g<0></b>", str(escape(text)))
    return Markup(re.sub(r"`([^`<]+)`", r"<code>\1</code>", bold))


def fill(template: str, **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("scalestudy.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["marked"] = _marked
    templates.tests["absent"] = pd.isna
    return templates.get_template(template).render(write=numbers, counted=words.counted, **values)


def render(findings: Findings, drawings: dict[str, list[Drawing]], undrawn: dict[str, int]) -> str:
    """Both by section."""
    cells, points = findings.rows("cells"), findings.rows("scaling")
    over_tcp = (row for row in cells if row["rdma_available"] and "tcp (" in row["transport"])
    return fill(
        "page.html",
        findings=findings,
        rows=findings.rows,
        datasets=datasets,
        contents=summary.contents(findings),
        headlines=summary.headlines(findings),
        pairs=summary.side_by_side(findings),
        checks=checks(findings),
        sections={
            name: {
                "title": one.title,
                "answers": one.answers(findings),
                "plots": drawings[name],
                "undrawn": undrawn[name],
            }
            for name, one in SECTIONS.items()
        },
        factors=FACTORS,
        tunable=TUNABLE,
        fell_to_tcp=len({row["cell"] for row in over_tcp if row["sync"] not in SERVER_SYNCS}),
        shared_nodes=any(row["exclusive"] is False for row in cells),
        device_models=sorted({row["device_model"] for row in cells or points} - {""}),
        hosts=sorted({host for row in cells for host in row["hosts"].split()}),
    )
