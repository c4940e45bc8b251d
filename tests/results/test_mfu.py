"""MFU, from a stored result and a device's peak to the tables and the page."""

import math
from pathlib import Path

import pandas as pd
import pytest
from pages import Page
from support import COMMAND, ROOT, SPEED, store_result, study_of

from scalestudy.config.devices import device_named_in, peak_tflops, shipped_devices
from scalestudy.config.load import load_study, validate
from scalestudy.core.errors import StudyError
from scalestudy.plan.state import Plan
from scalestudy.report.gather import gather
from scalestudy.tasks.language.shapes import GPT2, DecoderShape

A100, CPU = "NVIDIA A100-SXM4-80GB", "AMD EPYC 7763 64-Core Processor (family 25, model 1)"
ON_TWO = {"devices": 2, "baseline_devices": 2}


@pytest.fixture
def findings_of(here):
    def find(experiment, devices_file="", speeds=(1000,), **outcome):
        folder = here(study_of(experiment | ON_TWO | {"repeats": len(speeds)}))
        Path("config/devices.yaml").write_text(devices_file)
        for cell, speed in zip(folder.cells().values(), speeds, strict=True):
            store_result(cell, speed, timed_seconds=10, **{"device_model": A100} | outcome)
        return gather(Plan(load_study()), driver_running=False)

    return find


def said(findings):
    return Page.of(findings).section("utilisation")


def test_the_published_mfus_of_llm_foundry_follow_if_all_weights_count():
    devices = shipped_devices()
    runs = pd.read_csv(ROOT / "src/scalestudy/results/published/tables/llm-foundry.csv")
    assert len(runs) == 216
    for run in runs.itertuples():
        shape = DecoderShape(
            **{"style": GPT2, "vocabulary": run.vocab, "layers": run.layers, "hidden": run.hidden, "heads": run.heads},
            **{"key_value_heads": run.kv_heads, "head_size": run.hidden // run.heads, "feed_forward": run.ffn},
            **{"positions": run.sequence_length, "tied_embedding": run.tied, "attention_bias": True, "mlp_bias": True},
        )
        flops = shape.flops_per_token(run.sequence_length) + 6 * shape.looked_up_parameters
        peak = 1e12 * peak_tflops(devices[device_named_in(run.device, devices)], run.precision)
        assert flops * run.tokens_per_second / run.devices / peak == pytest.approx(run.mfu, rel=0.002), run


def test_each_precision_counts_against_its_own_peak(findings_of):
    """In a second, a device has 0.25 s of products in TF32, and 0.1 s in fp32."""
    usage = {"peak_memory_bytes": 3 * 2**30, "watts": 700, "joules_per_step": 11.2}
    findings = findings_of(SPEED, flops_per_sample={"fp32": 3.9e9, "tf32": 78e9, "fp64": 100}, **usage)
    for table in ("cells", "scaling"):
        (row,) = findings.table(table).to_dict("records")
        assert (row["mfu"], row["model_tflops"]) == pytest.approx((0.35, 40.95))
        assert row["flops_precision"] == "tf32+fp32"
        assert {name: row[name] for name in usage} == usage
    (row,) = Page.of(findings).rows("utilisation")
    columns = "MFU", "Precision", "Peak memory", "Power of all (W)", "Energy of a step (J)"
    assert [row[name] for name in columns] == ["35.0%", "tf32+fp32", "3.00 GiB of 80 GB", "700", "11.2"]


def test_a_point_s_mfu_follows_its_speed(findings_of):
    (point,) = findings_of(SPEED, speeds=(1000, 1100), flops_per_sample={"bf16": 312e9}).scaling
    assert point.usage.mfu == pytest.approx(point.speed.per_second.value / 2000)


@pytest.mark.parametrize(("device", "precision"), [(CPU, "fp32"), ("NVIDIA H200 NVL", "bf16"), (A100, "fp8")])
def test_without_a_peak_of_its_own_a_device_has_no_mfu(findings_of, device, precision):
    findings = findings_of(SPEED, device_model=device, flops_per_sample={precision: 1e9})
    assert math.isnan(findings.scaling[0].usage.mfu)
    assert f"no {precision} peak for {device}" in said(findings)


@pytest.mark.parametrize(("tflops", "is_doubted"), [(0.625, False), (0.4, True)])
def test_a_user_may_name_a_cpu_and_an_mfu_above_one_is_doubted(findings_of, tflops, is_doubted):
    findings = findings_of(SPEED, f"epyc 7763: {{tflops: {tflops}}}", device_model=CPU, flops_per_sample={"fp32": 1e9})
    for table in ("cells", "scaling"):
        (row,) = findings.table(table).to_dict("records")
        assert (row["mfu"], "above_peak" in row["doubts"]) == (pytest.approx(0.5 / tflops), is_doubted)
    assert ("In doubt, above peak" in said(findings)) == is_doubted
    assert any(doubt.kind == "above_peak" and doubt.advice.words for doubt in findings.doubts) == is_doubted


@pytest.mark.parametrize(
    ("keys", "mfu"),
    [
        ({"flops": {"per_sample": 156e9}}, 0.25),
        ({"flops": {"per_token": 1.56e9}, "sequence_length": 100}, 0.25),
        ({"flops": {"per_token": {"big": 156e9, "other": 1}}, "model": "big", "unit": "tokens"}, 0.25),
        ({"flops": {"per_token": 1.56e9}}, math.nan),
        ({"flops": {"per_sample": {"other": 1}}}, math.nan),
    ],
)
def test_a_command_s_stated_flops_win_over_those_that_were_counted(findings_of, keys, mfu):
    keys = keys | {"flops": keys["flops"] | {"precision": "bf16"}}
    (point,) = findings_of(COMMAND | keys, flops_per_sample={"fp32": 1}).scaling
    assert point.usage.mfu == pytest.approx(mfu, nan_ok=True)
    assert bool(point.usage.why_no_mfu) == math.isnan(mfu)


def test_stating_them_runs_nothing_again():
    stated = {"flops": {"per_sample": 1e9, "precision": "bf16"}}
    before, after = (list(Plan(validate(study_of(COMMAND | keys))).cells) for keys in ({}, stated))
    assert before == after


@pytest.mark.parametrize(
    ("flops", "message"),
    [
        ({"per_sample": 1}, r"flops\.precision"),
        ({"precision": "bf16"}, "either `per_sample` or `per_token`"),
        ({"per_sample": 1, "per_token": 1, "precision": "bf16"}, "either `per_sample` or `per_token`"),
        ({"per_tokens": 1, "precision": "bf16"}, 'did you mean "per_token"'),
        ({"per_token": -1, "precision": "bf16"}, r"flops\.per_token: .*greater than 0"),
    ],
)
def test_wrong_flops_are_refused(flops, message):
    with pytest.raises(StudyError, match=message):
        validate(study_of(COMMAND | {"flops": flops}))
