import contextlib
import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, LEARN, ROOT, SPEED, study_of

from scalestudy.config.experiments import EXPERIMENT_KEYS
from scalestudy.config.load import load_study, validate
from scalestudy.config.reference import sections
from scalestudy.core.errors import StudyError
from scalestudy.plan.preflight import device_hours, planned_jobs
from scalestudy.plan.state import Plan

ONE = "experiments: {one: {measure: throughput, model: lenet}}\n"


def refusal(study):
    with pytest.raises(StudyError) as caught:
        validate(study)
    return str(caught.value)


@pytest.mark.parametrize(
    ("experiment", "key", "fix"),
    [
        (SPEED | {"model": "inception_v3"}, "model", 'did you mean "inceptionv3"?'),
        (SPEED | {"repeat": 2}, "repeat", 'did you mean "repeats"?'),
        (SPEED | {"learning_rate": 2}, "learning_rate", 'did you mean "lr"?'),
        (SPEED | {"oversubscribe": True}, "oversubscribe", "belongs under `hardware`"),
        (SPEED | {"sync": "nccl"}, "sync", "choose from allreduce, conservative"),
        (SPEED | {"devices": [1, 3], "scaling": "strong"}, "batch", "8 does not divide by 3"),
        (SPEED | {"devices": [1, 3], "global_batch": 8}, "global_batch", "multiple of every count"),
        (SPEED | {"devices": []}, "devices", "at least one value"),
        (SPEED | {"devices": [2, 2]}, "devices", "use `repeats`"),
        (SPEED | {"devices": "1,2"}, "devices", "write a list as [1, 2]"),
        (SPEED | {"devices": 0}, "devices", "greater than or equal to 1"),
        (SPEED | {"batch": True}, "batch", "needs a number"),
        (SPEED | {"batch": {"alexnet": 4}}, "batch", "add `lenet: ...`"),
        (SPEED | {"epochs": 2}, "epochs", "only for `measure: convergence`"),
        (SPEED | {"dataset": "minst"}, "dataset", 'did you mean "mnist"?'),
        ({"model": "lenet"}, "measure", "add a line such as"),
        (LEARN | {"dataset": "synthetic"}, "dataset", "name a real one"),
        (LEARN | {"target": {"val_accuracy": 95}}, "target.val_accuracy", "0.95 for 95%"),
        (LEARN | {"target": {}}, "target", "exactly one"),
        (LEARN | {"warmup_epochs": 1}, "warmup_epochs", "less than epochs"),
        (LEARN | {"decay_epochs": 0.5}, "decay_epochs", "only for `schedule: step`"),
        (LEARN | {"precision": "fp16"}, "precision", "needs GPUs"),
        (SPEED | {"simulate": True}, "simulate", "only for `measure: convergence`"),
        (LEARN | {"simulate": True, "global_batch": 100}, "global_batch", "no multiple of 32"),
        (SPEED | {"engine": ["mxnet", "torch"], "sync": "ps"}, "sync", "ps runs only on mxnet, not on torch"),
        (SPEED | {"engine": "torch", "model": "resnet50_v1b"}, "model", "for torch; did you mean"),
        (SPEED | {"precision": "bf16"}, "precision", "for mxnet"),
        (SPEED | {"compile": True}, "compile", "only for `engine: torch`"),
        (SPEED | {"model": "nets/mine.py"}, "model", "FILE.py:FUNCTION"),
        (SPEED | {"command": "python train.py"}, "command", "only for `engine: command`"),
        (COMMAND | {"metrics_scope": None}, "metrics_scope", "wrong by a factor of N"),
        (COMMAND | {"metrics": "speed ([0-9]+"}, "metrics", "no regular expression"),
        (COMMAND | {"metrics": "(?P<samples_per_sec>.+)"}, "metrics", 'did you mean "samples_per_second"?'),
        (COMMAND | {"measure": "convergence", "target": {"val_loss": 1}}, "metrics", "a group named val_loss"),
        (COMMAND | {"command": "run {batch}"}, "command", 'unknown placeholder "batch"'),
        (COMMAND | {"command": "run | tee log"}, "command", "no shell runs it"),
        (COMMAND | {"scaling": "strong", "devices": 2}, "batch", "pass it on with {batch_per_device}"),
        (COMMAND | {"lr": [1, 2]}, "lr", "would never hear of it"),
        (COMMAND | {"params": {"width": [1, 2]}}, "params.width", "would never hear of it"),
        (COMMAND | {"command": "run {scaling}", "params": {"scaling": 1}}, "params.scaling", "this name is taken"),
        (COMMAND | {"precision": "bf16"}, "precision", "write `params: {precision: ...}`"),
        (LEARN | {"tune": {}}, "tune.lr", "add a line such as"),
        (LEARN | {"tune": {"lr": 1, "warmup": 1}}, "tune.warmup", 'did you mean "warmup_epochs"?'),
        (LEARN | {"tune": {"lr": 1, "batch": 8}}, "target", "shortest time"),
        (LEARN | {"tune": {"lr": 1, "seed": 0}}, "tune.seed", "share a seed"),
        (LEARN | {"tune": {"lr": 1}, "lr": [1, 2]}, "lr", "`tune` chooses this"),
    ],
)
def test_a_mistake_in_an_experiment_names_its_key_and_the_fix(experiment, key, fix):
    message = refusal(study_of(experiment))
    assert message.startswith(f"experiments.one.{key}: ")
    assert fix in message


