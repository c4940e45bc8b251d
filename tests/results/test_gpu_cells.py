"""Cells that ran on GPUs before their steps were made faster, and their figures better."""

import math

import pytest
from pages import Page
from support import SPEED, store_result, study_of

from scalestudy.config.load import load_study
from scalestudy.plan.state import Plan
from scalestudy.report.checklist import Verdict, checks
from scalestudy.report.gather import gather
from scalestudy.results.doubts import DoubtKind

HARDWARE = {"device": "gpu", "label": "a100", "devices_per_node": 4}
EARLIER = {"peak_device_bytes": 1}
TODAY = EARLIER | {"speed_revision": 1, "input_clock": "device"}


def store(cell, description, **figures):
    attempt = store_result(cell, speed=100 * cell.devices + cell.seed, timed_seconds=10, **figures)
    attempt.record("outcome", attempt.outcome | {"workers": [attempt.outcome["workers"][0] | description]})


@pytest.mark.parametrize(
    ("earlier", "doubted"),
    [
        ([], []),
        ([(1, 0), (1, 1), (2, 0), (2, 1), (4, 0), (4, 1)], []),
        ([(1, 0), (1, 1), (2, 0), (2, 1)], [4]),
        ([(2, 0), (2, 1)], [2]),
        ([(1, 0)], [1, 2, 4]),
    ],
)
def test_only_a_figure_across_the_change_is_doubted_and_the_earlier_cells_are_named(here, earlier, doubted):
    folder = here(study_of(SPEED | {"engine": "torch", "devices": [2, 4], "repeats": 2}, hardware=HARDWARE))
    cells = {(cell.devices, cell.seed): cell for cell in folder.cells().values()}
    for place, cell in cells.items():
        store(cell, EARLIER if place in earlier else TODAY)
    findings = gather(Plan(load_study()))
    doubts = {
        point.setup.devices: doubt
        for point in findings.scaling
        for doubt in point.doubts
        if doubt.kind is DoubtKind.MIXED_REVISIONS
    }
    assert sorted(doubts) == doubted
    earlier_names = {cells[place].name for place in earlier}
    assert all(doubt.cells and set(doubt.cells) <= earlier_names for doubt in doubts.values())
    assert {run.cell for run in findings.cells if "may read too high" in run.note} == earlier_names
    (timings,) = (check for check in checks(findings) if check.name == "Reliable timings")
    assert (timings.verdict is Verdict.PASSED) == (not doubted)


@pytest.mark.parametrize(("ring", "link_gbits"), [({}, math.nan), ({"ring_bytes_per_second": 1e9}, 14)])
def test_a_link_s_rate_that_took_nccl_for_a_ring_is_left_out(here, ring, link_gbits):
    experiments = {"speed": SPEED | {"engine": "torch", "devices": 8}}
    experiments["links"] = {"measure": "network", "engine": "torch", "devices": 8, "repeats": 1}
    what_if = {"devices": 8, "network_gbits": 100}
    folder = here({"name": "trial", "hardware": HARDWARE, "experiments": experiments, "what_if": what_if})
    for cell in folder.cells().values():
        link = {"latency_seconds": 0.001, "bytes_per_second": 1e9, "link_gbits": 14, "transport": "rdma", **ring}
        store(cell, TODAY, **(link if cell.measures_network else {}))
    findings = gather(Plan(load_study()))
    (path,) = findings.network
    assert path.bytes_per_second.value == pytest.approx(1e9)
    assert path.link_gbits.value == pytest.approx(link_gbits, nan_ok=True)
    assert ("A node's link (Gbit/s)" in Page.of(findings).rows("network")[0]) == bool(ring)
    assert findings.table("predictions")["note"].str.contains("timed no ring").any() == (not ring)
