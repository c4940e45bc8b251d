from dataclasses import replace

import pytest
from support import SPEED, cells_of

from scalestudy.workflow.durations import Durations

(TIMED,) = cells_of({key: value for key, value in SPEED.items() if key != "steps"} | {"seconds": 20})
DONE = {"status": "done"}
LEARNER = replace(TIMED, measure="convergence", seconds=0, epochs=2)


def test_a_timed_cell_takes_its_own_seconds_and_what_others_took_beside_theirs():
    durations = Durations()
    assert durations.seconds("train", TIMED) is None
    for wall_seconds in (23, 24, 300):  # The last had to wait for another study.
        durations.add_training(TIMED, DONE | {"wall_seconds": wall_seconds})
    assert durations.seconds("train", replace(TIMED, model="alexnet", seconds=60)) == 64
    assert durations.seconds("train", replace(TIMED, engine="torch")) is None


def test_a_run_to_a_length_is_unknown_until_its_model_has_made_one_and_then_scales():
    durations = Durations()
    durations.add_training(TIMED, DONE | {"wall_seconds": 23})
    assert durations.seconds("train", LEARNER) is None
    durations.add_training(LEARNER, DONE | {"train_seconds": 90, "validation_seconds": 10}, job_seconds=105)
    assert durations.seconds("train", replace(LEARNER, epochs=8)) == 405
    assert durations.seconds("train", replace(LEARNER, epochs=8, layout=(2,))) == 205
    assert durations.seconds("train", replace(LEARNER, model="alexnet")) is None


@pytest.mark.parametrize("outcome", [{"status": "diverged"}, {"resumed_from": [{}]}, {"train_seconds": 100}])
def test_a_cell_that_did_not_do_all_of_its_work_tells_nothing(outcome):
    durations = Durations()
    durations.add_training(LEARNER, DONE | {"wall_seconds": 5, "train_seconds": 2} | outcome)
    assert durations.seconds("train", LEARNER) is None
