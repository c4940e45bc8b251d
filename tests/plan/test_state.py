from dataclasses import FrozenInstanceError

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import LEARN, SPEED, store_result, study_of

from scalestudy.config.load import load_study, validate
from scalestudy.core.locks import try_lock
from scalestudy.plan.preflight import device_hours, planned_jobs
from scalestudy.plan.state import Plan
from scalestudy.store.root import STORE_HERE, Store

SMALL = {"time_limit_minutes": 1, "memory_gb": 1, "stall_seconds": 5, "startup_seconds": 6, "continuations": 0}
LARGE = {"time_limit_minutes": 600, "memory_gb": 40, "stall_seconds": 500, "startup_seconds": 900, "continuations": 3}


def plan_of(*experiments):
    return Plan(validate({"name": "trial", "experiments": dict(zip("abcdef", experiments, strict=False))}))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("limits", [(SMALL, LARGE), (LARGE, SMALL)])
def test_a_cell_that_two_experiments_share_gets_the_larger_of_each_limit(limits):
    plan = plan_of(*(LEARN | limit for limit in limits))
    (name,) = plan.cells
    job = plan.job(name)
    assert (job.time_limit_minutes, job.stall_seconds, job.startup_seconds, job.continuations) == (600, 500, 900, 3)
    requests = {rule: plan.request(rule, name) for rule in ("train", "evaluate", "pack")}
    assert {rule: (request.minutes, request.memory_mb) for rule, request in requests.items()} == {
        "train": (600, 40 * 1024),
        "evaluate": (150, 40 * 1024),
        "pack": (20, 2 * 1024),
    }
    assert device_hours(planned_jobs(plan, plan.jobs_left)) == 4 * 10 + 2.5


def test_a_default_limit_counts_like_a_given_one_and_the_more_frequent_checkpoints_hold():
    plan = plan_of(LEARN | SMALL | {"checkpoint_seconds": 900}, LEARN)
    job = plan.job(*plan.cells)
    assert (job.time_limit_minutes, job.stall_seconds, job.continuations, job.checkpoint_seconds) == (240, 60, 2, 300)


def test_the_cost_of_a_shared_cell_has_one_experiment_s_minutes_and_the_other_s_continuations():
    plan = plan_of(LEARN | {"time_limit_minutes": 60, "continuations": 0}, LEARN | SMALL | {"continuations": 4})
    assert plan.request("train", *plan.cells).device_hours == 5


def test_a_dataset_is_packed_within_the_larger_limits_of_experiments_that_share_no_cell():
    plan = plan_of(LEARN | SMALL, LEARN | {"seed": 9})
    (job,) = [job for job in plan.jobs_left if job[0] == "pack"]
    assert (plan.request(*job).minutes, plan.request(*job).memory_mb) == (20, 2048)
    assert [plan.request("train", name).minutes for name in plan.cells] == [1, 240]


def test_repeats_that_wait_for_tuning_are_costed_with_the_larger_limits():
    tuned = LEARN | {"tune": {"lr": [0.1], "batch": 32}, "target": {"val_accuracy": 0.8}}
    for plan in (plan_of(tuned | LARGE, tuned | SMALL), plan_of(tuned | SMALL, tuned | LARGE)):
        assert device_hours(planned_jobs(plan, [])) == 4 * 10 + 2.5


@given(st.lists(st.tuples(st.integers(1, 1000), st.integers(1, 100)), min_size=1, max_size=4))
def test_no_experiment_gets_less_than_it_asked_for(limits):
    plan = plan_of(*(SPEED | {"time_limit_minutes": minutes, "memory_gb": gb} for minutes, gb in limits))
    request = plan.request("train", *plan.cells)
    assert (request.minutes, request.memory_mb / 1024) == tuple(map(max, zip(*limits, strict=True)))


def test_a_plan_cannot_be_changed_and_a_refreshed_one_sees_new_results():
    plan = plan_of(SPEED)
    (name,) = plan.to_train
    with pytest.raises(FrozenInstanceError):
        plan.queue = {}
    with pytest.raises(TypeError):
        del plan.cells[name]
    store_result(plan.cells[name].cell)
    assert (plan.statuses(), plan.refreshed().statuses()) == ({name: "missing"}, {name: "done"})


def test_a_plan_reads_and_writes_the_store_that_it_is_given(here, tmp_path, monkeypatch):
    first, second = here(study_of(SPEED | {"repeats": 2})).cells().values()
    store_result(first)
    study = load_study()
    with try_lock(STORE_HERE.driver_lock):
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir("elsewhere")
        plan = Plan(study, store=Store(tmp_path / "results"))
        assert plan.statuses() == {first.name: "done", second.name: "pending"}
    plan.freeze()
    assert (tmp_path / "results/cells" / second.name / "job.json").exists()
    assert not any((tmp_path / "elsewhere").iterdir())
