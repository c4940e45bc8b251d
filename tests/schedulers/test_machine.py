import pytest
from support import SPEED, cells_of

from scalestudy.schedulers.machine import Machine, usable_cores


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_second_threads_of_a_core_are_handed_out_last(tmp_path):
    for core, siblings in enumerate(["0-1", "0-1", "2-3", "2-3"]):
        write(tmp_path / f"devices/system/cpu/cpu{core}/topology/thread_siblings_list", siblings)
    assert usable_cores({0, 1, 2, 3}, tmp_path) == (0, 2, 1, 3)


@pytest.mark.parametrize(("limit", "count"), [("250000 100000", 2), ("max 100000", 8)])
def test_a_container_s_quota_limits_the_cores(tmp_path, limit, count):
    write(tmp_path / "fs/cgroup/cpu.max", limit)
    assert len(usable_cores(set(range(8)), tmp_path)) == count


def test_devices_get_cores_of_their_own():
    machine = Machine(cores=(4, 5, 8, 9))
    assert [machine.cores_for(range(device, device + 1), 2) for device in (0, 1)] == [[4, 5], [8, 9]]


@pytest.mark.parametrize(
    ("hardware", "lack"),
    [
        ({"cpus_per_device": 5}, "need 10 cores"),
        ({"devices_per_node": 1}, "need 2 nodes"),
        ({"device": "gpu", "label": "a"}, "need 2 GPUs"),
    ],
)
def test_a_cell_that_does_not_fit_is_told_what_is_lacking(hardware, lack):
    baseline, cell = cells_of(SPEED | {"devices": 2}, hardware=hardware)
    machine = Machine(cores=tuple(range(8)), gpus=1)
    assert machine.shortfall(baseline) == ""
    assert lack in machine.shortfall(cell)
