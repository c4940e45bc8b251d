"""Each table here is made up in the form of published ones. Its truth is worked out by hand."""

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from scalestudy.cli.main import main
from scalestudy.core.errors import StudyError
from scalestudy.results.published.claim import Published
from scalestudy.results.published.counts import counts_in
from scalestudy.results.published.headers import read_header


@pytest.mark.parametrize(
    ("header", "figures", "unit", "speeds"),
    [
        ("tok/s/GPU", "500 450", "tokens", (500, 3600)),
        ("Tokens/GPU/s", "500 450", "tokens", (500, 3600)),
        ("tokens_per_sec_per_gpu", "500 450", "tokens", (500, 3600)),
        ("TPS/GPU", "500 450", "tokens", (500, 3600)),
        ("TGS", "500 450", "tokens", (500, 3600)),
        ("Per-device throughput (k tokens/s)", "5 4.5", "tokens", (5000, 36000)),
        ("Throughput (Mtok/s)", "0.5 3", "tokens", (5e5, 3e6)),
        ("WPS", "500 3000", "words", (500, 3000)),
        ("Throughput [atoms/ms]", "2 14", "atoms", (2000, 14000)),
        ("Throughput (TFLOP/s/GPU)", "300 250", "TFLOP", (300, 2000)),
        ("TFLOPS", "300 250", "TFLOP", (300, 2000)),
        ("PFLOP/s", "0.3 2", "TFLOP", (300, 2000)),
        ("images/min", "600 4200", "samples", (10, 70)),
        ("imagesPerSecond", "12.5M 80M", "samples", (12.5e6, 80e6)),
        ("img/s (batch size 32 per GPU)", "100 700", "samples", (100, 700)),
        ("YOLO-M img/s", "100 700", "samples", (100, 700)),
        ("Throughput (mean ± std)", "100±2 700±9", "samples", (100, 700)),
        ("Throughput (speedup)", "100(1x) 700(7x)", "samples", (100, 700)),
        ("Samples per second", "50 45*8", "samples", (50, 360)),
        ("sec/kimg", "9-11 1.5-2.5", "samples", (100, 500)),
        ("Time per 1000 images (s)", "10 2", "samples", (100, 500)),
        ("Time for 1M tokens (sec)", "100 20", "tokens", (1e4, 5e4)),
        ("Billion tokens/day", "0.864 4.32", "tokens", (1e4, 5e4)),
        ("Throughput (10^6 tokens/s)", "1 5", "tokens", (1e6, 5e6)),
        ("Speed (x10³ img/s)", "1 5", "samples", (1e3, 5e3)),
        ("tokens_per_second_k", "1 5", "tokens", (1e3, 5e3)),
        ("GFLOPS", "1000 5000", "TFLOP", (1, 5)),
        ("Throughput", "100(tok/s/GPU) 90(tok/s/GPU)", "tokens", (100, 720)),
        ("Time (m)", "10 2", "runs", (1 / 600, 1 / 120)),
        ("Time", "2h30 0h30", "runs", (1 / 9000, 1 / 1800)),
        ("Time", "1d 4:00", "runs", (1 / 86400, 1 / 14400)),
        ("Epoch time (s)", "400 80", "epochs", (1 / 400, 1 / 80)),
        ("min/epoch", "10 2", "epochs", (1 / 600, 1 / 120)),
        ("Time to train", "5h20min 50min", "runs", (1 / 19200, 1 / 3000)),
        ("Wall time (hh:mm)", "5:20 0:50", "runs", (1 / 19200, 1 / 3000)),
        ("COCO", "20:00 3:20", "runs", (1 / 1200, 1 / 200)),
        ("Speed (ms/step)", "800 125", "steps", (1.25, 8)),
        ("Speed", "2s/it 4it/s", "steps", (0.5, 4)),
    ],
)
def test_a_speed_keeps_its_unit_and_is_that_of_all_devices(saved, header, figures, unit, speeds):
    one, eight = figures.split()
    rows = Published.read([saved(f"GPUs,{header}\n1,{one}\n8,{eight}")], None).speeds
    assert [(row.devices, row.unit) for row in rows] == [(1, unit), (8, unit)]
    assert [row.per_second for row in rows] == pytest.approx(speeds)


