"""What the tables, the page and the advice say of language models, on a made-up machine."""

import re

import pytest
from corpora import write_tokenizer
from pages import Page
from simulated.cases_language import arriving, decoder
from simulated.lab import Result, findings_of
from simulated.studies import LEARN_TEXT, TIME_TEXT, study

from scalestudy.analysis.comparison.evidence import Leeway
from scalestudy.analysis.comparison.judging import compare_studies
from scalestudy.analysis.from_tables import scaling_from
from scalestudy.report import comparison
from scalestudy.report.headlines import advice_on, headlines
from scalestudy.report.page import render
from scalestudy.report.sections import SECTIONS
from scalestudy.report.stored_findings import side_through_tables
from scalestudy.report.summary import terminal_summary

LAYOUTS = TIME_TEXT | {"sync": ["allreduce", "fsdp"], "tensor_parallel": [1, 2], "devices": [2, 4]}
MACHINE = decoder(arriving(lambda cell: 3e6 * cell.devices))


@pytest.fixture(scope="module")
def layouts():
    return findings_of(study(LAYOUTS), MACHINE)


@pytest.fixture(scope="module")
def learnt():
    keys = {"global_batch": [16, 32, 64], "devices": 2, "tune": {"lr": [0.001, 0.003], "batch": 16}}
    return findings_of(study(LEARN_TEXT | keys, what_if={"devices": 8}), MACHINE)


def test_the_tables_have_the_tokens_and_the_groups_that_ran(layouts):
    table = layouts.table("scaling")
    assert list(table.tokens_per_second) == pytest.approx(list(10_000 * table.devices**0.9), rel=1e-4)
    assert list(table.samples_per_second) == pytest.approx(list(table.tokens_per_second / 128))
    assert set(table.sequence_length) == {128}
    divided = table[table.series == "one: llama-tiny, fsdp, weak, tensor_parallel=2"]
    assert list(zip(divided.tensor_parallel, divided.global_batch, strict=True)) == [(1, 16), (2, 16), (2, 32)]
    assert set(divided.workload) == {"torch llama-tiny 128 tokens fp32 adamw tensor_parallel=2"}
    assert table.workload_key.nunique() == 4


def test_a_stored_table_still_tells_which_series_divide_the_model(layouts):
    def facts(points):
        return [(point.setup.divides_model, point.setup.computation.language) for point in points]

    assert facts(scaling_from(layouts.table("scaling"), {})) == facts(layouts.scaling)


def test_the_summary_speaks_of_tokens_a_second(layouts):
    summary, page = terminal_summary(layouts), Page.of(layouts)
    assert "How many more tokens a second?" in page.text
    assert re.search(r"Tokens/s .*\n.*\n +1 +10,000 ", summary)
    said = " ".join([summary, page.section("throughput"), page.part("not-measured")])
    assert not re.search(r"samples/s|samples a second|alexnet|lenet|epochs", said)


@pytest.mark.parametrize("name", ["heavy", "parity"])
def test_advice_stays_with_the_language_model(name):
    findings = findings_of(study(TIME_TEXT | {"batch": 512}), MACHINE)
    (added,) = advice_on(headlines(findings)[name], findings).changes["experiments"].values()
    assert added["model"] == "llama-tiny"


def test_advice_on_a_run_in_tokens_changes_the_keys_that_count_tokens():
    findings = findings_of(study(LEARN_TEXT | {"validations": 4}), MACHINE)
    advice = {str(doubt.kind): doubt.advice.changes["experiments"]["one"] for doubt in findings.doubts}
    assert advice["coarse_grid"]["validations"] > 4
    assert advice["untuned_length"]["tune"]["tokens"] == [5e6, 7e6, 1.4e7]
    assert advice["untuned"]["tune"]["lr"] == [0.0001, 0.0003, 0.0009]
    (batch_study,) = advice_on(headlines(findings)["batch"], findings).changes["experiments"].values()
    assert (batch_study["global_batch"], batch_study["accumulation"]) == ([16, 64, 256, 1024], 1)


def test_the_page_has_nothing_that_is_only_for_images(learnt):
    page = render(learnt, dict.fromkeys(SECTIONS, ()), dict.fromkeys(SECTIONS, 0))
    assert "Tokens to target" in page
    assert not re.search(r"rule of thumb|Augmentation|Warm-up \(epochs\)|Test accuracy", page)


def test_loss_is_plotted_against_tokens(learnt):
    axes = next(iter(SECTIONS["parity"].plots(learnt))).draw().axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Tokens", "Validation loss")
    assert axes.lines[0].get_xdata()[-1] == pytest.approx(1e7, rel=0.001)


def test_a_comparison_and_the_table_of_cells_count_tokens(layouts):
    side = side_through_tables(layouts)
    first, *_ = compare_studies(side, side, Leeway(0, 0)).rows
    assert comparison.line(first)[3:6] == ["tokens/s", "10,000", "10,000"]
    cells = render(layouts, dict.fromkeys(SECTIONS, ()), dict.fromkeys(SECTIONS, 0)).partition('id="cells"')[2]
    assert "Tokens/s" in cells
    assert "<td>10,000</td>" in cells


def test_studies_with_other_tokenizers_are_not_compared(tmp_path):
    def side(tokenizer):
        datasets = {"text": {"source": "sympy-docs", "tokenizer": tokenizer}}
        config = study(LEARN_TEXT | {"dataset": "text", "devices": 1}, datasets=datasets)
        return side_through_tables(findings_of(config, MACHINE))

    rows = compare_studies(side("bytes"), side(write_tokenizer(tmp_path / "tokenizer.json")), Leeway(0, 0)).rows
    assert {row.verdict for row in rows} == {"only in A", "only in B"}


@pytest.mark.parametrize(("batch", "change"), [(1, {"recompute": "full"}), (4, {"batch": 2})])
def test_where_one_sequence_does_not_fit_the_advice_is_not_a_smaller_batch(batch, change):
    findings = findings_of(study(TIME_TEXT | {"batch": batch}), lambda cell, _: Result(status="out_of_memory"))
    (doubt,) = (doubt for doubt in findings.doubts if doubt.kind == "out_of_memory")
    assert doubt.advice.changes["experiments"]["one"] == change


def test_a_recommendation_says_which_sequence_length_it_is_for():
    findings = findings_of(study(LEARN_TEXT | {"sequence_length": [128, 512]}), MACHINE)
    assert "To take llama-tiny on sequences of 128 tokens to" in headlines(findings)["recommendation"].text


def test_a_headline_names_tensor_parallelism_even_if_every_series_has_it():
    findings = findings_of(study(TIME_TEXT | {"tensor_parallel": 2}), MACHINE)
    assert "For llama-tiny with tensor_parallel=2" in headlines(findings)["throughput"].text
