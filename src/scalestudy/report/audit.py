"""Takes someone else's tables through the analysis, to all that their report is made from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from scalestudy.analysis.batches import batch_limits
from scalestudy.analysis.convergence import convergence_points
from scalestudy.analysis.forecast.predictions import predictions
from scalestudy.analysis.forecast.scenarios import WhatIf
from scalestudy.analysis.forecast.workloads import workloads
from scalestudy.analysis.scaling import ScalingPoint, scaling_points
from scalestudy.analysis.syncs import sync_standings
from scalestudy.core.grouping import grouped
from scalestudy.report.findings import Claim, Findings
from scalestudy.results.published.claim import Published
from scalestudy.results.published.score_runs import accuracy_runs
from scalestudy.results.published.speed_runs import speed_axes, speed_runs

_MOST_ODDITIES = 5


def of_speeds(published: Published, tables: Sequence[Path], baseline_devices: int | None) -> Findings:
    """What the speeds alone show. The claim's remarks say how the tables were read."""
    scaling = scaling_points(speed_runs(published.speeds, baseline_devices))
    return Findings(
        name=", ".join(table.stem for table in tables),
        axes=speed_axes(published.speeds),
        scaling=scaling,
        syncs=sync_standings(scaling, convergence=()),
        claim=Claim([table.name for table in tables], [*published.remarks, *_oddities(scaling)]),
    )


def completed(
    findings: Findings, published: Published, what_if: WhatIf, baseline_batch: int | None, parity_margin: float
) -> Findings:
    """The findings of the speeds, with the accuracies and the predictions."""
    convergence = convergence_points(accuracy_runs(published.scores, baseline_batch, parity_margin))
    predicted = predictions(workloads(findings.scaling), what_if, what_if.scenarios())
    measured_counts = {point.setup.devices for point in findings.scaling}
    return replace(
        findings,
        convergence=convergence,
        batch=batch_limits(convergence, trials=()),
        predictions=[prediction for prediction in predicted if not prediction.is_measured],
        focus_devices=max(measured_counts.intersection(what_if.devices), default=None),
    )


def _oddities(scaling: Sequence[ScalingPoint]) -> Iterator[str]:
    """What is more often a misread table than a result."""

    def is_odd(point: ScalingPoint) -> bool:
        has_collapsed = point.setup.devices > point.baseline_devices and point.speedup.value < 0.5
        return has_collapsed or point.efficiency.value > 1.5

    for point, *_ in grouped(filter(is_odd, scaling), lambda point: point.setup.series)[:_MOST_ODDITIES]:
        yield (
            f"{point.setup.series} has a speedup of {point.speedup.value:.3g} on {point.setup.devices} devices; check "
            "that its figures are total samples a second."
        )
