"""Every recipe against itself on another set-up."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
from support import (
    EQUIVALENCE,
    LEARN,
    cells_of,
    in_mxnet,
    largest_difference,
)

pytestmark = pytest.mark.slow


def test_mixed_precision_computes_in_half_and_keeps_weights_loss_and_scores_in_single():
    cell = replace(cells_of(LEARN)[0], precision="fp16")
    found = json.loads(in_mxnet("precisions.py", json.dumps(cell.to_json())))
    assert found == {"layers": ["float16"], "weights": ["float32"], "loss": ["float32"], "scoring": ["float32"]}


@pytest.mark.parametrize(("optimizer", "lr"), [("lars", 0.5), ("adamw", 0.001)])
def test_two_servers_reach_the_weights_of_one_device_with_a_whole_recipe(trained, monkeypatch, optimizer, lr):
    monkeypatch.setenv("MXNET_KVSTORE_BIGARRAY_BOUND", "1000")  # It would split the arrays that LARS needs whole.
    recipe = {"optimizer": optimizer, "lr": lr, "augmentation": "heavy", "label_smoothing": 0.1, "schedule": "step"}
    folder, names = trained(EQUIVALENCE | recipe | {"devices": 3, "sync": "ps", "weight_decay_on": "weights"})
    assert largest_difference(*map(folder.weights, names)) < 1e-4


def test_simulated_devices_reach_the_weights_and_statistics_of_real_ones(trained):
    real = EQUIVALENCE | {"model": "lenet_smooth_bn", "sync": "allreduce", "devices": 4, "augmentation": "light"}
    simulated = real | {"simulate": True, "baseline_devices": 4, "batch": 12}
    folder, (one, four, *simulations) = trained(real, simulated, simulated | {"real_devices": 3})
    assert any("running_var" in name for name in folder.weights(four))
    assert largest_difference(folder.weights(four), folder.weights(one)) > 1e-3  # Batch-norm sees each device alone.
    for name, workers in zip(simulations, (1, 2), strict=True):
        assert largest_difference(folder.weights(four), folder.weights(name)) < 1e-5
        assert "samples_per_second" not in folder.record(name, "outcome")
        with h5py.File(folder.attempt(name) / "trace.h5") as trace:
            assert trace["steps/loss"].shape == (workers, 20)
            assert np.isnan(trace["steps/step_seconds"]).all()
            assert np.isnan(trace["curve/train_seconds"]).all()


def test_measuring_the_noise_leaves_the_weights_and_statistics_alone(trained):
    recipe = EQUIVALENCE | {"model": "lenet_smooth_bn", "devices": 1, "sync": "allreduce", "epochs": 0.9}
    folder, names = trained(recipe, recipe | {"validations_per_epoch": 3})
    assert largest_difference(*map(folder.weights, names)) == 0
    with h5py.File(folder.attempt(names[1]) / "trace.h5") as trace:
        assert (trace["curve/gradient_variance"][()] > 0).tolist() == [False, True, False]
