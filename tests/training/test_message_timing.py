import pytest
from support import cells_of, study_of, succeeded

from scalestudy.core.errors import StudyError

NETWORK = {"measure": "network", "repeats": 1, "message_bytes": [1000, 4_000_000]}


def test_by_default_it_times_a_node_and_two_nodes():
    assert [cell.layout for cell in cells_of(NETWORK, hardware={"devices_per_node": 4})] == [(4,), (4, 4)]


@pytest.mark.parametrize("fault", [{"model": "lenet"}, {"devices": [1, 2]}, {"sync": "fp16"}, {"message_bytes": 64}])
def test_a_key_that_it_cannot_honour_is_refused(fault):
    with pytest.raises(StudyError, match=rf"experiments\.one\.{next(iter(fault))}: "):
        cells_of(NETWORK | fault)


@pytest.mark.slow
@pytest.mark.parametrize("path", [{"sync": "ps"}, {"engine": "torch"}])
def test_each_path_is_timed_inside_a_node(here, path):
    folder = here(study_of(NETWORK | path))
    (name,) = folder.freeze()
    succeeded(folder.job("train", name))
    outcome = folder.record(name, "outcome")
    assert 0 < outcome["latency_seconds"] < 1 < outcome["bytes_per_second"]
    assert (outcome["transport"], outcome["link_gbits"]) == ("one node", None)
