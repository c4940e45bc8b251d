import pandas as pd
import pytest
from support import ROOT

from scalestudy.cli.main import main

# Top-1 errors of ResNet-50, from Goyal et al. 2017 (arXiv 1706.02677).
GOYAL = """Batch size;Warm-up;Top-1 error (%);Runs
256;none;23,60 ± 0,12;5
8192;none;24,84 ± 0,37;5
8192;gradual;23,74 ± 0,09;5
16384;gradual;24,79 ± 0,27;5
"""


def test_the_example_shows_the_claim_what_it_leaves_out_and_what_p40s_would_do(tmp_path, capsys):
    flags = ["--out", str(tmp_path), "--devices", "128", "--device", "p40"]
    assert main(["audit", str(ROOT / "examples/mxnet-2016.csv"), *flags]) == 0
    printed = capsys.readouterr().out
    assert "Run inception-v3 and resnet152 on 128 GPUs, and alexnet on 8" in printed
    figures = " ".join(printed.split())
    assert ("128 31,335 68.6x" in figures, "> 128 3,416 112.4x" in figures) == (True, True)
    assert printed.count("128 x P40") == 3
    assert "The claim has no strong scaling; no repeats; no accuracy; no sign of a tuned baseline" in printed
    inception = pd.read_csv(tmp_path / "predictions.csv").set_index("model").loc["inception-v3"]
    assert (inception["scenario"], inception["basis"]) == ("P40", "predicted")
    assert inception["speedup_low"] < inception["speedup"] < 112.4
    assert "hidden behind computing" in inception["note"]
    assert len(pd.read_csv(tmp_path / "scaling.csv")) == 27


def test_accuracies_by_batch_are_judged_for_parity(saved, capsys):
    assert main(["audit", str(saved(GOYAL)), "--out", "out"]) == 0
    table = pd.read_csv("out/convergence.csv")
    assert table["parity"].tolist() == ["baseline", "fails", "holds", "fails"]
    assert table["accuracy_difference"][2] == pytest.approx(-0.0014)
    printed = capsys.readouterr().out
    assert "at 8,192 or below: at 16,384 its accuracy is worse" in printed
    assert "no communication-heavy model" in printed


def test_a_faster_batch_on_one_device_fails_the_baseline(saved, capsys):
    assert main(["audit", str(saved("GPUs,batch_per_device,speed\n1,8,100\n1,64,200\n8,8,780")), "--out", "out"]) == 0
    assert "It has an untuned baseline: another batch makes it 2.00x as fast" in capsys.readouterr().out


def test_an_audit_never_replaces_its_own_table(saved):
    path = saved("GPUs,speed\n1,9", name="scaling.csv")
    assert main(["audit", str(path), "--out", "."]) == 1
    assert path.read_text() == "GPUs,speed\n1,9"


def test_a_standard_error_is_not_taken_for_a_deviation(saved):
    path = saved("batch size,accuracy,std error,runs\n256,76.3,0.2,5\n8192,76.2,0.2,5")
    assert main(["audit", str(path), "--out", "out"]) == 0
    _, point = pd.read_csv("out/convergence.csv").to_dict("records")
    assert point["accuracy_difference_high"] == pytest.approx(-0.001 + 2.306 * 0.002 * 2**0.5, abs=1e-5)
    assert point["parity"] == "inconclusive"