FORMS = {
    "nodes and their devices": (
        "num_nodes,gpu_num_per_node,throughput\n1,1,100\n1,8,700\n2,8,1200",
        {"table, weak": {1: 1, 8: 7, 16: 12}},
    ),
    "each node's devices under a plain header": (
        "nodes,GPUs,img/s\n1,1,100\n1,8,700\n4,8,2400",
        {"table, weak": {1: 1, 8: 7, 32: 24}},
    ),
    "a speed for each node": (
        "nodes,GPUs,img/s per node\n1,4,400\n4,16,350",
        {"table, weak": {4: 1, 16: 3.5}},
    ),
    "sizes beside models": (
        "| node num | device num | tasks | Left | Right |\n|--|--|--|--|--|\n"
        "| 1 | 1 | 1 | 50 | 20 |\n| 1 | 8 | 8 | 350 | 120 |\n| 4 | 32 | 32 | 1400 | 500 |",
        {"Left, weak": {1: 1, 8: 7, 32: 28}, "Right, weak": {1: 1, 8: 6, 32: 25}},
    ),
    "figures that are no speeds beside a model": (
        "GPUs,Left,mAP,BLEU,warm steps\n1,50,70.1,27,500\n8,350,69.8,27.2,500",
        {"Left, weak": {1: 1, 8: 7}},
    ),
    "no row on one device": (
        "nodes,GPUs,tok/s/GPU,MFU\n4,16,1000,30%\n16,64,900,27%",
        {"table, weak": {16: 1, 64: 3.6}},
    ),
    "a baseline for each model": (
        "model,GPUs,speed\nsmall,1,10\nsmall,8,70\nlarge,8,5\nlarge,16,9",
        {"small, weak": {1: 1, 8: 7}, "large, weak": {8: 1, 16: 1.8}},
    ),
    "accumulation": (
        "Batch / GPU,Grad accumulation,GPUs,Throughput\n16,4,1,100\n16,1,4,390\n8,1,8,650",
        {"table, strong": {1: 1, 4: 3.9, 8: 6.5}},
    ),
    "steps with each device's batch": (
        "GPUs,batch per GPU,s/step\n1,32,0.4\n8,32,0.5",
        {"table, weak": {1: 1, 8: 6.4}},
    ),
    "steps with a batch that can only be global": (
        "GPUs,batch size,s/step\n1,256,2.4\n8,256,0.4",
        {"table, strong": {1: 1, 8: 6}},
    ),
    "steps under a title": ("Weak scaling\nGPUs,step time (ms)\n1,400\n8,500", {"table, weak": {1: 1, 8: 6.4}}),
    "steps with their tokens": (
        "GPUs,tokens per step,iteration time (s)\n8,0.5M,2\n32,2M,2.5",
        {"table, weak": {8: 1, 32: 3.2}},
    ),
    "two batches in a cell": (
        "GPUs,Batch / GPU,Throughput - FP32,Throughput - mixed precision\n"
        "1,64 (FP32) / 128 (AMP),100,300\n8,8 (FP32) / 128 (AMP),500,2100",
        {"FP32, strong": {1: 1, 8: 5}, "mixed precision, weak": {1: 1, 8: 7}},
    ),
    "units in the cells": (
        "Model,GPUs,TF32,Throughput - AMP\nnet,1,100 img/s,200 img/s\nnet,8,760 img/s,1300 img/s",
        {"net, TF32, weak": {1: 1, 8: 7.6}, "net, AMP, weak": {1: 1, 8: 6.5}},
    ),
    "one run in several units": (
        "Model,GPUs,Throughput (S/s),Throughput (T/s),step time,eval samples/s\n7b,1,2,5000,1.6,9\n7b,8,19,39000,1.7,9",
        {"7b, weak": {1: 1, 8: 7.8}},
    ),
    "a comma that the speedup decides": (
        "GPUs;samples/s;speed-up\n1;800;1.00\n2;1,200;1.50",
        {"table, weak": {1: 1, 2: 1.5}},
    ),
    "machines' names": ("machine,GPUs,img/s\nada,1,40\nada,2,70", {"table, weak": {1: 1, 2: 1.75}}),
    "counts with a device's name": (
        "devices,time\n8 V100s,6h\n32 V100s,2h\n8 A100s,3h\n16 x A100,2h",
        {"table, V100, weak": {8: 1, 32: 3}, "table, A100, weak": {8: 1, 16: 1.5}},
    ),
    "counts in a label": (
        "NAME,FPS,Epochs\n1p-GPU,50,1\n1p-NPU,60,1\n8p-GPU,350,90\n8p-NPU,360,90",
        {"table, GPU, weak": {1: 1, 8: 7}, "table, NPU, weak": {1: 1, 8: 6}},
    ),
    "one baseline for two strategies": (
        "Strategy,GPUs,img/s\nsingle GPU,1,100\nDDP x2,2,190\nDDP x4,4,360\nFSDP x4,4,300",
        {"table, DDP, weak": {1: 1, 2: 1.9, 4: 3.6}, "table, FSDP, weak": {1: 1, 4: 3}},
    ),
    "a setting that no two rows need": (
        "depth,GPUs,batch per GPU,img/s\n18,1,64,100\n18,8,32,600\n50,1,32,40\n50,8,16,200",
        {"table, 18, mixed": {1: 1, 8: 6}, "table, 50, mixed": {1: 1, 8: 5}},
    ),
    "a column for each count of nodes": ("Model,1 node,4 nodes\nmoe,100,350", {"moe, weak": {1: 1, 4: 3.5}}),
    "times for each count": ("Training time (hours)\nmodel,1 GPU,8 GPUs\nvgg,30,5", {"vgg, weak": {1: 1, 8: 6}}),
    "two rows of header": (
        "GPUs,AlexNet,,VGG,\n,img/s,speedup,img/s,speedup\n1,100,1,10,1\n8,500,5,70,7",
        {"AlexNet, weak": {1: 1, 8: 5}, "VGG, weak": {1: 1, 8: 7}},
    ),
    "counts below their header": (",GPUs,,\nModel,1,2,4\nvgg,100,190,360", {"vgg, weak": {1: 1, 2: 1.9, 4: 3.6}}),
    "units below their headers": ("GPUs,Throughput\n#,(tok/s/GPU)\n1,100\n8,90", {"table, weak": {1: 1, 8: 7.2}}),
    "runs in columns": (
        "| GPUs | 1 | 4 |\n|--|--|--|\n| img/s | 100 | 360 |\n| memory (GB) | 12 | 13 |",
        {"table, weak": {1: 1, 4: 3.6}},
    ),
    "metrics in rows": (
        "Metric,1 GPU,4 GPUs\nEpoch time (s),90,30\nMemory (GB),12,13",
        {"table, weak": {1: 1, 4: 3}},
    ),
    "a column of metrics": (
        "Model,Metric,1 GPU,4 GPUs\nvgg,images/s,100,300\nvgg,memory,12,13",
        {"vgg, weak": {1: 1, 4: 3}},
    ),
    "headings among the rows": (
        "GPUs,speed\nSynthetic\n1,10\n8,70\nReal data\nGPUs,speed\n1,8\n8,40",
        {"table, Synthetic, weak": {1: 1, 8: 7}, "table, Real data, weak": {1: 1, 8: 5}},
    ),
    "a README's markup": (
        "|\tModel\t|\tGPUs<br>A100\t|\t**img/s** <sup>[1](#note)</sup>\t|\n|:-:|:-:|--:|\n"
        "|\t[vgg](a.md)\t|\t1&times;\t|\t`1,000`\t|\n|\t|\t8&times;\t|\t**7,000** \\*\t|",
        {"vgg, weak": {1: 1, 8: 7}},
    ),
    "a time beside a cost": (
        "GPUs,Training time (h),GPU-hours,Total TFLOP,Points\n8,10,80,900,3\n64,2.5,160,900,7",
        {"table, weak": {8: 1, 64: 4}},
    ),
    "a setting under a result's name": (
        "GPUs,images/sec,bandwidth,state\n1,100,10GbE,warm\n16,900,10GbE,warm\n1,100,100GbE,warm\n16,1500,100GbE,warm",
        {"table, 10GbE, weak": {1: 1, 16: 9}, "table, 100GbE, weak": {1: 1, 16: 15}},
    ),
    "strategies under the header run": (
        "run,GPUs,step time (s)\nsingle GPU,1,8\nnaive,4,2.5\noverlapped,4,2",
        {"table, naive, strong": {1: 1, 4: 3.2}, "table, overlapped, strong": {1: 1, 4: 4}},
    ),
    "words for the scale": (
        "Setup,GPUs,img/s\nSingle GPU,1,10\nSingle Node,4,35\nMulti-Node,8,67\nMulti-Node,16,120",
        {"table, weak": {1: 1, 4: 3.5, 8: 6.7, 16: 12}},
    ),
    "a baseline that the speedups show": (
        "servers,GPUs,img/s,speedup\nlocal,1,100,1\nlocal,2,150,1.5\nremote,2,120,1.2\nremote,4,200,2",
        {"table, local, weak": {1: 1, 2: 1.5}, "table, remote, weak": {1: 1, 2: 1.2, 4: 2}},
    ),
    "models that are named like counts": (
        "model,GPUs,img/s\nNet x1,1,100\nNet x1,2,190\nNet x2,1,50\nNet x2,2,90",
        {"Net x1, weak": {1: 1, 2: 1.9}, "Net x2, weak": {1: 1, 2: 1.8}},
    ),
    "a compiled model beside an eager one": (
        "Strong scaling\nGPUs,img/s eager,img/s compiled\n1,100,150\n4,#DIV/0!,300\n8,700,900",
        {"eager, strong": {1: 1, 8: 7}, "compiled, strong": {1: 1, 4: 2, 8: 6}},
    ),
    "runs that do different work": (
        "GPUs,Images,Time (s)\n1,1000,100\n4,4000,70",
        {"table, 1000, weak": {1: 1}, "table, 4000, weak": {4: 1}},
    ),
    "runs that stopped early": (
        "GPUs,img/s,status\n1,100,Completed\n2,20,incomplete\n4,360,Completed\n8,41,not finished",
        {"table, weak": {1: 1, 4: 3.6}},
    ),
    "a tracker's export": (
        "Name,State,Created,Runtime,world_size,train/samples_per_second,train/steps_per_second,train/loss\n"
        "calm-sea-1,finished,2024-05-01,611,1,100,3.1,2.31\nwarm-sky-2,finished,2024-05-01,190,4,360,2.8,2.33\n"
        "odd-bee-3,crashed,2024-05-02,12,8,41,0.2,9.5\nnew-fox-4,finished,2024-05-02,99,8,700,2.7,2.35\n"
        "old-elk-5,finished,2024-05-03,98,8,700,2.7,2.34",
        {"table, weak": {1: 1, 4: 3.6, 8: 7}},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_is_read_as_it_stands(speedups, form):
    text, truth = FORMS[form]
    assert speedups(text) == truth


def test_a_table_with_its_counts_in_a_row_is_read_to_its_end(speedups):
    models = [f"net{number}" for number in range(60)]
    text = "GPUs,1,8\n" + "\n".join(f"{model},110,770" for model in models)
    assert speedups(text) == {f"{model}, weak": {1: 1, 8: 7} for model in models}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "table.html",
            "<table><tr><th rowspan=2>Model</th><th colspan=2>images/sec</th></tr>"
            "<tr><th>1 GPU</th><th>8 GPUs</th></tr>"
            "<tr><td>vgg</td><td>1,000</td><td>7,000</td></tr></table>",
        ),
        (
            "table.rst",
            "===== ==== =====\nModel GPUs img/s\n===== ==== =====\nvgg   1    1000\nvgg   8    7000\n===== ==== =====",
        ),
    ],
)
def test_a_table_in_a_page_is_read(speedups, name, text):
    assert speedups(text, name=name) == {"vgg, weak": {1: 1, 8: 7}}


