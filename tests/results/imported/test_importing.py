import json
import shutil

import pytest
from pages import Page
from playwright.sync_api import sync_playwright
from support import SPEED, store_result
from trainer_logs import write_events

import scalestudy
from scalestudy.cli.main import main
from scalestudy.results.columns import TABLES


def trainer_state(devices, seconds, seed=0, steps=100, accumulation=2):
    """Of a Trainer with 8 samples in a pass, which evaluates four times for a second."""
    history = [
        {"step": step, "epoch": step / 100, "eval_loss": 50 / step + seed / 20, "eval_runtime": 1.0}
        for step in range(25, steps + 1, 25)
    ]
    if steps == 100:
        runtime, batch = seconds + 4, 8 * accumulation * devices
        speeds = {"train_samples_per_second": 100 * batch / runtime, "train_steps_per_second": 100 / runtime}
        history.append({"step": 100, "epoch": 1.0, "train_runtime": runtime, "train_loss": 1.0, **speeds})
    return json.dumps({"global_step": steps, "max_steps": 100, "train_batch_size": 8, "log_history": history})


def mlperf_log(seconds_an_epoch, speed, accuracies):
    def line(seconds, key, value=None, **metadata):
        event = {"time_ms": 1000 * (5000 + seconds), "key": key, "value": value, "metadata": metadata}
        return f":::MLLOG {json.dumps(event)}"

    lines = [line(0, "run_start")]
    for epoch, accuracy in enumerate(accuracies, start=1):
        lines.append(line(epoch * seconds_an_epoch, "throughput", speed, epoch_num=epoch))
        lines.append(line(epoch * seconds_an_epoch, "eval_accuracy", accuracy, epoch_num=epoch))
    return lines


def test_imported_runs_get_every_table_and_can_be_loaded_compared_and_predicted_from(imports, plots, capsys):
    def table(slowdown):
        speeds = {1: 100, 2: 190, 4: 360}
        rows = [(speeds[count] * noise / slowdown, f"{count},32") for count in speeds for noise in (0.99, 1, 1.01)]
        return imports.runs("devices,batch_per_device", *rows)

    assert imports(table(1), *imports.by_pattern, "--devices", "8", "--compute-speedup", "2") == 0
    assert {f"{name}.csv" for name in TABLES} <= {path.name for path in (imports.folder / "out").iterdir()}
    assert (imports.folder / "out/figures/throughput-1.svg").exists()
    assert "Nothing was run or timed" in imports.page
    assert "drained at both ends" not in imports.page
    assert "Where is the rest lost" not in imports.page
    results = scalestudy.load("out")
    assert results.diagnosis["evidence"].tolist() == ["not recorded"] * 3
    assert results.cells["path"].tolist() == [str(imports.folder / f"{place}.log") for place in range(9)]
    assert {*results.cells["basis"], *results.scaling["basis"]} == {"imported"}
    assert results.scaling["speedup"].tolist() == pytest.approx([1, 1.9, 3.6], rel=1e-3)
    assert results.scaling["step_seconds"][2] == pytest.approx(128 / 360, rel=1e-3)
    assert len(results.predictions) == 2
    (at_eight,) = results.predict(devices=8)["samples_per_second"]
    assert 360 < at_eight < 800
    for source in ("out", "out/scaling.csv", "out/study.h5"):
        assert main(["predict", source, "--devices", "8"]) == 0
        assert f"program,8,{at_eight:.6g}," in capsys.readouterr().out
    assert imports(table(1.5), *imports.by_pattern, out="slower") == 0
    assert (main(["compare", "out", "slower"]), main(["compare", "slower", "out"])) == (3, 0)


def test_the_advice_on_an_unknown_network_is_one_that_an_import_can_follow(imports, plots):
    table = imports.runs("devices,batch_per_device", (100, "1,32"), (190, "2,32"), (360, "4,32"))
    assert imports(table, *imports.by_pattern, "--devices", "16", "--devices-per-node", "4") == 0
    assert "Import runs on more nodes, and give their" in imports.page
    assert "measure: network" not in imports.page + (imports.folder / "out/predictions.csv").read_text()


