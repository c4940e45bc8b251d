"""Known figures are stored as attempts; the tables must show what a hand calculation gives."""

import json
import re

import h5py
import pytest
from pages import Page
from support import COMMAND, LEARN, SPEED, store_result, study_of

from scalestudy.cli.main import main


@pytest.fixture
def published(here):
    def publish(experiment, results, **top):
        """`results` has, for each device count, the figures of each repeat."""
        folder = here(study_of(experiment, **top))
        for cell in folder.cells().values():
            if (figures := results[cell.devices][cell.seed]) is not None:
                store_result(cell, **figures)
        assert main(["report"]) == 0
        return folder

    return publish


def each(key, *values):
    return [{key: value} for value in values]


def test_a_point_is_the_harmonic_mean_and_speedups_are_not_averaged(published):
    results = {1: each("speed", 10, 30), 4: each("speed", 40, 60)}
    base, point = published(SPEED | {"devices": 4, "repeats": 2}, results).table("scaling").to_dict("records")
    assert (base["samples_per_second"], base["speedup"], base["efficiency"]) == pytest.approx((15, 1, 1))
    assert (point["samples_per_second"], point["speedup"], point["efficiency"]) == pytest.approx((48, 3.2, 0.8))
    assert point["speedup_low"] < 3.2 < point["speedup_high"]
    assert (point["repeats"], point["basis"], point["baseline"]) == (2, "measured", "1 x 8, untuned")


def test_efficiency_is_counted_from_the_baseline_s_devices(published):
    folder = published(SPEED | {"devices": 8, "baseline_devices": 2}, {2: each("speed", 10), 8: each("speed", 30)})
    assert folder.table("scaling")["efficiency"].tolist() == pytest.approx([1, 0.75])
    assert "one repeat gives no interval" in folder.report.read_text()


def test_the_baseline_is_in_every_series_and_once_among_the_cells(published):
    experiment = SPEED | {"devices": 2, "scaling": ["weak", "strong"], "sync": ["allreduce", "ps"]}
    folder = published(experiment, {1: [{}], 2: [{}]})
    assert folder.table("scaling")["devices"].tolist() == [1, 2] * 4
    assert folder.table("cells")["devices"].tolist() == [1, 2, 2, 2, 2]


def test_cells_on_different_device_models_are_never_merged(published):
    results = {1: [{"speed": 10}] * 2, 2: [{"speed": 18}, {"speed": 90, "device_model": "Y"}]}
    table = published(SPEED | {"devices": 2, "repeats": 2}, results).table("scaling")
    assert table["samples_per_second"].tolist() == pytest.approx([10, 18, 90])
    assert table["speedup"].fillna(0).tolist() == pytest.approx([1, 1.8, 0])


def test_without_a_baseline_there_is_no_speedup(published):
    folder = published(SPEED | {"devices": [2, 4]}, {1: each("status", "failed"), 2: [{}], 4: [None]})
    assert folder.table("scaling")["speedup"].isna().all()
    assert folder.table("cells")["status"].tolist() == ["failed", "done", "missing"]


def test_a_study_with_no_results_still_has_a_report(published):
    folder = published(LEARN | {"devices": 2, "target": {"val_loss": 1}}, {1: [None], 2: [None]})
    page = Page.at(folder.report)
    assert "Nothing can be recommended yet. The study is not finished." in page.text
    assert "A speedup" in page.part("not-measured")


@pytest.mark.parametrize(
    ("point", "verdict"),
    [
        (each("test_accuracy", 0.899, 0.900, 0.901), "holds"),
        (each("test_accuracy", 0.849, 0.850, 0.851), "fails"),
        (each("test_accuracy", 0.880, 0.900, 0.920), "inconclusive"),
        ([*each("test_accuracy", 0.9, 0.9), {"status": "diverged"}], "inconclusive"),
        ([{"test_accuracy": 0.9}, None, None], "inconclusive"),
        ([{"status": "diverged"}] * 3, "fails"),
    ],
)
def test_parity_follows_the_whole_interval(published, point, verdict):
    results = {1: each("test_accuracy", 0.899, 0.900, 0.901), 2: point}
    table = published(LEARN | {"devices": 2, "repeats": 3}, results).table("convergence")
    assert table["parity"].tolist() == ["baseline", verdict]