def test_a_workbook_with_merged_cells_is_read(tmp_path):
    book = openpyxl.Workbook()
    rows = [
        ["Our runs"],
        ["Model", "GPUs", "tokens/s"],
        [None, None, "FP16", "FP8"],
        ["gpt", 1, 100, 150],
        [None, 8, 700, 900],
    ]
    for row in rows:
        book.active.append(row)
    for block in ("A1:D1", "A2:A3", "B2:B3", "C2:D2", "A4:A5"):
        book.active.merge_cells(block)
    book.save(tmp_path / "runs.xlsx")
    speeds = Published.read([tmp_path / "runs.xlsx"], None).speeds
    assert [(*row.labels.values(), row.devices, row.per_second, row.unit) for row in speeds] == [
        ("gpt", "FP16", 1, 100, "tokens"),
        ("gpt", "FP8", 1, 150, "tokens"),
        ("gpt", "FP16", 8, 700, "tokens"),
        ("gpt", "FP8", 8, 900, "tokens"),
    ]


def test_the_command_prints_each_column_and_the_runs_that_failed(saved, capsys):
    path = saved("GPUs,tok/s/GPU,Accuracy,Memory\n1,100,80%,9\n2,ERROR,,\n4,,,\n8,90,80%,9\n16,0,,")
    assert main(["audit", str(path), "--out", "out"]) == 0
    printed = capsys.readouterr()
    assert "  tok/s/GPU  tokens per second of each device\n" in printed.err
    assert "  Memory     not used\n" in printed.err
    assert "3 runs with no speed, passed over: line 3 (ERROR), line 4 (empty), line 6 (0)" in printed.err
    assert "The scores are not judged" in printed.err
    assert "samples/s" not in printed.out
    assert "<b>tok/s/GPU</b>: tokens per second of each device" in (path.parent / "out/report.html").read_text()
    assert pd.read_csv("out/scaling.csv")[["samples_per_second", "unit"]].values.tolist()[-1] == [720, "tokens"]


