"""The report: one HTML file that opens offline."""

import jinja2
import pandas as pd

from scalestudy.report import figures, numbers, sentences, words
from scalestudy.report.findings import Findings


def render(findings: Findings) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("scalestudy.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["absent"] = pd.isna
    cells = findings.cells
    return templates.get_template("page.html").render(
        findings=findings,
        write=numbers,
        counted=words.counted,
        counts=sentences.cell_counts(findings),
        throughput=sentences.throughput(findings),
        learning=sentences.convergence(findings),
        scaling_plots=list(figures.scaling_plots(findings)),
        learning_plots=list(figures.learning_plots(findings)),
        scaling=findings.scaling.to_dict("records"),
        convergence=findings.convergence.to_dict("records"),
        cells=cells.to_dict("records"),
        unfinished=cells["status"].isin(["missing", "pending", "running"]).any(),
        unreliable=cells["unreliable"].any(),
        fell_to_tcp=cells[
            cells["rdma_available"] & cells["transport"].str.contains("tcp (", regex=False) & (cells["sync"] != "ps")
        ]["cell"].nunique(),
        shared_nodes=cells["exclusive"].eq(False).any(),
        device_models=sorted(set(cells["device_model"]) - {""}),
        hosts=sorted({host for hosts in cells["hosts"] for host in hosts.split()}),
    )
