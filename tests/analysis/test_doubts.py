"""Where a doubt goes, and what it leaves alone."""

import pytest
from pages import Page
from simulated.lab import Result, curve_of, findings_of
from simulated.studies import CLUSTER, LEARN, SPEED, arriving_at, study
from simulated.verdict import first_screen_doubts, has_passed

from scalestudy.report.summary import terminal_summary

TUNED = LEARN | {"validations_per_epoch": 32, "tune": {"lr": [0.01, 0.1, 1], "batch": 32}}


def machine(changes_of):
    def result(cell, _):
        changes = changes_of(cell)
        speed = 100 * cell.devices**0.9 * (1 + 0.01 * (cell.seed % 3)) * changes.pop("factor", 1)
        scores = arriving_at(1 if cell.lr == 0.1 else 2)
        return Result(speed=speed, curve=curve_of(cell, speed, scores) if cell.measures_convergence else (), **changes)

    return result


def busy_baseline(cell):
    return {"outcome": {"busy_share": 0.4}} if cell.devices == 1 else {}


def test_a_healthy_study_has_no_doubt_and_passes():
    findings = findings_of(study(TUNED), machine(lambda _: {}))
    assert findings.doubts == []
    for check in ("Sooner at the target", "Accuracy holds", "Loss holds", "Has a tuned baseline", "Reliable timings"):
        assert has_passed(findings, check)


def test_a_baseline_s_bad_clock_reaches_all_that_is_made_of_its_times_and_not_the_scores():
    findings = findings_of(study(TUNED, what_if={"devices": 4}), machine(busy_baseline))
    assert findings.table("cells").query("doubts == 'busy_machine'")["devices"].unique().tolist() == [1]
    for table in ("scaling", "convergence", "predictions", "recommendation"):
        assert "busy_machine" in findings.table(table)["doubts"].iloc[-1], table
    assert [doubt.kind for doubt in findings.doubts].count("busy_machine") == 1
    assert (has_passed(findings, "Sooner at the target"), has_passed(findings, "Accuracy holds")) == (False, True)
    assert "In doubt, busy machine: on 1 device, other work took 40%" in terminal_summary(findings)


def test_a_lost_repeat_of_the_baseline_keeps_parity_from_passing():
    findings = findings_of(
        study(TUNED), machine(lambda c: {"status": "failed"} if (c.devices, c.seed) == (1, 2) else {})
    )
    assert (findings.convergence[1].parity, has_passed(findings, "Accuracy holds")) == ("holds", False)
    assert "failed" in first_screen_doubts(findings)


def test_parity_stays_at_equal_epochs_when_the_time_is_of_a_tuned_length():
    def result(cell, _):
        scores, accuracy = arriving_at(max(1, 0.9 * cell.epochs)), 0.9 if cell.epochs == 4 else 0.7
        return Result(curve=curve_of(cell, 100, scores), evaluation={"test_accuracy": accuracy})

    tuned = LEARN | {"schedule": "cosine", "validations_per_epoch": 10, "tune": {"lr": 0.1, "batch": 32, "epochs": [2]}}
    row = findings_of(study(tuned), result).table("convergence").query("devices == 2").iloc[0]
    assert (row["test_accuracy"], row["time_epochs"], row["samples_to_target"]) == pytest.approx((0.9, 2, 90_000))


@pytest.mark.parametrize(("factor", "is_doubted"), [(1, False), (0.85, True)])
def test_an_overlap_is_no_doubt_if_a_run_alone_was_no_faster(factor, is_doubted):
    def changes_of(cell):
        hosts = tuple(f"node{2 * cell.seed + number}" for number in range(cell.devices))
        if cell.devices == 2 and cell.seed:
            return {"started": 0, "factor": factor, "hosts": hosts}
        return {"started": 100 * cell.devices + 1000 * cell.seed, "hosts": hosts}

    findings = findings_of(study(SPEED, hardware=CLUSTER), machine(changes_of))
    assert ("shared_fabric" in first_screen_doubts(findings)) == is_doubted


def test_a_run_whose_wait_for_data_was_not_timed_does_not_hide_the_wait_of_the_others():
    def changes(cell):
        return {"outcome": {"step_seconds": 1.0, "input_seconds": 0.2 if cell.seed == 0 else None}}

    points = findings_of(study(SPEED), machine(changes)).scaling
    assert [(point.input_share, point.input_bound) for point in points] == [(0.2, True)] * 2


def test_cells_that_waited_for_their_turn_on_one_machine_did_not_overlap():
    """Their `wall_seconds` include the wait."""

    def changes_of(cell):
        started = 25 * (2 * cell.seed + cell.devices)
        return {"started": started, "hosts": ("here",), "outcome": {"wall_seconds": started + 25}}

    assert findings_of(study(SPEED), machine(changes_of)).doubts == []


def test_the_window_of_a_cell_of_format_1_follows_from_its_steps_and_speed():
    old_cell = machine(lambda _: {"outcome": {"timed_seconds": None, "steps": 5}})
    findings = findings_of(study({"measure": "throughput", "model": "lenet", "steps": 2, "repeats": 1}), old_cell)
    assert (findings.cells[0].timings.timed_seconds, findings.cells[0].doubt_kinds) == (0.64, "short_window")


def test_a_target_that_is_met_within_a_second_is_a_short_window_however_long_the_run():
    findings = findings_of(study(TUNED | {"epochs": 12}), machine(lambda _: {"factor": 600}))
    assert [doubt.kind for doubt in findings.doubts] == ["short_window"]
    assert "on 1 device, the target was met after only 0.83 s" in Page.of(findings).part("doubts").lower()
    assert "In doubt, short window" in terminal_summary(findings)


def test_a_point_is_not_blamed_for_a_target_that_its_baseline_misses_too():
    findings = findings_of(study(LEARN | {"target": {"val_accuracy": 0.99}}), machine(lambda _: {}))
    page = Page.of(findings)
    assert "in 3 of 3 runs. The baseline did not reach it either." in page.section("target")
    assert "experiments: {one: {epochs: 6}}" in terminal_summary(findings)
    assert ("inconclusive" in page.part("checks"), "failed" in page.part("checks")) == (True, False)
