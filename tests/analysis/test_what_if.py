"""Studies with known figures, from their cells to predictions and a recommendation."""

import pytest
from support import LEARN, SPEED, store_result

from scalestudy.config.load import load_study
from scalestudy.plan.state import Plan
from scalestudy.report.gather import gather
from scalestudy.report.headlines import headlines


def test_a_network_cell_supplies_what_a_slow_device_hides(here):
    def on_faster_devices(**experiments):
        study = {
            "name": "trial",
            "hardware": {"devices_per_node": 1},
            "what_if": {"devices": 2, "compute_speedup": 100},
        }
        for cell in here_with(study | {"experiments": {"speed": SPEED | {"devices": 2}, **experiments}}):
            link = {"latency_seconds": 0.001, "bytes_per_second": 1e9, "link_gbits": 8}  # 100 MB take 0.1 s.
            store_result(cell, speed=cell.devices * 8, **(link if cell.measure == "network" else {}))
        return gather(Plan(load_study())).table("predictions").iloc[0]

    folder = here({})

    def here_with(study):
        return folder.configure(study).cells().values()

    blind, told = on_faster_devices(), on_faster_devices(links={"measure": "network", "repeats": 1})
    assert blind["high"] > 5 * blind["low"]
    assert "hidden" in blind["note"]
    assert 16 / 0.16 < told["low"] < 16 / 0.107 < told["high"] < 16 / 0.06
    assert set(blind["doubts"].split()) - set(told["doubts"].split()) == {"unknown_communication"}


def test_the_recommendation_joins_step_times_with_simulated_samples_to_target(here):
    speed = SPEED | {"devices": [2, 4, 8], "batch": 32, "repeats": 2}
    learn = LEARN | {"simulate": True, "batch": 32, "global_batch": [32, 64, 128, 256, 512], "repeats": 2}
    experiments = {"speed": speed, "learn": learn | {"target": {"val_accuracy": 0.9}}}
    what_if = {"devices": 16, "price_per_device_hour": 3600, "least_efficiency": 0.6}
    epochs = {32: 4, 64: 4, 128: 6, 256: 11, 512: 99}  # Of 1,000 samples.
    for cell in here({"name": "trial", "experiments": experiments, "what_if": what_if}).cells().values():
        store_result(
            cell, 100 * cell.devices**0.95, [0.95 * (one >= epochs[cell.global_batch]) for one in range(1, 20)]
        )
    findings = gather(Plan(load_study()))
    table = findings.table("recommendation").set_index("devices")
    assert table["seconds_to_target"][[1, 2]].tolist() == pytest.approx([40, 40 / 2**0.95], rel=0.02)
    assert table["cost"][1] == pytest.approx(40, rel=0.02)
    assert table["global_batch"].max() <= 256, "512 never reached the target"
    assert set(table["basis"]) == {"predicted"}
    assert table["is_cheapest"].idxmax() == 1
    tied = table[table["ties_for_fastest"]]
    assert table["seconds_to_target"].idxmin() in tied.index
    assert table["is_fastest"].idxmax() == tied["cost"].idxmin() > 2
    assert table["is_largest_efficient"].idxmax() == max(table.index[40 / table["cost_high"] >= 0.6])
    assert (
        "The cheapest is 1 device at a global batch of 32 (predicted), at a cost of ~40"
        in headlines(findings)["recommendation"].text
    )


def test_a_point_that_waits_for_its_input_gains_nothing_from_faster_devices(here):
    study = {"name": "trial", "experiments": {"one": SPEED | {"dataset": "mnist-5k"}}}
    (cell,) = here(study | {"what_if": {"devices": 1, "compute_speedup": 10}}).cells().values()
    store_result(cell, speed=80, step_seconds=0.1, input_seconds=0.05)
    assert gather(Plan(load_study())).table("predictions")["samples_per_second"].item() == pytest.approx(80, rel=0.02)


def test_a_set_up_that_ran_and_missed_the_target_is_never_recommended(here):
    learn = LEARN | {"devices": [2, 8], "scaling": "strong", "batch": 64, "target": {"val_accuracy": 0.9}}
    for cell in here({"name": "trial", "experiments": {"one": learn}, "what_if": {"devices": 8}}).cells().values():
        store_result(cell, 100 * cell.devices, [0.5, 0.6 if cell.devices == 8 else 0.9])
    assert gather(Plan(load_study())).table("recommendation")["devices"].tolist() == [1, 2]
