"""Each optimiser against its paper's formula, and every recipe against itself on another set-up."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
from support import (
    EQUIVALENCE,
    EQUIVALENCE_DATA,
    LEARN,
    cells_of,
    in_mxnet,
    largest_difference,
    study_of,
    succeeded,
)

pytestmark = pytest.mark.slow


def by_hand(cell, weight, rates, gradients):
    decay = 0 if cell.weight_decay_on == "weights" and weight.ndim == 1 else cell.weight_decay
    velocity = mean = square = 0
    for count, (lr, summed) in enumerate(zip(rates, gradients, strict=True), start=1):
        gradient = summed / cell.global_batch
        if cell.optimizer == "adamw":
            mean, square = cell.momentum * mean + (1 - cell.momentum) * gradient, 0.999 * square + 0.001 * gradient**2
            step = mean / (1 - cell.momentum**count) / (np.sqrt(square / (1 - 0.999**count)) + 1e-8)
            weight = weight - lr * (step + decay * weight)
            continue
        step = lr * (gradient + decay * weight)
        if cell.optimizer == "lars" and weight.ndim > 1:
            step *= 0.001 * np.linalg.norm(weight) / (np.linalg.norm(gradient) + decay * np.linalg.norm(weight))
        velocity = cell.momentum * velocity + step
        weight = weight - (cell.momentum * velocity + step if cell.optimizer == "nesterov" else velocity)
    return weight


def test_each_optimiser_follows_its_formula_across_resumes():
    draw, rates = np.random.RandomState(0), [0.5, 1.0, 0.25]
    weights = {"matrix": draw.randn(2, 3), "vector": draw.randn(2)}
    gradients = {name: 32 * draw.randn(len(rates), *values.shape) for name, values in weights.items()}
    axes = {"optimizer": ["sgd", "nesterov", "lars", "adamw"], "momentum": [0, 0.8], "weight_decay": 0.1}
    cells = [cell for on in ("all", "weights") for cell in cells_of(LEARN | axes | {"weight_decay_on": on})]
    steps = [(lr, {name: values[step] for name, values in gradients.items()}) for step, lr in enumerate(rates)]
    given = json.dumps([(cell.to_json(), weights, steps) for cell in cells], default=np.ndarray.tolist)
    for cell, found in zip(cells, json.loads(in_mxnet("updates.py", given)), strict=True):
        for name, start in weights.items():
            assert found[name] - start == pytest.approx(
                by_hand(cell, start, rates, gradients[name]) - start, rel=2e-3
            ), f"{name} under {cell.optimizer}, {cell.momentum}, {cell.weight_decay_on}"


def test_mixed_precision_computes_in_half_and_keeps_weights_loss_and_scores_in_single():
    cell = replace(cells_of(LEARN)[0], precision="fp16")
    found = json.loads(in_mxnet("precisions.py", json.dumps(cell.to_json())))
    assert found == {"layers": ["float16"], "weights": ["float32"], "loss": ["float32"], "scoring": ["float32"]}


@pytest.fixture
def trained(here):
    def train(*experiments):
        top = {"datasets": EQUIVALENCE_DATA, "hardware": {"oversubscribe": True, "devices_per_node": 2}}
        folder = here(study_of({}, **top) | {"experiments": dict(zip("abcd", experiments, strict=False))})
        names = [name for name, cell in folder.freeze().items() if cell.global_batch == 48]
        for name in names:
            succeeded(folder.job("train", name))
        return folder, names

    return train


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
