"""What the report says and draws of a made-up cluster's known faults."""

import re
import shlex
import shutil
from dataclasses import replace

import pytest
import yaml
from pages import Page
from simulated.cases_diagnosis import DEVICES, WEAK, study_on
from simulated.faulty_cluster import SICK_NODE, Cluster
from simulated.lab import Lab, Result, findings_of
from support import ROOT, store_result

import scalestudy
from scalestudy.cli.main import main
from scalestudy.config.yaml_files import merged
from scalestudy.core.checkup import PaceSource
from scalestudy.plan.selection import select
from scalestudy.report.checklist import Verdict, checks
from scalestudy.report.headlines import advice_on
from scalestudy.report.sections import diagnosis, steps
from scalestudy.report.summary import terminal_summary

SLOW_RANK = Cluster(sick_at=(DEVICES,), device_slowness=1.5)


def answer_for(machine, config=WEAK):
    return Page.of(findings_of(config, machine)).section("diagnosis")


def health(findings):
    return next((check for check in checks(findings) if check.name == "No slow device or link"), None)


def faster(cluster, factor_of):
    """Its speeds change for no reason that a checkup sees."""

    def machine(cell, _):
        result = cluster(cell)
        return replace(result, speed=result.speed * factor_of(cell))

    return machine


def test_the_answer_has_the_cause_its_place_the_evidence_what_to_try_and_the_doubt():
    findings = findings_of(WEAK, SLOW_RANK)
    for text in (Page.of(findings).section("diagnosis"), terminal_summary(findings)):
        assert re.search(
            r"loses 3\d% of the ideal speed(: 3\d%|, mostly) to a slow device \(rank \d+, GPU 0 on sick", text
        )
        assert re.search(r"took 3\d\d ms for its own work in a step, and a healthy rank \d\d\d ms", text)
        assert "--exclude=sick" in text
        assert re.search("In doubt[:,] slow device", text)
    assert health(findings)[1:3] == (Verdict.FAILED, "3 cells with a slow device, on sick")


@pytest.mark.parametrize(
    ("machine", "config", "pattern"),
    [
        (Cluster(), study_on([1, 2], batch=640), r"loses (little|nothing): the efficiency is \d+% \(.*\)\."),
        (Cluster(fabric_slowness=8, pause_seconds=0.2), WEAK, r"% to communication .*, and \d+% to ranks that pause"),
        (replace(SLOW_RANK, source=PaceSource.NONE), WEAK, "mostly unexplained.*could not be told from its wait"),
        (
            faster(Cluster(), lambda cell: (0.6, 0.8, 1)[cell.seed] if cell.devices > 1 else 1),
            WEAK,
            "within the noise of an efficiency of .*If it is real.*In doubt: wide spread",
        ),
        (
            Cluster(sick_at=(8,), device_slowness=1.5, fabric_slowness=10),
            WEAK,
            r"^On 16 devices, .*to communication.* On 8 devices, it loses \d+% to a slow device .*--exclude=sick",
        ),
        (Cluster(sick_at=(1, 8), device_slowness=1.5), WEAK, "loses nothing.*On 1 device, rank 0, GPU 0 on sick"),
        (
            lambda cell, _: Cluster()(cell) if cell.devices < DEVICES else Result(speed=3000 + cell.seed),
            WEAK,
            r"^On 8 devices, .* 16 \d+% \(.*\) Not recorded",
        ),
    ],
    ids=["little", "two causes", "unexplained", "noise", "sick on fewer", "sick baseline", "partly recorded"],
)
def test_the_answer_says_how_far_it_can_be_trusted(machine, config, pattern):
    assert re.search(pattern, answer_for(machine, config))


@pytest.mark.parametrize(
    ("machine", "keys", "is_said"),
    [
        (Cluster(pause_seconds=0.3), {"baseline_devices": 8}, True),
        (Cluster(fabric_slowness=20), {"baseline_devices": 8}, True),
        (Cluster(loader_seconds_per_rank=0.1), {"per_node": 16, "baseline_devices": 8}, True),
        (Cluster(fabric_slowness=20), {}, False),
    ],
    ids=["jitter", "communication", "input", "none in the baseline"],
)
def test_the_evidence_says_what_the_baseline_already_loses_to_a_cause(machine, keys, is_said):
    assert ("the baseline already loses" in answer_for(machine, study_on([8, 64], **keys))) is is_said


