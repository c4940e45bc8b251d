import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, LEARN, SPEED, cells_of, study_of

from scalestudy.config.experiments import (
    EXPERIMENT_KEYS,
    KINDS,
    BuiltInConvergence,
    BuiltInThroughput,
    CommandConvergence,
    CommandThroughput,
    NetworkExperiment,
)
from scalestudy.config.load import validate
from scalestudy.core.errors import StudyError

EXAMPLES = {
    BuiltInThroughput: SPEED,
    BuiltInConvergence: LEARN | {"tune": {"lr": [0.1, 0.2]}, "target": {"val_loss": 1}},
    CommandThroughput: COMMAND,
    CommandConvergence: COMMAND | {"measure": "convergence", "engine": ["command"], "metrics": "mlperf"},
    NetworkExperiment: {"measure": "network"},
}
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)


def faults(experiment):
    with pytest.raises(StudyError) as caught:
        validate(study_of(experiment))
    return [line.removeprefix("experiments.one.") for line in str(caught.value).splitlines()]


@each_kind
def test_the_measure_and_the_engine_choose_the_kind_also_from_a_dump(kind):
    study = validate(study_of(EXAMPLES[kind]))
    assert type(study.experiments["one"]) is kind
    assert validate(json.loads(study.model_dump_json(exclude_unset=True))) == study


@each_kind
def test_every_key_of_another_kind_is_refused_with_advice_whatever_its_value(kind):
    for key in EXPERIMENT_KEYS - kind.model_fields.keys():
        lines = faults(EXAMPLES[kind] | {key: None})
        assert all(line.startswith((f"{key}: only for `", f"{key}: has no effect on ")) for line in lines), lines


@each_kind
def test_every_kind_tells_what_its_jobs_and_tables_need(kind):
    experiment = validate(study_of(EXAMPLES[kind])).experiments["one"]
    assert (experiment.checkpoint_seconds, experiment.continuations) == (300, 2)
    assert (experiment.unit, experiment.parity_margin) == ("samples", 0.005)
    assert (experiment.target is None, experiment.tune is None) == (kind is not BuiltInConvergence,) * 2
    assert len(experiment.dataset) == 1


@pytest.mark.parametrize(
    ("experiment", "expected"),
    [
        (LEARN | {"steps": 5}, ["steps: only for `measure: throughput`; remove it, or change the measure"]),
        (
            COMMAND | {"message_bytes": 4},
            ["message_bytes: only for `measure: network`; remove it, or change the measure"],
        ),
        (COMMAND | {"ps_workers": "per_node"}, ["ps_workers: has no effect on a command; remove it"]),
        ({"measure": "network", "seed": 1}, ["seed: has no effect on `measure: network`; remove it"]),
        (COMMAND | {"engine": "comand"}, ['engine: unknown value "comand"; did you mean "command"?']),
        (LEARN | {"measure": "converge"}, ['measure: unknown value "converge"; did you mean "convergence"?']),
        (LEARN | {"epoch": 2}, ['epoch: unknown key "epoch"; did you mean "epochs"?']),
        (
            COMMAND | {"command": "run {epochs}"},
            ["command: {epochs} is only for `measure: convergence`; use {steps}, or a param"],
        ),
        (
            {"measure": "network", "engine": "torch", "sync": "ps"},
            ["sync: ps runs only on mxnet, not on torch; give it an experiment of its own"],
        ),
    ],
)
def test_one_mistake_gives_one_line(experiment, expected):
    assert faults(experiment) == expected


@pytest.mark.parametrize(
    ("experiment", "keys"),
    [
        ({"measure": "convergence", "steps": 5}, {"steps", "model", "dataset", "epochs"}),
        (SPEED | {"epochs": 2, "devices": 0, "btch": 1}, {"epochs", "devices", "btch"}),
        (SPEED | {"measure": "speed", "steps": 0}, {"measure", "steps"}),
        (LEARN | {"tune": {"lr": 0, "goal": "x"}, "lr": {"lenet": "x"}}, {"tune.lr", "tune.goal", "lr.lenet"}),
    ],
)
def test_several_faults_are_listed_together_under_their_own_paths(experiment, keys):
    assert {line.partition(": ")[0] for line in faults(experiment)} == keys


junk = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.sampled_from(["", "command", "network", "convergence"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["lr", "x", "*"]), inner, max_size=2),
    max_leaves=3,
)


@given(st.sampled_from(KINDS), st.dictionaries(st.sampled_from(["measure", "engine", "tune", "target", "x"]), junk))
def test_no_refusal_shows_the_name_of_a_kind(kind, changes):
    message = "\n".join(faults(EXAMPLES[kind] | changes | {"repeats": 0}))
    assert "repeats: should be greater than or equal to 1, not 0" in message.splitlines()
    assert [other.__name__ for other in KINDS if other.__name__ in message] == []


@pytest.mark.parametrize("name", ["rank", "task", "input_len", "test_size", "status", "batch", "augmentation"])
def test_a_param_may_be_named_like_a_column(name):
    cells = cells_of(COMMAND | {"command": f"run {{{name}}}", "params": {name: ["a", "b"]}})
    assert [(cell.params, cell.global_batch) for cell in cells] == [((f"{name}=a",), 8), ((f"{name}=b",), 8)]


@pytest.mark.parametrize("name", ["seed", "output_dir", "model", "engine", "experiment", "hardware"])
def test_a_param_may_not_be_named_like_a_placeholder_or_an_axis_of_every_table(name):
    lines = faults(COMMAND | {"command": f"run {{{name}}}", "params": {name: 1}})
    assert lines[0].startswith(f"params.{name}: this name is taken")
