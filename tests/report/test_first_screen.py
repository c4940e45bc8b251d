"""The verdict on made-up machines, whose right answers follow from their speeds by hand."""

import re

import numpy as np
import pytest
from pages import Page
from simulated.cases_diagnosis import WEAK
from simulated.faulty_cluster import Cluster
from simulated.lab import Lab, Result, curve_of, findings_of
from simulated.studies import CLUSTER, LEARN, SPEED, arriving_at, study

from scalestudy.cli.main import main
from scalestudy.report.doubt_words import plainly
from scalestudy.report.first_screen.screen import MOST_WORDS, first_screen
from scalestudy.report.gather import gather
from scalestudy.report.summary import terminal_summary
from scalestudy.results.doubts import DoubtKind

SWEEP = SPEED | {"devices": [1, 2, 4, 8], "repeats": 3}


def efficient(at_counts, noise=0.002, speed_of=lambda cell: 100):
    """`at_counts` has the efficiency of each count above 1."""

    def machine(cell, _):
        shift = 1 + noise * (cell.seed - 1) * (cell.devices > 1)
        return Result(speed=speed_of(cell) * cell.devices * at_counts.get(cell.devices, 1) * shift)

    return machine


def verdict_of(config, machine):
    return first_screen(findings_of(config, machine)).verdict


def test_it_names_the_largest_count_that_is_clearly_efficient_and_why_not_the_next():
    verdict = verdict_of(study(SWEEP), efficient({2: 0.95, 4: 0.8, 8: 0.5}))
    assert verdict.what_to_run == (
        "Run resnet50 on 4 devices: it processes 320 samples/s, 3.2 times as fast as on 1, while on 8 it is less "
        "than 70% efficient."
    )
    assert verdict.how_sure == "Repeats confirm the timings: the speedup on 4 lies between 3.18 and 3.22."


def test_a_count_whose_interval_straddles_the_least_efficiency_is_not_chosen_and_may_change_the_verdict():
    verdict = verdict_of(study(SWEEP | {"devices": [1, 2]}), efficient({2: 0.75}, noise=0.05))
    assert verdict.what_to_run.startswith(
        "Run resnet50 on 1 device: on 2 it is 1.5 times as fast, which is not clearly"
    )
    assert verdict.how_sure.startswith("More repeats may change that")


