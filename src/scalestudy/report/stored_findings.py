"""As much of a report's findings as its tables give back."""

from collections.abc import Mapping
from typing import Any

from scalestudy.analysis.batches import batch_limits
from scalestudy.analysis.from_tables import convergence_from, network_from, scaling_from
from scalestudy.core.errors import StudyError
from scalestudy.report.findings import Findings
from scalestudy.results.columns import SCALING, axis_columns
from scalestudy.results.stored import StoredReport


def findings_of(report: StoredReport, experiments: Mapping[str, Any] | None = None) -> Findings:
    """A prediction needs the config's `experiments` too. A comparison needs only the tables."""
    tables = report.tables
    try:
        scaling = scaling_from(tables["scaling"], experiments or {})
        convergence = convergence_from(tables["convergence"])
        network = network_from(tables["network"])
    except ValueError as error:
        raise StudyError(
            f"{report.path} has tables that scalestudy did not write so ({error}); write its report again"
        ) from None
    return Findings(
        name=report.path.name,
        axes=axis_columns((name, False) for name in SCALING.axes_in(tables["scaling"].columns)),
        scaling=scaling,
        convergence=convergence,
        batch=batch_limits(convergence, trials=()),
        network=network,
    )
