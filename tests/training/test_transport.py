import pytest

from scalestudy.training.transport import transport


def workers(tcp_bytes, rdma_open=False, nodes="ab"):
    return [{"node": node, "tcp_bytes": tcp_bytes, "rdma_open": rdma_open} for node in nodes]


@pytest.mark.parametrize(
    ("found", "verdict"),
    [
        (workers({}, nodes="aa"), "one node"),
        (workers({"eth0": 10}, rdma_open=True), "rdma"),
        (workers({"eth0": 10, "ib0": 1000}, rdma_open=True), "tcp (ib0)"),
        (workers({"eth0": 10}), "neither tcp nor rdma"),
    ],
)
def test_the_transport_is_what_carried_the_gradients(found, verdict):
    assert transport(found, sent_bytes=1000) == verdict
