"""N workers must compute what one device does, or their speedup is that of another job."""

import json

import h5py
import pytest
from support import (
    EQUIVALENCE,
    EQUIVALENCE_DATA,
    SPEED,
    StudyFolder,
    cells_of,
    in_mxnet,
    largest_difference,
    study_of,
    succeeded,
)

from scalestudy.launch.processes import LOOPBACK, ps_variables, reserved_port

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    profiled = EQUIVALENCE | {"profile": True}  # Its extra steps must change no weight that is kept.
    study = study_of(profiled, datasets=EQUIVALENCE_DATA, hardware={"oversubscribe": True, "devices_per_node": 2})
    study["experiments"]["per-node"] = EQUIVALENCE | {"devices": [2, 3], "sync": "ps", "ps_workers": "per_node"}
    return StudyFolder.create(tmp_path_factory.mktemp("syncs"), study)


@pytest.fixture(scope="module")
def trained(folder):
    names = {(cell.devices, cell.sync, cell.worker_per_node): name for name, cell in folder.freeze().items()}

    def train(devices, sync, per_node=False):
        name = names[devices, sync, per_node]
        if name not in folder.attempts():
            succeeded(folder.job("train", name))
        return name

    return train


def test_one_device_follows_a_plain_gluon_script_under_a_changing_rate(folder, trained):
    name = trained(1, "none")
    with h5py.File(folder.attempt(name) / "trace.h5") as trace:
        rates = trace["steps/lr"][()].tolist()
    assert len(rates) == 20
    assert len(set(rates)) > 17
    succeeded(folder.job("evaluate", name))
    (data,) = folder.path.glob("results/data/*")
    found = json.loads(in_mxnet("plain_training.py", folder.attempt(name), data))
    assert found.pop("moved") > 0.01
    assert found.pop("difference") < 1e-5
    evaluation = folder.record(name, "evaluation")
    assert found["test_images"] == 1000
    assert {key: evaluation[key] for key in found} == pytest.approx(found, abs=1e-5)


@pytest.mark.parametrize(
    ("devices", "sync", "per_node"),
    [
        (2, "allreduce", False),  # The SLURM tests have every count up to four, under both syncs.
        (3, "allreduce", False),
        (2, "ps", False),
        (3, "ps", True),  # One worker with two devices, and one with one.
    ],
)
def test_n_devices_reach_the_weights_of_one(folder, trained, devices, sync, per_node):
    one, many = trained(1, "none"), trained(devices, sync, per_node)
    assert largest_difference(folder.weights(one), folder.weights(many)) < 1e-5
    with h5py.File(folder.attempt(one) / "trace.h5") as first, h5py.File(folder.attempt(many) / "trace.h5") as second:
        assert second["steps/step_seconds"].shape == ((devices + 1) // 2 if per_node else devices, 20)
        for column in ("train_loss", "val_loss"):
            assert second[f"curve/{column}"][()] == pytest.approx(first[f"curve/{column}"][()], abs=1e-4)
    provenance = folder.record(many, "provenance")
    assert bool(provenance["unreliable"]) == (devices > 2)


@pytest.mark.parametrize(("devices", "sync"), [(1, "none"), (2, "allreduce"), (2, "ps")])
def test_a_profile_sees_the_transfers_of_mpi_and_of_the_servers(folder, trained, devices, sync):
    profile = folder.record(trained(devices, sync), "outcome")["profile"]
    assert (len(profile["ranks"]), profile["fault"]) == (devices, "")
    for rank in profile["ranks"]:
        assert (rank["computing_seconds"] > 0, rank["communication_seconds"] > 0) == (True, devices > 1)


def test_an_allreduce_rerun_gives_identical_weights(folder, trained):
    name = trained(3, "allreduce")
    succeeded(folder.job("train", name))
    assert largest_difference(folder.weights(name, 1), folder.weights(name, 2)) == 0


def test_buckets_sum_every_value_in_place_by_way_of_the_host_and_as_halves():
    assert in_mxnet("bucket_sums.py", ranks=2).split() == ["0.0", "0.0", "0.0"]


def test_workers_that_mpi_did_not_join_are_refused(folder, trained):
    name = trained(2, "allreduce")
    command = folder.record(name, "provenance")["worker_command"]
    with folder.background(["sh", "-c", command.replace("attempts/0001", "by-hand")], UCX_TLS="sm,self") as worker:
        assert worker.wait() == 1
    assert "the cell has 2 workers, but MPI joined 1" in folder.output


def test_a_server_whose_optimiser_raises_ends_in_place_of_serving_old_weights(monkeypatch):
    with reserved_port() as port:
        for key, value in ps_variables(*cells_of(SPEED), LOOPBACK, port).items():
            monkeypatch.setenv(key, value)
        assert in_mxnet("broken_server.py").strip() == "1"