@pytest.mark.parametrize(
    "machine",
    [SLOW_RANK, lambda cell, _: Cluster(fixed_seconds=0.1 if cell.devices > 1 else 0)(cell)],
    ids=["one rank", "all ranks"],
)
def test_own_work_that_may_hold_a_wait_for_data_is_said_to(machine):
    def without_timed_input(cell, _):
        result = machine(cell, 0)
        return replace(result, outcome=result.outcome | {"input_seconds": None})

    assert "wait for data was not timed" in answer_for(without_timed_input)
    assert "wait for data was not timed" not in answer_for(machine)


def test_one_node_s_slow_loaders_are_all_named_and_fail_the_check_however_short_the_mean_wait():
    config = study_on([1, 64], engine="command", command="python train.py", model="own")
    findings = findings_of(config, Cluster(sick_at=(64,), sick_loader_seconds=0.4))
    assert f"(the loaders of 4 ranks on {SICK_NODE})" in Page.of(findings).section("diagnosis")
    assert not any(point.input_bound for point in findings.scaling)
    assert next(check for check in checks(findings) if check.name == "The input keeps up").verdict is Verdict.FAILED


def test_a_wait_that_the_bytes_cannot_explain_gets_no_advice_to_send_less():
    text = answer_for(faster(Cluster(gradient_bytes=1e6), lambda cell: 0.6 if cell.devices > 1 else 1))
    assert re.search(r"% to communication.*Those bytes need only 0\.\d ms", text)
    assert "send less" not in text
    assert "send less" in answer_for(Cluster(fabric_slowness=10))


def test_the_headline_names_a_sick_node_of_a_smaller_count():
    headline = diagnosis.headline(findings_of(WEAK, Cluster(sick_at=(8,), device_slowness=1.5)))
    assert re.search(r"On 8 devices, it loses \d+% to a slow device \(rank \d, GPU 0 on sick", headline.text)
    assert {doubt.kind for doubt in headline.doubts} == {"slow_device"}


def test_gpus_that_lose_a_little_to_their_power_cap_are_not_called_slow():
    findings = findings_of(WEAK, Cluster(full_node_clock=0.97, fabric_slowness=10))
    assert any(loss.where == "every GPU" for loss in findings.diagnosis)
    assert "slow device" not in Page.of(findings).section("diagnosis")


def test_a_healthy_cluster_passes_the_check_and_needs_no_plot_of_its_steps():
    findings = findings_of(WEAK, Cluster())
    assert (health(findings).verdict, list(steps.plots(findings))) == (Verdict.PASSED, [])


@pytest.mark.parametrize(("kind", "fault"), [("slow_device", "device_slowness"), ("slow_link", "link_slowness")])
def test_following_the_advice_leaves_the_sick_node_out_and_settles_the_doubt(kind, fault):
    flags = "--exclude=old --mail-type=END"
    config, lab = WEAK | {"slurm": {"sbatch_flags": flags}}, Lab(Cluster(sick_at=(DEVICES,), **{fault: 10}))
    findings = lab.run(config)
    (row,) = findings.table("doubts").query("doubt == @kind").to_dict("records")
    followed = merged(config, yaml.safe_load(row["config_lines"]))
    plan = lab.plan(followed)
    assert plan.study.slurm.sbatch_flags == ["--mail-type=END", f"--exclude=old,{SICK_NODE}"]
    marked = select(plan, shlex.split(row["rerun_command"])[2:])
    assert marked == [name for name, entry in plan.cells.items() if entry.cell.devices == DEVICES]

    lab.machine = Cluster()
    for name in marked:
        lab.train(plan.cells[name].cell)
    assert health(lab.run(followed)).verdict is Verdict.PASSED


@pytest.mark.parametrize(("keys", "lines"), [({}, ""), ({"checkup": False}, "experiments: {one: {checkup: true}}")])
def test_cells_without_a_checkup_are_told_how_to_get_one(keys, lines):
    config, lab = study_on([1, 2, 4], **keys), Lab(lambda cell, _: Result(speed=100 * cell.devices**0.5 + cell.seed))
    findings = lab.run(config)
    headline = diagnosis.headline(findings)
    advice, plan = advice_on(headline, findings), lab.plan(config)
    assert (headline.is_measured, advice.config, health(findings)) == (False, lines, None)
    marked = select(plan, shlex.split(advice.command)[2:])
    assert marked == [name for name, entry in plan.cells.items() if entry.cell.devices in (1, 4)]
    assert list(diagnosis.plots(findings)) == []


