import json

import h5py
import numpy as np
import psutil
import pytest
from support import EQUIVALENCE, LEARN, SPEED, cells_of, in_engine, largest_difference, study_of, wait_for

from scalestudy.tasks.images.model_names import MODELS

pytestmark = pytest.mark.slow

TORCH = EQUIVALENCE | {"engine": "torch", "sync": "allreduce"}


def test_the_catalogue_is_torchvision_s_and_the_common_models_have_their_known_sizes():
    # From the papers and torchvision's table. Inception v3 is without its auxiliary head.
    sizes = {
        "lenet": 80_202,
        "resnet20": 272_474,
        "alexnet": 61_100_840,
        "inceptionv3": 23_834_568,
        "resnet50": 25_557_032,
    }
    cells = cells_of(SPEED | {"engine": "torch", "model": list(sizes)})
    names, counts = json.loads(in_engine("torch", "zoo.py", json.dumps([cell.to_json() for cell in cells])))
    assert set(MODELS["torch"]) - set(names) == {"lenet", "lenet_smooth", "lenet_smooth_bn", "resnet20", "inceptionv3"}
    assert set(names) <= set(MODELS["torch"])
    assert counts == sizes


def test_n_ranks_reach_the_weights_of_one_device(trained):
    folder, (one, two) = trained(TORCH | {"devices": 2, "augmentation": "heavy", "optimizer": "nesterov"})
    assert largest_difference(folder.weights(one), folder.weights(two)) < 1e-5


def test_simulated_devices_reach_the_weights_and_statistics_of_real_ones(trained):
    real = TORCH | {"model": "lenet_smooth_bn", "devices": 4, "baseline_devices": 4, "batch": 12, "channels_last": True}
    folder, names = trained(real, real | {"simulate": True, "real_devices": 2})
    assert any("running_var" in name for name in folder.weights(names[0]))
    assert largest_difference(*map(folder.weights, names)) < 1e-5


NET = """
import numpy as np

def build(engine):
    draw = np.random.RandomState(0)
    start = [draw.normal(0, 0.1, shape).astype("float32") for shape in [(4, 1, 5, 5), (4,), (10, 576), (10,)]]
    if engine == "torch":
        import torch
        from torch import nn
        net = nn.Sequential(nn.Conv2d(1, 4, 5), nn.Tanh(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(576, 10))
        for one, values in zip(net.parameters(), start):
            one.data = torch.from_numpy(values)
        return net
    import mxnet as mx
    from mxnet.gluon import nn
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 5, in_channels=1), nn.Activation("tanh"), nn.AvgPool2D(2), nn.Flatten())
    net.add(nn.Dense(10, in_units=576))
    net.initialize()
    for one, values in zip(net.collect_params().values(), start):
        one.set_data(mx.nd.array(values))
    return net
"""


def test_from_the_same_weights_and_batches_the_engines_agree_over_ten_steps(trained, tmp_path):
    (tmp_path / "net.py").write_text(NET)
    both = TORCH | {"engine": ["mxnet", "torch"], "model": "net.py:build", "devices": 1, "epochs": 0.15}
    folder, names = trained(both | {"label_smoothing": 0.1})
    with (
        h5py.File(folder.attempt(names[0]) / "trace.h5") as mxnet,
        h5py.File(folder.attempt(names[1]) / "trace.h5") as torch,
    ):
        losses = mxnet["steps/loss"][0]
        assert (len(losses), losses[-1] < losses[0] - 0.5) == (10, True)
        assert torch["steps/loss"][0] == pytest.approx(losses, abs=1e-4)
        assert torch["curve/val_loss"][()] == pytest.approx(mxnet["curve/val_loss"][()], abs=1e-4)
    assert largest_difference(*map(folder.weights, names)) < 1e-5


@pytest.mark.needs("a C++ compiler", programs=["g++"])
def test_half_precision_and_compiling_change_the_weights_only_by_rounding(trained):
    one = TORCH | {"devices": 1, "epochs": 0.15}
    folder, (plain, *halves, compiled) = trained(one | {"precision": ["fp32", "bf16", "fp16"]}, one | {"compile": True})
    for name in halves:
        assert 1e-6 < largest_difference(folder.weights(plain), folder.weights(name)) < 5e-3
    assert largest_difference(folder.weights(plain), folder.weights(compiled)) < 1e-5


def test_a_killed_cell_listened_on_loopback_alone_and_goes_on_to_the_same_weights(here):
    small = {"small": {"source": "mnist-5k", "val_fraction": 0.02, "test_fraction": 0.94}}
    recipe = {"engine": "torch", "model": "mobilenet_v3_small", "image_size": 32, "dataset": "small", "batch": 10}
    recipe |= {"devices": 2, "baseline_devices": 2, "epochs": 1.2, "checkpoint_seconds": 0.01}
    folder = here(study_of(LEARN | recipe, datasets=small))
    (name,) = folder.freeze()
    with folder.background(folder.job_command("train", name)):
        wait_for((folder.attempt(name).parents[1] / "checkpoint.h5").exists)
        sockets = [one for process in folder.processes() for one in process.net_connections()]
    assert {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    wait_for(lambda: not folder.processes())
    for _ in range(2):
        assert folder.job("train", name).returncode == 0
    assert folder.record(name, "outcome", 2)["first_step"] > 0
    assert largest_difference(folder.weights(name, 2), folder.weights(name, 3)) == 0
    assert folder.job("evaluate", name).returncode == 0
    assert np.isfinite(folder.record(name, "evaluation", 3)["test_loss"])
