"""The parts of the report, in order. Each is a module with a SECTION, and a template of the same name."""

from scalestudy.report.sections import (
    batch,
    beside_published,
    best_layout,
    budget,
    diagnosis,
    heavy,
    max_batch,
    network,
    nodes,
    parity,
    profile,
    recommendation,
    stated_mfu,
    steps,
    syncs,
    target,
    throughput,
    utilisation,
    what_if,
)

SECTIONS = {
    module.__name__.rpartition(".")[2]: module.SECTION
    for module in (
        nodes,
        recommendation,
        budget,
        best_layout,
        max_batch,
        throughput,
        utilisation,
        stated_mfu,
        beside_published,
        diagnosis,
        steps,
        profile,
        network,
        heavy,
        syncs,
        parity,
        target,
        batch,
        what_if,
    )
}