def bars_of(axes):
    """By its label, where each part of the last point starts, and its height."""
    last = max(axes.get_xticks())
    return {
        bars.get_label(): (bar.get_y(), bar.get_height())
        for bars in axes.containers
        for bar in getattr(bars, "patches", [])
        if bar.get_x() > last - 0.5
    }


def test_a_gain_that_nothing_explains_is_drawn_from_the_top_of_the_stack_back_to_the_whole():
    def machine(cell, _):
        return Cluster(fabric_slowness=10, fixed_seconds=0.1 if cell.devices == 1 else 0)(cell)

    findings = findings_of(WEAK, machine)
    (plot,) = diagnosis.plots(findings)
    (axes,) = plot.draw().axes
    top, height = bars_of(axes)["unexplained gain, taken off the top"]
    assert (top > 1.2, top + height) == (True, pytest.approx(1))
    assert axes.get_ylim()[1] > top
    assert "add up to more than the loss" in Page.of(findings).section("diagnosis")


def test_many_series_share_one_plot_of_those_that_lose_most():
    findings = findings_of(study_on([1, 8], batch=list(range(1, 31)), repeats=1), Cluster(fabric_slowness=10))
    (plot,) = diagnosis.plots(findings)
    titles = [axes.get_title() for axes in plot.draw().axes]
    assert "the 12 of 30 series that lose most" in plot.title
    assert sorted(int(re.search(r"batch=(\d+)", title)[1]) for title in titles) == list(range(1, 13))


def test_study_h5_alone_gives_the_table_the_plot_and_each_cell_s_figures(here, tmp_path):
    folder, cluster = here({"name": "trial"} | WEAK), replace(SLOW_RANK, fabric_slowness=10)
    for cell in folder.cells().values():
        result = cluster(cell)
        store_result(cell, result.speed, step_seconds=cell.global_batch / result.speed, **result.outcome)
    assert main(["report"]) == 0
    assert "a slow device" in (folder.report.parent / "figures/diagnosis-1.svg").read_text()

    results = scalestudy.load(shutil.copy(folder.report.with_name("study.h5"), tmp_path / "alone.h5"))
    shares = results.diagnosis.query("devices == @DEVICES").set_index("cause")["share"]
    efficiency, bars = results.scaling["efficiency"].iloc[-1], bars_of(results.plot("diagnosis").axes[0])
    assert bars["efficiency"] == pytest.approx((0, efficiency))
    assert bars["communication"] == pytest.approx((efficiency, shares["communication"]))
    assert bars["a slow device"] == pytest.approx((efficiency + shares["communication"], shares["slow_device"]))
    assert results.plot("steps").axes[0].patches

    # 64 samples take 0.2 s, and their loader a quarter of that. Links of 1 GB/s need 0.19 s, and 0.02 are hidden.
    cell = results.cells.query("devices == @DEVICES").mean(numeric_only=True)
    assert cell[["computing_seconds", "loader_samples_per_second"]].tolist() == pytest.approx([0.2, 1280], rel=0.05)
    assert cell[["exposed_sync_seconds", "checkup_bus_bytes_per_second"]].tolist() == pytest.approx(
        [0.17, 1e9], rel=0.2
    )
    assert cell[["adapter_gbits", "gpu_clock_mhz", "checkup_seconds"]].tolist() == [100, 1980, 1.5]


def test_an_audit_has_rows_that_are_not_recorded_and_no_section(tmp_path, capsys):
    assert main(["audit", str(ROOT / "examples/mxnet-2016.csv"), "--out", str(tmp_path)]) == 0
    claim = scalestudy.load(tmp_path)
    assert claim.diagnosis["evidence"].tolist() == ["not recorded"] * len(claim.scaling)
    assert diagnosis.SECTION.title not in capsys.readouterr().out + (tmp_path / "report.html").read_text()
    with pytest.raises(scalestudy.StudyError, match="no diagnosis to draw"):
        claim.plot("diagnosis")