def test_what_cannot_be_read_is_named_and_the_rest_are_used(imports):
    causes = {
        imports.save("run-2gpu-empty.log", ""): "it is empty",
        imports.save("run-2gpu-oom.log", ["CUDA out of memory"]): "CUDA out of memory",
        imports.save("run-2gpu.log.gz", b"\x1f\x8b\x08\0\0"): "ended before",
        imports.save("run-2gpu.bin", bytes(range(256))): "it does not end in text",
        imports.save("run-2gpu-zero.log", ["step 9 speed 0 img/s"]): "not above zero",
        imports.save("run-2gpu/model.pt", "").partition("/")[0]: "the folder has no log",
        "run-2gpu-gone.log": "does not exist",
        imports.log("other.log", 5): "does not match",
    }
    good = imports.log("run-1gpu.log", 100), imports.log("run-2gpu.log", 150)
    assert imports(*causes, *good, *imports.by_path, *imports.by_pattern) == 0
    assert imports.rows("scaling", "speedup", "repeats") == [(1, 1), (1.5, 1)]
    for name, cause in causes.items():
        assert cause in next(line for line in imports.told.splitlines() if f" {name} cannot be read" in line)
        assert cause in imports.page.partition(f"{name}</code> cannot be read")[2].partition("</li>")[0]
    assert imports(*causes, *imports.by_path, *imports.by_pattern, out="none") == 1
    assert not (imports.folder / "none").exists()


def test_a_trainers_folder_file_and_checkpoint_are_one_run(imports):
    imports.save("run-1gpu/trainer_state.json", trainer_state(1, 16))
    imports.save("run-1gpu/merges.txt", "a b\n")
    checkpoint = imports.save("run-1gpu/checkpoint-75/trainer_state.json", trainer_state(1, 16, steps=75))
    copy = imports.save("run-1gpu-copy.json", trainer_state(1, 16, steps=75).encode("utf-16"))
    renamed = imports.save("state-run-4gpu.json", trainer_state(4, 20))
    assert imports(checkpoint, copy, "run-1gpu", renamed, *imports.by_path) == 0
    assert imports.rows("cells", "cell", "scaling", "global_batch", "samples_per_second", "val_loss") == [
        *(("run-1gpu", "weak", 16, 100, 0.5), ("state-run-4gpu.json", "weak", 64, 320, 0.5))
    ]
    assert scalestudy.load("out").curve("run-1gpu")["step"].tolist() == [25, 50, 75, 100]


@pytest.mark.parametrize("flags", [(), ("--batch-per-device", "8"), ("--accumulation", "2")])
def test_a_trainers_state_tells_the_micro_batch_from_the_accumulation(imports, flags):
    assert imports(imports.save("run-2gpu.json", trainer_state(2, 16)), *imports.by_path, *flags) == 0
    assert imports.rows("cells", "batch_per_device", "accumulation", "global_batch") == [(8, 2, 32)]
    assert "batch_conflict" not in imports.table("cells")["doubts"][0]


def test_a_micro_batch_that_the_trainer_did_not_use_is_doubted(imports):
    path = imports.save("run-2gpu.json", trainer_state(2, 16))
    assert imports(path, *imports.by_path, "--batch-per-device", "16") == 0
    assert "batch_conflict" in imports.table("cells")["doubts"][0]


def test_steps_in_files_without_a_log_are_doubted_until_the_accumulation_is_given(imports):
    write_events(imports.folder / "run-1gpu", 1e9, [(step / 2, step, "train_loss", 1) for step in range(5, 99, 5)])
    flags = *imports.by_path, "--batch-per-device", "8"
    assert imports("run-1gpu", *flags) == 0
    assert imports.rows("cells", "samples_per_second", "doubts") == [(16, "unknown_work")]
    assert imports("run-1gpu", *flags, "--accumulation", "2") == 0
    assert imports.rows("cells", "samples_per_second", "doubts") == [(32, "")]


def test_a_name_or_a_label_that_is_no_text_costs_no_report(imports):
    imports.log("caf\udce9-run.log", 100)
    assert imports(imports.save("RUNS.csv", ["path,devices,model", "caf*.log,1,net\0"]), *imports.by_pattern) == 0
    assert imports.rows("cells", "cell", "model") == [("caf-run.log", "net")]


def test_a_pattern_for_steps_alone_is_told_what_it_lacks(imports):
    assert imports(imports.log("run-1gpu.log", 100), *imports.by_path, "--metrics", r"step (?P<step>\d+)") == 1
    assert "give a pattern for a speed or a step time" in imports.told


def test_a_damaged_file_is_named_by_its_own_path(imports):
    assert imports(imports.save("run-1gpu.json", '{"log_history": ['), *imports.by_path) == 1
    assert "run-1gpu.json cannot be read: it is damaged" in imports.told


