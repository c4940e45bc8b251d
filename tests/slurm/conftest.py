import pytest
from clusters import Cluster


@pytest.fixture(scope="module")
def running_cluster():
    with Cluster.started() as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    running_cluster.empty()
