import json
from datetime import datetime

import h5py
import numpy as np
import pytest
from support import ROOT, SMALL_STUDY, succeeded

from scalestudy.config.load import load_study

pytestmark = pytest.mark.slow

AXES = {"experiment", "hardware", "engine", "model", "dataset", "sync", "scaling", "devices", "global_batch"}
POINT = AXES | {"repeats", "baseline", "basis"}
COLUMNS = {
    "cells": AXES | {"cell", "status", "nodes", "lr", "seed", "samples_per_second", "test_accuracy", "test_loss"},
    "scaling": POINT | {"samples_per_second", "speedup", "speedup_low", "speedup_high", "efficiency"},
    "convergence": POINT
    | {"lr", "test_accuracy", "parity", "reached", "seconds_to_target"}
    | {"speedup_to_target", "speedup_to_target_low", "speedup_to_target_high"},
}


@pytest.mark.parametrize("table", COLUMNS)
def test_tables_have_the_public_columns(finished, table):
    assert COLUMNS[table] <= set(finished.table(table))


def test_each_throughput_follows_from_the_stored_steps(finished):
    with h5py.File(finished.path / "results/trial/study.h5") as file:
        for row in finished.table("cells").itertuples():
            steps = file[f"cells/{row.cell}/steps"]
            timed = steps["step_seconds"][()][:, steps["timed"][()]]
            assert timed.shape[0] == row.devices
            if row.measure == "throughput":
                seconds = timed.sum(axis=1).max()
                assert row.samples_per_second == pytest.approx(3 * row.global_batch / seconds)
            assert np.all(steps["input_seconds"][()] > 0) == (row.dataset != "synthetic")
            assert np.all(steps["sync_seconds"][()] > 0) == (row.devices > 1)


def test_each_cell_says_where_and_how_it_ran(finished):
    with h5py.File(finished.path / "results/trial/study.h5") as file:
        for name, group in file["cells"].items():
            provenance, outcome = (json.loads(group.attrs[part]) for part in ("provenance", "outcome"))
            assert provenance["command"].endswith(f"--force results/cells/{name}/done")
            assert len(provenance["commit"]) >= 40 or not (ROOT / ".git").exists()
            for worker in outcome["workers"]:
                assert worker["versions"]["mxnet"] == "1.9.1"
                assert worker["host"]
                assert worker["device_model"]
                assert worker["peak_host_bytes"] > 10**8


def test_no_two_cells_ran_at_once(finished):
    spans = []
    for name in finished.cells():
        start = finished.record(name, "provenance")["started"]
        end = (finished.attempt(name) / "trace.h5").stat().st_mtime
        spans += [datetime.fromisoformat(start).timestamp() + 1, end]
    assert sorted(spans) == [time for span in sorted(zip(spans[::2], spans[1::2], strict=True)) for time in span]


def test_the_default_recipe_learns_the_digits(folder):
    default = load_study([ROOT / "config/config.yaml"]).model_dump(mode="json", exclude_unset=True)
    accuracy = default["experiments"]["accuracy"] | {"repeats": 1, "lr": 0.06}
    assert 0.06 in accuracy.pop("tune")["lr"]
    folder.configure(SMALL_STUDY | {"datasets": default["datasets"], "experiments": {"accuracy": accuracy}})
    succeeded(folder.snakemake())
    table = folder.table("convergence")
    assert table["lr"].tolist() == [0.06, 0.06]
    assert table["test_accuracy"].min() >= 0.95
    assert table["reached"].tolist() == [1, 1]