@pytest.mark.parametrize(("header", "sizes"), [("devices,global_batch", "2,64"), ("devices,batch", "8,8")])
def test_a_table_that_disagrees_with_its_log_is_doubted(imports, header, sizes):
    imports.save("a/trainer_state.json", trainer_state(2, 16))
    assert imports(imports.save("RUNS.csv", [f"path,{header}", f"a,{sizes}"])) == 0
    assert "batch_conflict" in imports.table("cells")["doubts"][0]
    assert "In doubt, batch conflict" in imports.printed


def test_a_folder_with_the_logs_of_two_runs_is_doubted_but_not_one_with_a_log_for_each_rank(imports):
    for name, speed in {
        "run-1gpu/a.out": 100,
        "run-1gpu/b.out": 50,
        "run-2gpu/r2.log": 190,
        "run-2gpu/r10.log": 191,
    }.items():
        imports.log(name, speed)
    assert imports("run-1gpu", "run-2gpu", *imports.by_path, *imports.by_pattern) == 0
    assert imports.rows("cells", "samples_per_second", "doubts") == [(100, "unclear_output"), (190, "")]


def test_the_time_to_target_is_by_the_logs_own_clock(imports, plots):
    imports.save("logs/run-1gpu.txt", mlperf_log(100, 500, [0.2, 0.5, 0.76, 0.77, 0.78]))
    imports.save("logs/run-4gpu.txt", mlperf_log(30, 1667, [0.1, 0.4, 0.7, 0.76, 0.78]))
    imports.save("logs/run-8gpu.txt", [line for line in mlperf_log(20, 2500, [0] * 5) if "accuracy" not in line])
    table = imports.save("logs/RUNS.csv", ["path,devices", *(f"run-{count}gpu.txt,{count}" for count in (1, 4, 8))])
    assert imports(table, "--target", "val_accuracy=0.75") == 0
    # A log with no validations has not missed the target.
    assert imports.rows("convergence", "devices", "seconds_to_target", "speedup_to_target") == [
        (1, 300, 1),
        (4, 120, 2.5),
    ]
    assert imports.rows("scaling", "speedup")[2] == (5,)
    assert imports.rows("recommendation", "devices", "basis") == [(1, "imported"), (4, "imported")]


def test_scores_with_no_clock_and_no_steps_give_no_time(imports, plots):
    paths = [imports.save(f"run-{count}gpu.log", [f"acc {count}0%", "acc 80%", "acc 90%"]) for count in (1, 2)]
    flags = "--metrics", r"acc (?P<val_accuracy>\d+)", "--target", "val_accuracy>=0.8"
    assert imports(*paths, *imports.by_path, *flags) == 0
    assert imports.table("convergence")["seconds_to_target"].isna().all()
    assert "but the output does not tell when" in Page(imports.page).section("target")


def test_an_import_never_touches_a_study_or_its_own_input(imports, here):
    study = here({"name": "mine", "experiments": {"speed": SPEED}})
    store_result(next(iter(study.cells().values())))
    assert main(["report"]) == 0
    before = {path: path.read_bytes() for path in imports.folder.glob("results/**/*") if path.is_file()}
    table = imports.save("in/cells.csv", ["path,devices", f"../{imports.log('a.log', 100)},1"])
    refusals = {
        "results/mine": "a study's report",
        "results/cells/new": "a study's cells",
        "in": "would replace in/cells",
    }
    for out, cause in (refusals | {"a.log": "is a file"}).items():
        assert imports(table, *imports.by_pattern, out=out) == 1
        assert cause in imports.told
    assert (imports(table, *imports.by_pattern), imports(table, *imports.by_pattern)) == (0, 0)
    assert before == {path: path.read_bytes() for path in imports.folder.glob("results/**/*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.needs("chromium", programs=["chromium"])
def test_names_and_lines_of_logs_stay_text_in_the_page(imports, plots):
    markup = "<img src=x onerror=alert(1)> $a^b$"
    paths = [imports.log(f"{markup} run-{count}gpu.log", 90 * count) for count in (1, 2)]
    paths.append(imports.save("run-4gpu.log", [markup]))
    assert imports(*paths, *imports.by_path, *imports.by_pattern, "--model", markup) == 0
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        page.goto((imports.folder / "out/report.html").as_uri())
        assert page.locator("img").count() == 0
        assert paths[0] in page.locator("#cells").inner_text()
        assert f'its last line is "{markup}"' in page.locator("body").inner_text()
