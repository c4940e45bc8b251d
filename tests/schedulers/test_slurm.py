import math
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scalestudy.launch.addresses import ucx_devices
from scalestudy.launch.processes import reserved_port
from scalestudy.schedulers.slurm.client import parse_duration


@given(st.integers(0, 10**7))
def test_squeue_s_durations_are_read(total):
    days, hours, minutes, seconds = total // 86400, total // 3600 % 24, total // 60 % 60, total % 60
    text = f"{days}-{hours:02}:{minutes:02}" if days else f"{hours}:{minutes:02}" if hours else f"{minutes}"
    assert parse_duration(f"{text}:{seconds:02}") == total


def test_no_limit_is_not_mistaken_for_a_limit_that_has_passed():
    assert [parse_duration(word) for word in ("UNLIMITED", "INVALID")] == [math.inf, 0]


def test_an_infiniband_interface_is_given_to_ucx_with_its_adapter(tmp_path):
    (tmp_path / "class/net/ib1/device/infiniband/mlx4_0").mkdir(parents=True)
    (tmp_path / "class/net/ib1/dev_port").write_text("1\n")
    assert [ucx_devices(name, tmp_path) for name in ("ib1", "eth0")] == ["mlx4_0:2,ib1", "eth0"]


def test_a_reserved_port_is_taken_before_its_scheduler_listens():
    with reserved_port() as port, socket.socket() as other, pytest.raises(OSError, match="in use"):
        other.bind(("127.0.0.1", port))
