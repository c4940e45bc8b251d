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


def test_a_throughput_cell_has_an_untimed_and_a_timed_stretch():
    (cell,) = cells_of(SPEED | {"untimed_steps": 2, "steps": 5})
    assert Schedule(cell, 0).stretches == [range(2), range(2, 7)]


@given(st.integers(1, 500), st.integers(1, 300), st.integers(2, 6))
def test_every_epoch_is_validated_within_one_batch_of_its_end(batch, size, epochs):
    schedule = Schedule(replace(CELL, global_batch=batch, epochs=epochs), size)
    assert [step for stretch in schedule.stretches for step in stretch] == list(range(schedule.steps))
    assert 0 <= schedule.steps * batch - epochs * size < batch
    assert schedule.validations <= {stretch.stop for stretch in schedule.stretches}
    for epoch in range(1, epochs + 1):
        assert any(0 <= steps * batch - epoch * size < batch for steps in schedule.validations)