def test_nodes_are_turned_into_devices_by_the_flag(predicted):
    table = predicted("nodes,tok/s/GPU\n1,100\n2,95\n4,90", "--devices-per-node", "8", "--devices", "32")
    assert table[["devices", "samples_per_second"]].values.tolist() == [[32, pytest.approx(2880, rel=0.01)]]


@pytest.mark.parametrize(("header", "scores"), [("val loss", "2.00 2.01 2.20"), ("Test PPL", "7.389 7.463 9.025")])
def test_losses_by_batch_are_judged_for_parity(saved, header, scores):
    rows = [f"{batch},{score} ± 0.001,5" for batch, score in zip((256, 1024, 8192), scores.split(), strict=True)]
    assert main(["audit", str(saved("\n".join([f"global batch,{header},runs", *rows]))), "--out", "out"]) == 0
    table = pd.read_csv("out/convergence.csv")
    assert table["test_loss"].tolist() == pytest.approx([2, 2.01, 2.2], abs=1e-4)
    assert table["parity"].tolist() == ["baseline", "holds", "fails"]


def test_a_mean_loss_counts_each_run_of_its_rows(saved):
    text = "global batch,val loss,runs\n256,2.0 ± 0.01,9\n256,3.0 ± 0.01,1\n1024,2.2 ± 0.01,5"
    assert main(["audit", str(saved(text)), "--out", "out"]) == 0
    assert pd.read_csv("out/convergence.csv")["test_loss"].tolist() == pytest.approx([2.1, 2.2])


