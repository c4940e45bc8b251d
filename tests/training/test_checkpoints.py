"""A cell that is stopped and resumed must end where one that never stopped does."""

import h5py
import numpy as np
import pytest
from support import LEARN, largest_difference, run, study_of, succeeded, wait_for

from scalestudy.store.checkpoint import Checkpoint

pytestmark = pytest.mark.slow

# 200 training images, so that many validations fall between the steps.
SMALL = {"small": {"source": "mnist-5k", "val_fraction": 0.02, "test_fraction": 0.94}}
ADAMW = {"optimizer": "adamw", "lr": 0.001, "augmentation": "heavy"}  # Two arrays of state, and a count of steps.
MOBILENET = {"model": "mobilenetv3_small", "image_size": 32}  # It has batch-norm and dropout.
RECIPE = LEARN | {"dataset": "small", "batch": 8, "devices": 2, "baseline_devices": 2, "checkpoint_seconds": 0.01}


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        (MOBILENET | {"epochs": 1.2, "validations_per_epoch": 3}, 0),
        ({"model": "lenet_smooth", "sync": "ps", "epochs": 5, "warmup_epochs": 2} | ADAMW, 1e-5),
    ],
)
def test_a_killed_cell_goes_on_to_the_same_weights_and_curve(here, monkeypatch, settings, tolerance):
    monkeypatch.setenv("MXNET_KVSTORE_BIGARRAY_BOUND", "1000")  # Large arrays are then split over the two servers.
    folder = here(study_of(RECIPE | settings, datasets=SMALL, hardware={"devices_per_node": 1, "oversubscribe": True}))
    (name,) = folder.freeze()
    path = folder.attempt(name).parents[1] / "checkpoint.h5"
    with folder.background(folder.job_command("train", name)) as job:
        wait_for(lambda: path.exists() and Checkpoint.read(path).progress.curve)
        job.kill()
    wait_for(lambda: not folder.processes())
    saved = Checkpoint.read(path).progress

    succeeded(folder.job("train", name))
    assert not path.exists()
    succeeded(folder.job("train", name))

    resumed, whole = (folder.record(name, "outcome", number) for number in (2, 3))
    assert (resumed["first_step"], whole["first_step"]) == (saved.steps, 0)
    assert largest_difference(folder.weights(name, 2), folder.weights(name, 3)) <= tolerance
    with (
        h5py.File(folder.attempt(name, 2) / "trace.h5") as ours,
        h5py.File(folder.attempt(name, 3) / "trace.h5") as plain,
    ):
        assert np.allclose(ours["curve/val_loss"], plain["curve/val_loss"], atol=1e-4)
        assert np.allclose(ours["steps/loss"], plain["steps/loss"], atol=1e-4)
        assert ours["curve/train_seconds"][0] == saved.curve[0].train_seconds
        assert resumed["train_seconds"] >= ours["steps/step_seconds"][0].sum() - 1e-6
        assert not ours["steps/timed"][saved.steps]
        assert (np.diff(ours["steps/end_time"]) > 0).all()


def test_a_worker_run_by_hand_keeps_its_own_checkpoint_and_refuses_another_cell_s(here):
    folder = here(study_of(LEARN | {"epochs": 0.1, "repeats": 2}))
    first, second = folder.freeze()
    succeeded(folder.job("train", first))
    command = folder.record(first, "provenance")["worker_command"].replace(
        f"results/cells/{first}/attempts/0001", "out"
    )
    assert "samples/s" in succeeded(run(["sh", "-c", f"{command} --checkpoint-seconds 0.001"]))
    assert (folder.path / "out/trace.h5").exists()
    assert f"out/checkpoint.h5 belongs to {first}" in run(["sh", "-c", command.replace(first, second)]).stdout