def test_time_to_target_is_a_geometric_mean_and_needs_every_cell(published):
    early, late, never = (0.9, 0.7, 0.9, 0.9), (0.1, 0.2, 0.3, 0.9), (0.1, 0.2)
    results = {1: each("accuracies", early, late), 2: [{"accuracies": early, "speed": 200}] * 2}
    experiment = LEARN | {"devices": [2, 4], "repeats": 2, "target": {"val_accuracy": 0.9}}
    table = published(experiment, results | {4: each("accuracies", early, never)}).table("convergence")
    assert table["reached"].tolist() == [2, 2, 1]
    assert table["note"].str.contains("upper bound").all()
    assert table["seconds_to_target"].fillna(0).tolist() == pytest.approx([20, 5, 0])
    assert table["speedup_to_target"].fillna(0).tolist() == pytest.approx([1, 4, 0])


def test_study_h5_has_the_tables_and_each_cell_s_curve(published):
    folder = published(LEARN, {1: each("accuracies", (0.25, 0.75))})
    (name,) = folder.cells()
    with h5py.File("results/trial/study.h5") as file:
        assert file.attrs["format_version"] == 1
        assert file["tables/cells/cell"].asstr()[()].tolist() == [name]
        assert file[f"cells/{name}/curve/val_accuracy"][()].tolist() == [0.25, 0.75]
        assert json.loads(file[f"cells/{name}"].attrs["spec"])["model"] == "lenet"


def test_a_name_is_no_formula_in_a_spreadsheet(published):
    folder = published(SPEED, {1: [{}]}, hardware={"label": "=1+1"})
    assert folder.table("cells")["hardware"].tolist() == ["'=1+1"]


@pytest.mark.parametrize(("transport", "warned"), [("rdma", False), ("tcp (ib0)", True)])
def test_a_fall_from_infiniband_to_tcp_shows(published, transport, warned):
    folder = published(SPEED | {"devices": 2}, {1: [{}], 2: [{"transport": transport, "rdma": ["mlx5_0"]}]})
    assert folder.table("scaling")["transport"].tolist() == ["one node", transport]
    assert ("1 cell sent gradients over TCP" in folder.report.read_text()) == warned


@pytest.mark.parametrize(
    ("transport", "sync", "verdict"),
    [("slingshot", "allreduce", "passed"), ("tcp (hsn0)", "allreduce", "failed"), ("tcp (hsn0)", "ps", None)],
)
def test_tcp_on_slingshot_is_a_failed_check_with_its_fix(published, transport, sync, verdict):
    worker = {"host": "a", "devices": [0], "device_model": "X", "versions": {"nccl": "2"}, "rdma_devices": []}
    workers = [worker | {"node": node, "slingshot_devices": ["cxi0"]} for node in "ab"]
    folder = published(
        SPEED | {"devices": 2, "sync": sync}, {1: [{}], 2: [{"transport": transport, "workers": workers}]}
    )
    page = folder.report.read_text()
    verdicts = re.findall(r'<tr class="(\w+)">.*Collectives use the fast network', page)
    assert verdicts == ([verdict] if verdict else [])
    assert ("aws-ofi-nccl" in page) == (verdict == "failed")


def test_a_baseline_from_outside_slurm_is_pointed_out(here):
    folder = here(study_of(SPEED | {"devices": 2}))
    _, on_cluster = (store_result(cell) for cell in folder.cells().values())
    on_cluster.record("provenance", {"slurm": {"job_id": "7"}})
    assert main(["report"]) == 0
    assert folder.table("scaling")["note"].str.contains("mixes cells that ran on SLURM").tolist() == [False, True]


def test_engines_are_set_side_by_side_with_their_speeds_and_parameters(here):
    folder = here(study_of(SPEED | {"engine": ["mxnet", "torch"], "devices": 2}))
    for cell in folder.cells().values():
        attempt = store_result(cell, speed={"mxnet": (100, 150), "torch": (50, 95)}[cell.engine][cell.devices - 1])
        attempt.outcome["workers"][0]["parameters"] = {"mxnet": 1000, "torch": 1200}[cell.engine]
        attempt.record("outcome", attempt.outcome)
    assert main(["report"]) == 0
    page = folder.report.read_text()
    assert "mxnet does 150 (no interval) samples/s at an efficiency of 75%, and torch does 95.0" in page
    assert "parameters are 1,000 on mxnet and 1,200 on torch" in page


def test_a_param_is_an_axis_beside_experiments_that_lack_it(here):
    mine = COMMAND | {"command": "run {width}", "params": {"width": [64, "wide"]}}
    folder = here({"name": "trial", "experiments": {"mine": mine, "ours": SPEED}})
    assert main(["report"]) == 0
    assert folder.table("scaling")[["width", "dataset"]].fillna("").to_numpy().tolist() == [
        ["64", "unknown"],
        ["wide", "unknown"],
        ["", "synthetic"],
    ]