@pytest.mark.parametrize(
    ("top", "start"),
    [
        ({"hardware": {"device": "gpu"}}, "hardware.label: required for GPUs"),
        ({"name": "cells"}, "name: it names a folder"),
        ({"name": "../up"}, "name: it names a folder"),
        ({"datasets": {"a": {"source": "mnist", "root": "here"}}}, "datasets.a.root: has no effect"),
        ({"engines": {"mxnet": {"version": "1.8"}}}, "engines.mxnet.version: the locked environment"),
    ],
)
def test_a_mistake_elsewhere_names_its_key(top, start):
    assert refusal(study_of(SPEED, **top)).startswith(start)


def test_a_huge_matrix_is_refused_without_being_expanded():
    huge = SPEED | {"batch": list(range(1, 1001)), "devices": list(range(1, 1001)), "repeats": 10**6}
    assert "1,000,000,000,000 cells, over the limit of 100,000" in refusal(study_of(huge))
    assert "100,001 cells" in refusal(study_of(SPEED | {"repeats": 100_001}))
    assert validate(study_of(SPEED | {"repeats": 100_000})).name == "trial"


junk = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 4) | st.floats() | st.sampled_from(["", "lenet", "ps", "1e-3", "a,b"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["lenet", "x", "val_loss"]), inner),
    max_leaves=3,
)


@given(st.sampled_from([SPEED, LEARN, COMMAND]), st.sampled_from(sorted(EXPERIMENT_KEYS)), junk)
def test_any_value_gives_cells_or_a_clear_error(experiment, key, value):
    with contextlib.suppress(StudyError):
        assert all(entry.cell.name for entry in Plan(validate(study_of(experiment | {key: value}))).entries)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"name: a\nname: b\n", 'line 2: the key "name" is given twice'),
        (b"hardware:\n\tlabel: a\n", "line 2: found a tab"),
        (b"name:\xc2\xa0a\nhardware:\n", "no-break space"),
        (b"", "holds no study"),
        (b"name: caf\xe9\n", "save it as UTF-8"),
    ],
)
def test_a_broken_file_is_named_with_the_cause(tmp_path, content, message):
    (path := tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(StudyError, match=f"a.yaml.*{message}"):
        load_study([path])


def test_numbers_and_labels_are_read_as_they_were_typed(tmp_path):
    text = "name: 2016\nhardware: {label: 1.10}\n" + ONE.replace("lenet", "lenet, lr: 1e-3, batch: 010")
    (path := tmp_path / "a.yaml").write_text(text.replace("\n", "\r\n"), encoding="utf-8-sig")
    study = load_study([path])
    cell = Plan(study).entries[0].cell
    assert (study.name, cell.hardware_label, cell.lr, cell.global_batch) == ("2016", "1.10", 0.001, 10)


def test_a_given_file_replaces_the_default_study(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    (path := tmp_path / "a.yaml").write_text(f"name: a\n{ONE}")
    assert list(load_study([path]).experiments) == ["one"]


def test_the_config_s_readme_has_every_key():
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", (ROOT / "config/README.md").read_text()))))
    assert {key for section in sections().values() for key in section.model_fields} - words == set()


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/studies/*")), ids=lambda path: path.stem)
def test_each_shipped_study_plans_within_its_budget_in_a_new_folder(here, path):
    here({})
    plan = Plan(load_study([path.relative_to(ROOT)]))
    assert 0 < device_hours(planned_jobs(plan, plan.jobs_left)) <= (plan.study.max_device_hours or math.inf)
