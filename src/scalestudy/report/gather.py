"""Takes a study's cells through the analysis, to all that its report is made from."""

from collections import defaultdict

import pandas as pd

from scalestudy.analysis.batches import batch_table
from scalestudy.analysis.convergence import convergence_table
from scalestudy.analysis.network import network_table
from scalestudy.analysis.predictions import prediction_table, unmeasured
from scalestudy.analysis.recommendation import recommendation_table
from scalestudy.analysis.scaling import scaling_table
from scalestudy.analysis.scenarios import WhatIf
from scalestudy.analysis.syncs import sync_table
from scalestudy.analysis.workloads import workloads
from scalestudy.config.devices import load_devices
from scalestudy.config.schema import Study
from scalestudy.core.cell import NETWORK
from scalestudy.core.files import read_json
from scalestudy.plan.state import Plan, unstarted_status
from scalestudy.report.findings import Failure, Findings, Repeat
from scalestudy.results.cells import cell_tables
from scalestudy.results.trials import tuning_table
from scalestudy.store.attempts import StoredCell
from scalestudy.store.curves import learning_curve
from scalestudy.study.matrix import table_axes
from scalestudy.tasks.images.named_datasets import SOURCES


def gather(plan: Plan, driver_running: bool | None = None) -> Findings:
    axes = [axis.name for axis in table_axes(plan.study)]
    statuses = plan.statuses(driver_running) | {"": unstarted_status(driver_running)}
    curves = {
        name: learning_curve(stored)
        for name, stored in plan.stored.items()
        if plan.cells[name].cell.measure == "convergence"
    }
    cells, runs = cell_tables(plan, axes, statuses, curves)
    scaling, convergence = scaling_table(runs, axes), convergence_table(runs[runs["measure"] == "convergence"], axes)
    network, tuning = network_table(cells[cells["measure"] == NETWORK]), tuning_table(plan.tuning, axes, statuses)
    what_if, timed = _what_if(plan.study), workloads(scaling, network)
    predictions = prediction_table(timed, axes, what_if or WhatIf(), what_if.scenarios() if what_if else [])
    on_slurm = plan.store.slurm_marker.exists()
    return Findings(
        name=plan.study.name,
        runs=runs,
        cells=cells,
        scaling=scaling,
        convergence=convergence,
        syncs=sync_table(scaling, convergence, axes),
        tuning=tuning,
        batch=batch_table(convergence, tuning, axes),
        network=network,
        predictions=unmeasured(predictions),
        recommendation=recommendation_table(convergence, timed, what_if),
        least_efficiency=(what_if or WhatIf()).least_efficiency,
        repeats={name: _repeat(stored, on_slurm) for name, stored in plan.stored.items()},
        curves={name: pd.DataFrame(curve) for name, curve in curves.items() if curve},
        failures=[
            Failure(name, reason, last.outcome.get("output", ""))
            for name, stored in plan.stored.items()
            if (reason := plan.failure(name))
            for last in stored.attempts[-1:]
        ],
        versions=_versions(plan),
        datasets={
            name: read_json(path) if (path := plan.store.dataset_summary(dataset.name)).exists() else None
            for name, dataset in plan.sources.items()
        },
        credits=sorted({SOURCES[one.source].credit for one in plan.sources.values() if one.source in SOURCES}),
    )


def _what_if(study: Study) -> WhatIf | None:
    if study.what_if is None:
        return None
    node_size = study.what_if.devices_per_node or study.hardware.devices_per_node
    return WhatIf(
        **study.what_if.model_copy(update={"devices_per_node": node_size}).model_dump(), known_devices=load_devices()
    )


def _repeat(stored: StoredCell, on_slurm: bool) -> Repeat:
    folder = stored.attempts[-1].folder if stored.attempts else ""
    return Repeat(
        str(folder), stored.attempts[-1].log("rank-0").name if folder else "", stored.repeat_command(on_slurm)
    )


def _versions(plan: Plan) -> dict[str, list[str]]:
    found = defaultdict(set)
    for stored in plan.stored.values():
        if stored.result:
            recorded = {key: stored.result.provenance.get(key) for key in ("scalestudy", "commit")}
            for worker in stored.result.outcome.get("workers", []):
                recorded |= worker["versions"]
            for key, version in recorded.items():
                if version:
                    found[key].add(version)
    return {key: sorted(versions) for key, versions in found.items()}
