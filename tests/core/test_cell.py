import re
from dataclasses import fields, replace

import pytest
from support import LEARN, SPEED, cells_of

from scalestudy.core.cell import NAME_PATTERN, Cell


def test_known_cells_keep_their_names():
    """A new name means that users train a finished cell again."""
    speed = cells_of({"measure": "throughput", "model": "alexnet", "batch": 16, "devices": 2, "repeats": 1})
    learn = cells_of(LEARN | {"devices": 2, "sync": "ps", "warmup_epochs": 0.5, "dataset": "fashion-mnist"})
    assert [cell.name for cell in speed + learn] == [
        "alexnet-d1-b16-none-s0-792159536d15",
        "alexnet-d2-b32-allreduce-s0-39012a4360dc",
        "lenet-d1-b32-none-s0-ddb7ea120a01",
        "lenet-d2-b64-ps-s0-f9b5b26e36a1",
    ]


@pytest.mark.parametrize("field", [field.name for field in fields(Cell)])
def test_every_field_is_in_the_name(field):
    (cell,) = cells_of(SPEED)
    value = getattr(cell, field)
    other = not value if isinstance(value, bool) else value + {str: "x", tuple: (1,)}.get(type(value), 1)
    assert replace(cell, **{field: other}).name[-12:] != cell.name[-12:]


def test_a_neutral_value_is_left_out_and_comes_back():
    (cell,) = cells_of(SPEED)
    assert "weight_decay" not in cell.to_json()
    assert Cell.from_json(cell.to_json()) == cell


def test_a_number_has_one_name_however_it_is_written():
    (cell,) = cells_of(LEARN)
    assert replace(cell, epochs=5).name == replace(cell, epochs=5.0).name


def test_a_name_is_safe_in_a_path():
    (cell,) = cells_of(SPEED)
    assert re.fullmatch(NAME_PATTERN, replace(cell, model="a/b c'd").name)


def test_workers_drive_one_device_or_a_whole_node():
    cell = replace(cells_of(SPEED)[0], layout=(2, 1))
    assert cell.worker_devices == [range(1), range(1, 2), range(2, 3)]
    assert replace(cell, worker_per_node=True).worker_devices == [range(2), range(2, 3)]
