from pathlib import Path

from support import COMMAND, ROOT, SPEED, study_of

from scalestudy.config.load import validate
from scalestudy.core.keys import Algorithm
from scalestudy.study.axes import TableAxis, table_axes
from scalestudy.study.matrix import expand


def entries_of(experiment, **top):
    return expand(validate(study_of(experiment, **top)), {})


def test_series_that_differ_only_in_engine_share_a_key_without_it():
    series = {entry.series for entry in entries_of(SPEED | {"engine": ["mxnet", "torch"], "batch": [4, 8]})}
    assert len(series) == 4
    assert len({key.without("engine") for key in series}) == 2


def test_each_group_of_series_has_a_key_and_a_label():
    experiment = SPEED | {"devices": 2, "steps": 4, "sync": ["allreduce", "local-sgd"], "params": {"k": [2, 4]}}
    entries = entries_of(experiment | {"scaling": ["weak", "strong"], "batch": [4, 8]})
    groups = ("series", "family", "contest", "race")
    assert [len({getattr(entry, group) for entry in entries}) for group in groups] == [12, 6, 4, 1]
    assert [str(getattr(entries[-1], group)) for group in groups] == [
        "one: lenet, local-sgd k=4, strong, batch=8",
        "one: lenet, local-sgd k=4, batch=8",
        "one: lenet, strong, batch=8",
        "one: lenet",
    ]


def test_two_series_with_one_label_have_two_keys():
    params = {"a": ["1, b=2", "1"], "b": ["3", "2, b=3"]}
    series = {entry.series for entry in entries_of(COMMAND | {"command": "run {a} {b}", "params": params})}
    assert (len(series), len({key.label for key in series})) == (4, 3)


def test_a_baseline_has_the_algorithm_of_its_series_and_shows_none():
    experiment = SPEED | {"devices": 2, "sync": "ps-2bit", "ps_workers": "per_node"}
    baseline, pair = entries_of(experiment)
    assert baseline.algorithm == pair.algorithm == Algorithm("ps-2bit", (("threshold", 0.5),), worker_per_node=True)
    assert (baseline.shown_axes["sync"], baseline.shown_params) == ("none", {"threshold": None})
    assert (pair.shown_axes["sync"], pair.shown_params) == ("ps-2bit", {"threshold": 0.5})
    assert [entry.cell.worker_per_node for entry in (baseline, pair)] == [False, True]


def test_the_digest_of_a_model_leaves_out_the_file_of_the_sync(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.py").write_text("def build(): ...")
    Path("mine.py").write_text((ROOT / "examples/top_k.py").read_text())
    baseline, pair = entries_of(SPEED | {"model": "net.py:build", "devices": 2, "sync": "mine.py:TopK"})
    assert pair.model_digest == baseline.model_digest == baseline.cell.code_digest != pair.cell.code_digest


def test_a_param_called_options_is_a_param_like_any_other():
    entries = entries_of(COMMAND | {"command": "run {options}", "params": {"options": ["a", "b"]}})
    assert [entry.cell.params for entry in entries] == [("options=a",), ("options=b",)]


def test_a_param_that_stands_for_a_key_of_the_recipe_takes_its_column():
    params = {"width": [1, 2], "precision": ["fp8", "bf16"]}
    study = validate(study_of(COMMAND | {"command": "run {width} {precision}", "params": params}))
    assert table_axes(study)[-2:] == [TableAxis("precision"), TableAxis("width", is_param=True)]
    first = expand(study, {})[0]
    assert (first.params, first.axes["precision"]) == ({"width": "1", "precision": "fp8"}, "fp8")