def test_a_slow_series_that_scales_well_does_not_beat_a_fast_one():
    def machine(cell, _):
        speed = {8: 50 * cell.devices, 64: 400 * cell.devices**0.2}[cell.global_batch // cell.devices]
        return Result(speed=speed + cell.seed / 10)

    screen = first_screen(findings_of(study(SWEEP | {"devices": [1, 4], "batch": [8, 64]}), machine))
    assert screen.verdict.what_to_run == "Run resnet50 (batch=64) on 1 device: on 4 it is only 1.3 times as fast."
    ((label, _), *_) = screen.table.groups
    assert "batch=64" in label


def test_the_best_of_series_that_differ_only_by_noise_is_not_called_confirmed():
    draw = np.random.default_rng(0)
    config = study(SWEEP | {"devices": [1, 2], "batch": [8, 16, 32]})
    verdict = verdict_of(config, lambda cell, _: Result(speed=100 * cell.devices**0.9 * draw.normal(1, 0.01)))
    assert "2 other set-ups are as fast within the noise" in verdict.how_sure


def test_of_many_models_the_one_that_scales_worst_is_always_shown():
    def machine(cell, _):
        return Result(speed=100 * cell.devices ** (0.3 if cell.model == "vgg16" else 0.95) + cell.seed / 10)

    models = ["lenet", "alexnet", "resnet50", "inceptionv3", "vgg16"]
    screen = first_screen(findings_of(study(SWEEP | {"model": models}), machine))
    assert screen.verdict.what_to_run.startswith("Run lenet, alexnet and resnet50 on 8 devices, and vgg16 on 1")
    assert screen.loss.text.startswith("On 8 devices, vgg16 loses 77% of the ideal speed")
    assert "1 more set-up" in screen.key


@pytest.mark.parametrize(
    ("epochs_on_two", "accuracy_on_two", "said"),
    [
        (
            1,
            0.9,
            "Run lenet on 2 devices at a global batch of 64: it reaches 90% validation accuracy 2.0 times as fast",
        ),
        (2, 0.9, "Run lenet on 1 device at a global batch of 32: on 2 it reaches 90% validation accuracy only 1.00"),
        (9, 0.5, "Run lenet on 1 device at a global batch of 32: on 2 it misses the target"),
    ],
)
def test_the_time_to_target_counts_before_a_perfect_throughput(epochs_on_two, accuracy_on_two, said):
    def machine(cell, _):
        speed, is_baseline = 100 * cell.devices * (1 + cell.seed / 1000), cell.devices == 1
        curve = curve_of(cell, speed, arriving_at(1 if is_baseline else epochs_on_two))
        accuracy = (0.9 if is_baseline else accuracy_on_two) + cell.seed / 1e4
        return Result(speed=speed, curve=curve, evaluation={"test_accuracy": accuracy, "test_images": 10_000})

    assert verdict_of(study(LEARN | {"validations_per_epoch": 50}), machine).what_to_run.startswith(said)


def test_a_count_that_learns_worse_is_not_chosen_for_its_speed():
    def machine(cell, _):
        speed, accuracy = 100 * cell.devices + cell.seed / 10, (0.9 if cell.devices < 4 else 0.7) + cell.seed / 1e4
        curve = curve_of(cell, speed, arriving_at(1))
        return Result(speed=speed, curve=curve, evaluation={"test_accuracy": accuracy, "test_images": 100_000})

    experiment = {key: value for key, value in LEARN.items() if key != "target"} | {"devices": [1, 2, 4]}
    screen = first_screen(findings_of(study(experiment), machine))
    assert re.match(r"Run lenet on 2 devices: .* on 4 it learns less from the same data", screen.verdict.what_to_run)
    assert screen.concerns[0].text == "It has 1 set-up with a worse accuracy than the baseline."


def test_with_a_goal_the_verdict_and_the_table_have_the_days_and_the_cost():
    config = study(SWEEP, goal={"samples": 864e5}, hardware=CLUSTER, what_if={"price_per_device_hour": 2})
    screen = first_screen(findings_of(config, efficient({2: 0.95, 4: 0.8, 8: 0.5})))
    # 86.4 million samples at 320 a second are 3.125 days, and 300 GPU-hours.
    assert re.fullmatch(
        r"Run resnet50 on 4 GPUs: it takes about 3\.1[23] days .* costs 600\.", screen.verdict.what_to_run
    )
    (chosen,) = (row for _, rows in screen.table.groups for row in rows if row.is_chosen)
    shown = dict(zip(screen.table.head, (entry.text for entry in chosen.entries), strict=True))
    assert (shown["GPUs"], shown["Samples/s"], shown["Efficiency"], shown["Cost"]) == ("4", "320", "80%", "600")


def test_a_slow_device_is_the_cause_and_the_first_doubt_with_its_fix():
    screen = first_screen(findings_of(WEAK, Cluster(sick_at=(16,), device_slowness=1.5)))
    assert "in doubt (slow device)" in screen.verdict.how_sure
    assert re.search(r"loses 3\d% of the ideal speed, mostly to a slow device \(rank", screen.loss.text)
    assert "--exclude=sick" in screen.concerns[0].fix.config


def test_an_unfinished_study_says_so_and_one_count_gives_no_advice():
    lab = Lab(efficient({2: 0.9}))
    lab.run(study(SWEEP | {"devices": 1}))
    alone = first_screen(gather(lab.plan(study(SWEEP | {"devices": 1})), driver_running=False))
    assert (alone.verdict.what_to_run, alone.plots) == ("On 1 device, resnet50 processes 100 samples/s.", [])
    lab.run(study(SWEEP | {"devices": [1, 2]}))
    partly = first_screen(gather(lab.plan(study(SWEEP)), driver_running=False))
    assert partly.verdict.how_sure.startswith("That may change, as the study is not finished")


@pytest.mark.parametrize("result", [Result(evaluation={}), Result(status="diverged")], ids=["no score", "diverged"])
def test_a_batch_study_without_a_score_recommends_no_batch(result):
    experiment = {key: value for key, value in LEARN.items() if key != "devices"}
    experiment |= {"simulate": True, "global_batch": [32, 128], "lr_rule": "none"}
    assert verdict_of(study(experiment), lambda cell, _: result).what_to_run == "Nothing can be recommended yet."


def test_every_kind_of_doubt_has_a_short_sentence_of_its_own():
    sentences = {plainly(kind) for kind in DoubtKind}
    assert (len(sentences), max(len(sentence.split()) for sentence in sentences) <= 12) == (len(DoubtKind), True)


def random_study(seed):
    draw = np.random.default_rng(seed)
    exponents = {model: draw.uniform(0.3, 1) for model in ("lenet", "alexnet", "resnet50")}
    noise, lost = draw.choice([0.005, 0.2]), draw.choice([0, 0.15])

    def machine(cell, _):
        speed = 100 * cell.devices ** exponents[cell.model] * draw.lognormal(0, noise)
        if draw.random() < lost:
            return Result(status=str(draw.choice(["failed", "out_of_memory"])))
        if not cell.measures_convergence:
            return Result(speed=speed)
        return Result(speed=speed, curve=curve_of(cell, speed, arriving_at(draw.uniform(1, 4.5))))

    repeats = int(draw.choice([1, 3]))
    experiments = {"speed": SWEEP | {"model": list(exponents)[seed % 3 :], "repeats": repeats}}
    experiments["speed"] |= [
        {},
        {"scaling": ["weak", "strong"]},
        {"global_batch": [64, 128]},
        {"sync": ["allreduce", "ps"]},
    ][seed % 4]
    if draw.random() < 0.5:
        experiments["learn"] = LEARN | {"devices": [1, 2, 4], "repeats": repeats, "validations_per_epoch": 10}
    top = [{}, {"what_if": {"devices": [16, 32]}}, {"goal": {"samples": 1e9}}][int(draw.integers(3))]
    return findings_of({"experiments": experiments} | top, machine)


@pytest.mark.parametrize("seed", range(24))
def test_any_study_has_two_sentences_that_name_their_doubts_and_the_terminal_ends_as_the_page_begins(seed):
    findings = random_study(seed)
    screen, page, printed = first_screen(findings), Page.of(findings), terminal_summary(findings)
    verdict = screen.verdict
    assert len(re.findall(r"\.(?: |$)", str(verdict))) == 2
    assert not verdict.doubts or re.search("in doubt|not certain|may change|nothing shows", verdict.how_sure)
    assert str(verdict) in page.text
    assert str(verdict) in " ".join(printed.split())
    last_row = [entry.text for entry in screen.table.groups[-1][1][-1].entries]
    assert " ".join(last_row) in " ".join(" ".join(printed.splitlines()[-2:]).split())
    assert not {"nan", "~nan", "nan%", "inf", "None"} & set(f"{page.text} {printed}".replace(".", " ").split())
    assert page.broken_links == []
    concerns = " ".join(f"{concern.text} {concern.fix.words}" for concern in screen.concerns)
    assert len(f"{verdict} {screen.loss.text if screen.loss else ''} {concerns}".split()) < MOST_WORDS


def test_a_note_is_written_once_and_what_was_not_measured_has_no_section_and_no_check():
    findings = findings_of(study(SWEEP | {"repeats": 1}), efficient({2: 0.9, 4: 0.8, 8: 0.7}))
    page = Page.of(findings)
    assert page.root.text_content().count("one repeat gives no interval") == 1
    assert page.section("throughput").count("[In doubt, one repeat") == 4
    assert [page.section(name) for name in ("parity", "target", "batch", "what_if")] == [""] * 4
    assert "the time to a target" in page.part("not-measured")
    assert "Sooner at the target" not in page.part("checks")
    assert "Input wait" not in page.rows("scaling")[0]


def learner(epochs_needed, accuracy):
    """It scales perfectly."""

    def machine(cell, _):
        speed = 100 * cell.devices * (1 + cell.seed / 1000)
        curve = curve_of(cell, speed, arriving_at(epochs_needed(cell)))
        scores = {"test_accuracy": accuracy(cell) + cell.seed / 1e4, "test_images": 100_000}
        return Result(speed=speed, curve=curve, evaluation=scores)

    return machine


@pytest.mark.parametrize("top", [{}, {"goal": {"samples": 1e8}}], ids=["by the target", "by the goal"])
@pytest.mark.parametrize(
    "machine",
    [
        learner(lambda cell: 9 if cell.devices == 4 else 1, lambda cell: 0.9),
        learner(lambda cell: 1, lambda cell: 0.7 if cell.devices == 4 else 0.9),
    ],
    ids=["misses the target", "ends worse"],
)
def test_a_count_that_does_not_learn_is_never_chosen(machine, top):
    experiment = LEARN | {"devices": [1, 2, 4], "scaling": "strong", "validations_per_epoch": 50}
    assert verdict_of(study(experiment, **top), machine).what_to_run.startswith("Run lenet on 2 devices")


@pytest.mark.parametrize(("failing", "chosen"), [(1, 4), (8, 4)])
def test_a_count_whose_cells_all_failed_puts_the_verdict_in_doubt_and_the_others_are_still_judged(failing, chosen):
    sound = efficient({2: 1, 4: 0.95, 8: 0.4})
    verdict = verdict_of(
        study(SWEEP), lambda cell, _: Result(status="failed") if cell.devices == failing else sound(cell, _)
    )
    assert verdict.what_to_run.startswith(f"Run resnet50 on {chosen} devices")
    assert "in doubt (failed" in verdict.how_sure


def speeds(sync, by_count):
    rows = (
        f"resnet50,{sync},{count},32,{speed * noise}\n"
        for count, speed in by_count.items()
        for noise in (0.995, 1, 1.005)
    )
    return "".join(rows)


HEAD = "model,sync,devices,batch_per_device,samples_per_second\n"
STARTS_HIGH = HEAD + speeds("ring", {1: 100, 2: 190, 4: 360, 8: 400}) + speeds("ps", {32: 500, 64: 510})
FALLS_BACK = HEAD + speeds("ring", {1: 100, 2: 190, 4: 380, 8: 300, 16: 310})
SLOW_BASELINE = HEAD + speeds("ring", {1: 50, 2: 195, 4: 380, 8: 590, 16: 600})
COLLAPSES = (
    "model,devices,global_batch,samples_per_second,accuracy\n"
    "resnet50,8,256,800,76.3\nresnet50,256,8192,24000,76.2\nresnet50,1024,32768,90000,66.0\n"
)
EPOCH_TIMES = "GPUs,Epoch time (s)\n1,1000\n2,520\n4,300\n8,250\n"


@pytest.mark.parametrize(
    ("table", "flags", "said"),
    [
        (STARTS_HIGH, "", "on 4 devices"),
        (STARTS_HIGH, "--samples 1e9", "on 4 devices"),
        (FALLS_BACK, "--baseline-devices 8", "on 4 devices"),
        (FALLS_BACK, "--baseline-devices 8 --samples 1e9", "on 4 devices"),
        (HEAD + speeds("ring", {1: 100, 4: 150, 8: 200, 16: 390}), "--baseline-devices 8", "on 16 devices"),
        (SLOW_BASELINE, "", r"on 8 devices.* in doubt \(above ideal"),
        (COLLAPSES, "", "on 256 devices.* on 1,024 it learns less"),
        (COLLAPSES, "--samples 1e8", "on 256 devices"),
        (EPOCH_TIMES, "", "on 4 devices: it takes 300 s an epoch"),
        (EPOCH_TIMES, "--epochs 90", r"on 4 devices: it takes about 7\.50 h for 90 epochs"),
    ],
    ids=lambda value: value if "\n" not in value else "table",
)
def test_a_published_table_gets_the_count_that_a_reader_would_choose(tmp_path, monkeypatch, capsys, table, flags, said):
    monkeypatch.setattr("scalestudy.report.folder.MOST_PLOTS", 0)
    (tmp_path / "table.csv").write_text(table)
    assert main(["audit", str(tmp_path / "table.csv"), "--out", str(tmp_path / "out"), *flags.split()]) == 0
    assert re.search(rf"Run \S+ {said}", " ".join(capsys.readouterr().out.split()))