def test_scores_take_their_counts_and_their_accumulation(saved):
    path = saved("devices,batch per GPU,accumulation,top1 err\n16 P100s,32,2,24%\n64 P100s,32,1,25%")
    scores = Published.read([path], None).scores
    assert [(row.devices, row.global_batch, row.accuracy) for row in scores] == [(16, 1024, 0.76), (64, 2048, 0.75)]


@pytest.mark.parametrize(
    ("text", "devices", "nodes"),
    [
        ("2 nodes x 8 GPUs", 16, 2),
        ("2 nodes, 8 GPUs", 8, 2),
        ("4 nodes (8 GPUs per node)", 32, 4),
        ("N4C32", 32, 4),
        ("4n8g", 32, 4),
        ("V100*8", 8, None),
        ("resnet50_8gpu", 8, None),
        ("1,024 GPUs", 1024, None),
        ("ResNet-50 GPU", None, None),
        ("RTX 3090", None, None),
        ("1080p", None, None),
    ],
)
def test_a_count_is_found_among_words(text, devices, nodes):
    counts = counts_in(text)
    assert ((counts.devices, counts.nodes) if counts else (None, None)) == (devices, nodes)


@given(
    st.sampled_from(
        [("images", "samples"), ("img", "samples"), ("Tokens", "tokens"), ("tok", "tokens"), ("it", "steps")]
    ),
    st.sampled_from([("s", 1), ("sec", 1), ("second", 1), ("ms", 1e-3), ("min", 60), ("hour", 3600)]),
    st.sampled_from([("{}", None), ("{}/GPU", "per_device"), ("per-GPU {}", "per_device"), ("Total {}", "total")]),
    st.sampled_from(["/", " / ", " per ", "_per_"]),
    st.sampled_from(["{}", "Throughput ({})", "Speed [{}]", "Avg. {}"]),
)
def test_a_rate_is_read_however_it_is_worded(work, time, scope, per, frame):
    reading = read_header(frame.format(scope[0].format(f"{work[0]}{per}{time[0]}")))
    assert (reading.pace.unit, reading.pace.seconds, reading.pace.scope) == (work[1], time[1], scope[1])
    assert (reading.meaning, reading.label, reading.pace.is_time) == ("speed", "", False)


HEADERS = ["GPUs", "nodes", "speed", "s/step", "tok/s/GPU", "Speedup", "batch size", "Name", "8 GPUs", "loss", "x", ""]
CELLS = ["1", "2", "8", "0", "1,5", "7.5x", "90%", "2x8", "1:30", "3h", "OOM", "-", "", "a", "4 GPUs", "1/2", "1e99"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.lists(st.sampled_from(HEADERS), min_size=2, max_size=5), st.data())
def test_any_table_is_read_or_refused_in_words(saved, header, data):
    row = st.lists(st.sampled_from(CELLS), min_size=len(header), max_size=len(header))
    rows = [header, *data.draw(st.lists(row, min_size=1, max_size=4))]
    try:
        speeds = Published.read([saved("\n".join(";".join(cells) for cells in rows))], None).speeds
    except StudyError:
        return
    assert all(row.per_second > 0 and row.devices > 0 for row in speeds)
