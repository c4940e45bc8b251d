from dataclasses import fields

import pytest
from support import COMMAND, LEARN, SPEED, cells_of

from scalestudy.config.experiments import KINDS, RECIPE_KEYS, axes_of
from scalestudy.core.cell import Cell


def test_every_axis_and_every_key_of_the_recipe_reaches_the_cell():
    """Without a field of its name, a key would label two series that share one cell."""
    keys = RECIPE_KEYS.union(*map(axes_of, KINDS))
    worked_into_other_fields = {"dataset", "devices", "batch", "scaling", "lr_rule"}
    assert keys - {field.name for field in fields(Cell)} == worked_into_other_fields


def test_the_keys_of_the_recipe_set_the_fields_of_their_names():
    recipe = {"optimizer": "lars", "weight_decay": 0.1, "weight_decay_on": "weights", "label_smoothing": 0.2}
    recipe |= {"engine": "torch", "compile": True, "schedule": "polynomial", "decay_power": 3, "augmentation": "light"}
    (cell,) = cells_of(LEARN | recipe)
    assert {key: getattr(cell, key) for key in recipe} == recipe


@pytest.mark.parametrize(
    ("experiment", "idle"),
    [
        (SPEED, {"weight_decay_on": "weights"}),
        (SPEED, {"augmentation": "heavy"}),
        (SPEED | {"engine": ["mxnet", "torch"]}, {"compile": True}),
        (LEARN | {"schedule": ["cosine", "step"]}, {"decay_factor": 0.5, "decay_epochs": 0.5}),
        (COMMAND, {"steps": 7}),
    ],
)
def test_a_key_that_has_no_effect_on_a_cell_does_not_rename_it(experiment, idle):
    assert cells_of(experiment | idle)[0].name == cells_of(experiment)[0].name


def test_a_simulation_runs_on_the_most_real_devices_that_divide_it():
    cell = cells_of(LEARN | {"simulate": True, "devices": 6, "real_devices": 4})[1]
    assert (cell.layout, cell.simulated_devices, cell.passes) == ((3,), 6, 2)
