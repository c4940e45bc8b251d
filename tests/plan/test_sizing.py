"""`batch: max` on a made-up machine, whose largest batch is known."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulated.lab import Lab, Result, curve_of
from support import COMMAND, LEARN, SPEED, cells_of, store_result, study_of

from scalestudy.cli.main import main
from scalestudy.core.errors import StudyError
from scalestudy.plan import preflight
from scalestudy.plan.sizing import largest_fitting
from scalestudy.report.checklist import Verdict, checks
from scalestudy.report.summary import terminal_summary
from scalestudy.schedulers.local import scheduler as local

FINDS = SPEED | {"batch": "max"}
PROGRAM = COMMAND | {"batch": "max", "command": "train {batch_per_device}"}


def holding(largest):
    """`largest` is the most that a device holds, or gives that for a cell."""

    def machine(cell, _):
        if cell.batch_per_device > (largest(cell) if callable(largest) else largest):
            return Result(status="out_of_memory")
        curve = curve_of(cell, 100, lambda _: (0.95, 0.1)) if cell.measures_convergence else ()
        return Result(speed=100 * cell.devices, curve=curve)

    return machine


def run(experiment, largest, **top):
    return Lab(holding(largest)).run(study_of(experiment, **top))


def sizes(findings, role):
    rows = findings.table("cells").query("role == @role")
    return [tuple(row) for row in rows[["devices", "batch_per_device", "accumulation"]].to_numpy().tolist()]


def finished(findings):
    return next(check.verdict for check in checks(findings) if check.name == "Every cell finished")


@given(st.sets(st.integers(1, 300), min_size=1, max_size=40), st.booleans())
def test_the_search_finds_every_truth_and_its_bound_is_the_most_that_any_takes(allowed, from_top):
    batches, counts = sorted(allowed), []
    for truth in (0, *batches):
        tried = []

        def fits(batch, truth=truth, tried=tried):
            tried.append(batch)
            return batch <= truth

        bracket = largest_fitting(batches, fits, from_top=from_top)
        assert batches[: bracket.fitting] == [batch for batch in batches if batch <= truth]
        assert (bracket.trials_left, len(set(tried))) == (0, len(tried))
        counts.append(len(tried))
    assert largest_fitting(batches, lambda _: None, from_top=from_top).trials_left == max(counts)


def test_it_doubles_bisects_and_checks_the_next_count_and_no_trial_is_a_failure():
    findings = run(FINDS | {"devices": [2, 8]}, 11)
    assert sizes(findings, "sizing") == [*((1, batch, 1) for batch in (2, 4, 8, 16, 12, 10, 11)), (2, 11, 1)]
    assert sizes(findings, "repeat") == [(1, 11, 1), (2, 11, 1), (8, 11, 1)]
    assert findings.table("scaling")["batch"].tolist() == [11] * 3
    assert findings.table("cells").query("role == 'sizing'")["samples_per_second"].isna().all()
    assert (finished(findings), findings.failures) == (Verdict.PASSED, [])
    assert "out_of_memory" not in {doubt.kind for doubt in findings.doubts}
    summary = terminal_summary(findings)
    assert "11, from 8 trials. A batch of 12 ran out of memory on 1 device." in summary
    assert summary.startswith("3 cells: 3 done, after 8 trials of batch: max")


def test_its_cells_are_those_of_the_number_that_it_finds():
    experiment = FINDS | {"devices": 2, "accumulation": [1, 3]}
    found = {row.cell for row in run(experiment, 11).runs}
    assert found == {cell.name for cell in cells_of(experiment | {"batch": 11})}


def test_each_sync_has_its_own_batch_where_its_buffers_take_room():
    findings = run(FINDS | {"devices": 2, "sync": ["allreduce", "ps"]}, lambda cell: 9 if cell.sync == "ps" else 11)
    table = findings.table("scaling")
    assert table.groupby("series", sort=False)["batch_per_device"].agg(list).tolist() == [[11, 11], [9, 9]]


def test_a_point_that_was_not_tried_and_does_not_fit_is_a_result_with_advice_that_settles_it():
    experiment, largest = FINDS | {"devices": [2, 8]}, lambda cell: 10 if cell.devices == 8 else 12
    findings = run(experiment, largest)
    (doubt,) = (doubt for doubt in findings.doubts if doubt.kind == "out_of_memory")
    assert finished(findings) is Verdict.FAILED
    assert finished(run(experiment | doubt.advice.changes["experiments"]["one"], largest)) is Verdict.PASSED


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"scaling": ["weak", "strong"], "devices": 4}, [(1, 8, 1), (4, 8, 1), (4, 2, 1)]),
        ({"scaling": "strong", "devices": 4, "accumulation": 2}, [(1, 10, 2), (4, 5, 1)]),
        ({"global_batch": 96, "devices": [1, 2]}, [(1, 8, 1), (1, 8, 12), (2, 8, 6)]),
        ({"batch_limit": 6}, [(1, 6, 1)]),
    ],
)
def test_it_chooses_among_the_batches_that_divide(keys, expected):
    assert sizes(run(FINDS | keys, 11), "repeat") == expected


def test_a_series_that_fits_no_batch_has_no_cells_and_says_so():
    findings = run(FINDS | {"devices": 2}, 0)
    assert (sizes(findings, "sizing"), findings.runs) == ([(1, 2, 1), (1, 1, 1)], [])
    assert finished(findings) is Verdict.FAILED
    assert "not even a batch of 1 fits on 1 device" in terminal_summary(findings)


def test_a_trial_that_fails_otherwise_decides_nothing():
    findings = Lab(lambda cell, _: Result(status="failed" if cell.global_batch == 8 else "done")).run(study_of(FINDS))
    assert (len(findings.failures), findings.runs, finished(findings)) == (1, [], Verdict.FAILED)


def test_a_trial_that_ended_above_its_limit_has_not_fitted():
    def machine(cell, _):
        worker = {"host": "a", "node": "a", "devices": [0], "device_model": "X", "versions": {}, "rdma_devices": []}
        return Result(outcome={"workers": [worker | {"peak_host_bytes": cell.global_batch * 2**30}]})

    assert Lab(machine).run(study_of(FINDS | {"memory_gb": 6})).max_batches[0].batch == 5  # It leaves a tenth.


TUNED = LEARN | {"batch": "max", "devices": 2, "target": {"val_accuracy": 0.9}, "tune": {"lr": [0.1, 0.2], "extend": 1}}


@pytest.mark.parametrize("experiment", [FINDS | {"devices": [2, 4], "repeats": 2, "precision_goal": 0.01}, TUNED])
@pytest.mark.parametrize("largest", [1, 7, 12])
def test_the_first_plan_counts_all_that_can_follow_and_a_second_run_trains_nothing(experiment, largest):
    lab, config = Lab(holding(largest)), study_of(experiment | {"batch_limit": 12})
    first = lab.plan(config)
    most = [job for job in preflight.planned_jobs(first, first.jobs_left) if job.rule == "train"]
    lab.run(config)
    last = lab.plan(config)
    assert len(first.cells) == 1 < len(last.cells) <= len(most)
    requests = [last.request("train", name) for name in last.cells]
    assert sum(request.device_hours for request in requests) <= preflight.device_hours(most)
    assert not last.to_train
    assert {entry.cell.batch_per_device <= largest for entry in last.entries if entry.role != "sizing"} == {True}


def test_a_trial_is_short_keeps_the_optimiser_and_is_shared_by_other_seeds_and_schedules():
    def trial(**keys):
        experiment = LEARN | {"batch": "max", "optimizer": "adamw", "accumulation": 3} | keys
        (entry,) = Lab(None).plan(study_of(experiment)).cells.values()
        return entry.cell

    assert (trial().measure, trial().steps, trial().optimizer, trial().accumulation) == ("throughput", 1, "adamw", 3)
    assert trial(seed=5, epochs=9, lr=0.3, schedule="step", warmup_epochs=1) == trial() != trial(memory_gb=3)


def test_a_command_is_told_each_batch():
    findings = run(PROGRAM, 5, hardware={"device": "gpu", "label": "x"})
    assert findings.table("scaling")["batch_per_device"].tolist() == [5]


def test_plan_and_the_report_show_a_search_that_has_begun(here, capsys):
    folder = here(study_of(FINDS | {"batch_limit": 8}))
    store_result(*folder.cells().values())
    main(["plan"])
    assert "batch: max can add up to 3 trials" in capsys.readouterr().out  # After 4: 8, 6, and 5 or 7.
    main(["report"])
    assert "not known until the trial of a batch of 4 has a result" in folder.report.read_text()


def test_a_limit_that_this_machine_could_not_keep_is_refused(monkeypatch):
    monkeypatch.setattr(local, "bytes_available", lambda: 7 * 2**30)
    plan = Lab(None).plan(study_of(FINDS | {"devices": 2}, hardware={"oversubscribe": True}))
    with pytest.raises(StudyError, match="memory_gb: its trials may fill 8 GB on 2 devices"):
        local.LocalScheduler(plan.study).check(preflight.planned_jobs(plan, plan.jobs_left))


@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        (SPEED | {"batch": "auto"}, 'batch: needs a whole number, or `max` for the largest that fits, not "auto"'),
        (SPEED | {"batch": 0}, "batch: should be greater than or equal to 1, not 0"),
        (SPEED | {"batch_limit": 9}, "only limits what `batch: max` tries"),
        (FINDS | {"scaling": "strong", "devices": 8, "batch_limit": 4}, "a multiple of 8"),
        (LEARN | {"batch": "max", "simulate": True}, "a simulated device has none"),
        (PROGRAM | {"command": "train"}, "pass it {batch_per_device}"),
        (PROGRAM | {"global_batch": 64}, "passed {accumulation} too"),
        (PROGRAM | {"measure": "convergence", "metrics": "auto"}, "would train a command to its end"),
    ],
)
def test_what_cannot_be_searched_is_refused(experiment, message):
    with pytest.raises(StudyError) as refusal:
        cells_of(experiment)
    assert message in str(refusal.value)
