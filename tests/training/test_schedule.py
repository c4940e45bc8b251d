from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import LEARN, SPEED, cells_of

from scalestudy.training.schedule import Schedule

(CELL,) = cells_of(LEARN | {"batch": 10, "epochs": 3, "warmup_epochs": 1, "lr": 1})


def test_the_rate_warms_up_and_then_follows_a_cosine():
    schedule = Schedule(CELL, train_size=20)
    rates = [schedule.lr(step) for step in range(schedule.steps)]
    assert rates == pytest.approx([0.5, 1, 1, 0.85355, 0.5, 0.14645], abs=1e-5)


def test_the_first_steps_of_a_process_are_untimed_but_never_the_last_of_the_cell():
    (cell,) = cells_of(SPEED | {"untimed_steps": 2, "steps": 5})
    assert [Schedule(cell, 0).warm_from(first) for first in (0, 3, 5)] == [2, 5, 6]


@given(st.integers(1, 500), st.integers(1, 300), st.integers(2, 6))
def test_every_epoch_is_validated_within_one_batch_of_its_end(batch, size, epochs):
    schedule = Schedule(replace(CELL, global_batch=batch, epochs=epochs), size)
    assert 0 <= schedule.steps * batch - epochs * size < batch
    assert max(schedule.validations) == schedule.steps
    for epoch in range(1, epochs + 1):
        assert any(0 <= steps * batch - epoch * size < batch for steps in schedule.validations)
