"""How much of the devices is used: their arithmetic, their memory and their power."""

from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.report.findings import Findings
from scalestudy.report.section import Section


def _rows(findings: Findings) -> list[ScalingPoint]:
    return [point for point in findings.timed if point.usage.has_figures]


SECTION = Section("How much of the devices is used?", rows=_rows)
