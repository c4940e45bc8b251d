import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import LEARN, SPEED, cells_of, study_of

from scalestudy.config.load import validate
from scalestudy.plan.state import Plan
from scalestudy.study.axes import table_axes


def shapes(experiment):
    return [(cell.devices, cell.global_batch, cell.sync) for cell in cells_of(experiment)]


def test_one_baseline_serves_every_sync_and_scaling_even_if_it_is_not_listed():
    assert shapes(SPEED | {"devices": 4, "scaling": ["weak", "strong"], "sync": ["allreduce", "ps"]}) == [
        (1, 8, "none"),
        (4, 32, "allreduce"),
        (4, 8, "allreduce"),
        (4, 32, "ps"),
        (4, 8, "ps"),
    ]


def test_a_larger_baseline_sets_the_total_of_strong_scaling():
    experiment = SPEED | {"devices": 4, "baseline_devices": 2, "scaling": "strong"}
    assert shapes(experiment) == [(2, 16, "allreduce"), (4, 16, "allreduce")]


def test_global_batch_sets_the_total_outright():
    assert shapes(SPEED | {"devices": 2, "global_batch": 64}) == [(1, 8, "none"), (2, 64, "allreduce")]


@pytest.mark.parametrize(("rule", "rate"), [("none", 0.1), ("sqrt", 0.2), ("linear", 0.4)])
def test_the_rate_follows_the_global_batch(rule, rate):
    cells = cells_of(LEARN | {"devices": 4, "lr": 0.1, "lr_rule": rule, "scaling": ["weak", "strong"]})
    assert [cell.lr for cell in cells] == [0.1, rate, 0.1]


def test_repeats_count_up_from_the_seed():
    assert [cell.seed for cell in cells_of(SPEED | {"seed": 5, "repeats": 3})] == [5, 6, 7]


@given(st.integers(2, 200), st.integers(1, 16))
def test_nodes_are_the_fewest_and_full_ones_come_first(devices, per_node):
    layout = cells_of(SPEED | {"devices": devices}, hardware={"devices_per_node": per_node})[1].layout
    assert sum(layout) == devices
    assert set(layout[:-1]) <= {per_node}
    assert 0 < layout[-1] <= per_node


@pytest.mark.parametrize(
    "change", [{"target": {"val_loss": 1}}, {"parity_margin": 0.1}, {"stall_seconds": 5}, {"momentum": 0.9}]
)
def test_what_cannot_change_a_result_renames_no_cell(change):
    assert cells_of(LEARN | change) == cells_of(LEARN)


def test_on_gpus_the_parameter_server_has_a_worker_for_each_node():
    experiment = SPEED | {"devices": 2, "sync": ["ps", "allreduce"]}
    cells = cells_of(experiment, hardware={"device": "gpu", "label": "k80"})
    assert [cell.worker_per_node for cell in cells] == [False, True, False]


def test_an_axis_that_varies_becomes_a_column_so_that_rows_are_unique():
    study = validate(study_of(LEARN | {"lr": [0.1, 0.2], "momentum": [0, 0.9], "devices": 2}))
    rows = [tuple(entry.axes[axis.name] for axis in table_axes(study)) for entry in Plan(study).entries]
    assert len(set(rows)) == len(rows) == 8


@pytest.mark.parametrize(("per_node", "layouts"), [(None, [(2,)]), (1, [(1, 1)]), (4, [(4,), (4, 4)])])
def test_a_network_is_timed_inside_a_node_and_between_two(per_node, layouts):
    cells = cells_of({"measure": "network", "repeats": 1}, hardware={"devices_per_node": per_node})
    assert [cell.layout for cell in cells] == layouts
