import gzip

import pytest

SIZES = ("scaling", "devices", "speedup")


def test_weak_and_strong_scaling_follow_from_the_batches(imports):
    rows = (100, "1,8,4"), (380, "4,8,4"), (300, "4,8,1"), (190, "2,8,4"), (500, "8,16,4")
    assert imports(imports.runs("devices,batch_per_device,accumulation", *rows), *imports.by_pattern) == 0
    assert sorted(imports.rows("scaling", *SIZES, "global_batch")) == [
        *(("mixed", 1, 1, 32), ("mixed", 8, 5, 512), ("strong", 1, 1, 32), ("strong", 4, 3, 32)),
        *(("weak", 1, 1, 32), ("weak", 2, 1.9, 64), ("weak", 4, 3.8, 128)),
    ]
    assert len(imports.table("cells")) == 5


def test_without_batches_neither_is_claimed_unless_the_user_says(imports):
    table = imports.runs("devices", (100, "1"), (180, "2"))
    assert imports(table, *imports.by_pattern) == 0
    assert imports.rows("scaling", *SIZES) == [("unknown", 1, 1), ("unknown", 2, 1.8)]
    assert "so this may be weak or strong scaling" in imports.page
    assert imports(table, *imports.by_pattern, "--scaling", "strong") == 0
    assert imports.rows("scaling", *SIZES) == [("strong", 1, 1), ("strong", 2, 1.8)]


def test_a_stated_scaling_must_fit_the_batches(imports):
    table = imports.runs("devices,batch,scaling", (100, "1,32,strong"), (180, "2,32,strong"))
    assert imports(table, *imports.by_pattern) == 1
    assert "1.log is listed as strong scaling, but has a global batch of 64" in imports.told


def test_the_baseline_is_the_fewest_devices_and_that_is_said(imports):
    table = imports.runs("devices", (800, "8"), (1500, "16"), (2400, "32"))
    assert imports(table, *imports.by_pattern) == 0
    assert imports.rows("scaling", "devices", "efficiency") == [(8, 1), (16, 0.938), (32, 0.75)]
    assert all("fewest devices, 8" in text for text in (imports.told, imports.page))
    assert imports(table, *imports.by_pattern, "--baseline-devices", "16") == 0
    assert (32, 1.6) in imports.rows("scaling", "devices", "speedup")
    assert imports(table, *imports.by_pattern, "--baseline-devices", "1") == 1
    assert "the baseline is missing" in imports.told


def test_any_other_axis_parts_series_and_is_a_column(imports):
    rows = (100, "1,fp32,a"), (190, "2,fp32,a"), (200, "1,bf16,a"), (300, "2,BF16,a")
    assert imports(imports.runs("devices,precision,status", *rows), *imports.by_pattern) == 0
    assert imports.rows("scaling", "precision", "param_status", "speedup")[1::2] == [
        ("fp32", "a", 1.9),
        ("bf16", "a", 1.5),
    ]


def test_a_learning_rate_may_grow_along_a_series(imports):
    assert imports(imports.runs("devices,lr", (100, "1,0.1"), (190, "2,0.2")), *imports.by_pattern) == 0
    assert imports.rows("cells", "lr") == [(0.1,), (0.2,)]
    assert imports.rows("scaling", "speedup") == [(1,), (1.9,)]


def test_one_device_is_the_baseline_of_every_sync(imports):
    rows = (100, "1,,V100"), (360, "4,ddp,V100"), (320, "4,fsdp,V100")
    assert imports(imports.runs("devices,sync,device", *rows), *imports.by_pattern) == 0
    assert imports.rows("scaling", "sync", "speedup") == [("ddp", 1), ("ddp", 3.6), ("fsdp", 1), ("fsdp", 3.2)]
    assert imports.rows("syncs", "sync", "rank") == [("ddp", 1), ("fsdp", 2)]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("devices,nodes", ["1,1", "8,1", "8,2"]),
        ("devices,batch_per_device,accumulation", ["1,8,2", "8,8,2", "8,16,1"]),
        ("devices,sequence_length", ["1,512", "8,512", "8,1024"]),
    ],
)
def test_runs_of_one_size_that_ran_otherwise_are_no_repeats(imports, header, rows):
    assert imports(imports.runs(header, *zip((100, 700, 500), rows, strict=True)), *imports.by_pattern) == 0
    points = imports.table("scaling").query("devices == 8")
    assert points[["samples_per_second", "repeats"]].round().to_numpy().tolist() == [[700, 1], [500, 1]]
    assert points["series"].nunique() == 2


def test_samples_and_tokens_have_no_ratio(imports):
    assert imports(imports.runs("devices,unit", (100, "1,samples"), (90000, "2,tokens")), *imports.by_pattern) == 0
    assert imports.rows("scaling", "unit", "speedup") == [("samples", 1), ("tokens", 1)]
    assert "Those have no ratio" in imports.told


def test_a_speed_is_turned_into_tokens_only_if_its_line_says_that_it_counts_samples(imports):
    paths = [imports.log("run-1gpu.log", 1000)]
    paths.append(imports.save("run-2gpu.log", [f"{line} samples/s" for line in imports.lines(19)]))
    assert imports(*paths, *imports.by_path, *imports.by_pattern, "--unit", "tokens", "--sequence-length", "100") == 0
    assert imports.rows("scaling", "unit", "samples_per_second") == [("tokens", 1000), ("tokens", 1900)]


def test_equal_set_ups_are_repeats_and_copies_are_not(imports):
    lines = imports.lines(100)
    paths = [imports.save("run-1gpu-a.log", lines), imports.log("run-1gpu-b.log", 100), "run-1gpu-a.log"]
    paths.append(imports.save("run-1gpu-c.log.gz", gzip.compress("\r\n".join([*lines, ""]).encode("utf-16"))))
    assert imports(*paths, *imports.by_path, *imports.by_pattern) == 0
    assert imports.rows("scaling", "repeats") == [(2,)]
    assert "run-1gpu-a.log is left out: it is listed twice" in imports.told
    assert "run-1gpu-c.log.gz</code> is no repeat: it is the run run-1gpu-a.log again" in imports.page


def test_one_log_under_two_device_counts_is_doubted(imports):
    lines = imports.lines(100)
    paths = [imports.save(f"run-{count}gpu.log", lines) for count in (1, 2)]
    assert imports(*paths, *imports.by_path, *imports.by_pattern) == 0
    assert "run-2gpu.log has the same content as run-1gpu.log" in imports.printed


def test_a_speed_with_no_scope_is_doubted_and_one_devices_is_multiplied(imports):
    words = imports.runs("devices", (100, "1"), (90, "4")), "--metrics", imports.pattern
    assert imports(*words) == 0
    assert "unclear_output" in imports.table("scaling")["doubts"][1]
    assert "--metrics-scope device" in imports.printed
    assert imports(*words, "--metrics-scope", "device") == 0
    assert imports.rows("scaling", "speedup", "doubts")[1] == (3.6, "one_repeat")
