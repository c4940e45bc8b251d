"""Advice is laid over the config that it was given for, as a user would paste it, and the result is planned and run."""

import math
import shlex

import pytest
import yaml
from simulated.lab import Lab, Result, curve_of
from simulated.studies import CLUSTER, LEARN, SPEED, arriving_at, study
from support import ROOT

from scalestudy.analysis.advice.for_doubts import _REMEDIES, advice_for
from scalestudy.analysis.open_doubts import by_kind_alone
from scalestudy.config.yaml_files import merged
from scalestudy.plan.selection import select
from scalestudy.report.headlines import advice_on, headlines
from scalestudy.results.doubts import Doubt, DoubtKind

PROGRAM = {
    "engine": "command",
    "command": "train {batch_per_device} {seed} {steps}",
    "metrics": r"(?P<samples_per_second>\d+) (?P<val_accuracy>\d+)",
    "metrics_scope": "job",
}
PROGRAM_SPEED = {"measure": "throughput", "devices": [1, 2], "steps": 500} | PROGRAM
PROGRAM_LEARN = {key: value for key, value in LEARN.items() if key != "schedule"} | PROGRAM
PROGRAM_LEARN |= {"command": "train {batch_per_device} {seed} {lr} {epochs}", "lr": 0.0003}
FINE = LEARN | {"validations_per_epoch": 32, "lr": 0.0003}
TUNE = {"lr": [0.0001, 0.0003, 0.001], "batch": 32}
WITHOUT_TARGET = {key: value for key, value in LEARN.items() if key != "target"}


def machine(changes_of=lambda cell: {}):
    """A healthy machine, whose best learning rate is 0.0003, but for what `changes_of` says of a cell."""

    def result(cell, _):
        if cell.measures_network:
            return Result(outcome={"bytes_per_second": 1e9, "latency_seconds": 0.001})
        changes = changes_of(cell)
        speed = 100 * cell.devices**0.9 * (1 + 0.01 * (cell.seed % 3)) * changes.pop("factor", 1)
        epochs = changes.pop("epochs", 1.1) * (1 + 0.2 * math.log((cell.lr or 1) / changes.pop("lr", 0.0003)) ** 2)
        curve = curve_of(cell, speed, arriving_at(epochs)) if cell.measures_convergence else ()
        return Result(speed=speed, curve=curve, **changes)

    return result


def followed(config, advice):
    return merged(config, yaml.safe_load(advice.config) or {})


def open_doubt(findings, kind):
    return next((doubt for doubt in findings.doubts if doubt.kind == kind), None)


def on_cluster(experiment, **top):
    return study(experiment, hardware=CLUSTER, **top)


def same_nodes(cell):
    return {"hosts": tuple(f"node{number + 5 * (cell.seed > 2)}" for number in range(cell.devices))}


SETTLED_BY_NEW_CELLS = [
    ("short_window", study(SPEED | {"seconds": 0.5}), machine()),
    ("short_window", study({"measure": "throughput", "engine": "torch", "model": "lenet", "steps": 3}), machine()),
    ("short_window", study({"measure": "throughput", "model": "lenet", "batch": 4}), machine()),
    ("short_window", study(PROGRAM_SPEED | {"steps": 2}), machine()),
    ("short_window", study(WITHOUT_TARGET | {"epochs": 0.002}), machine()),
    (
        "wide_spread",
        study(SPEED),
        machine(lambda cell: {"factor": 0.5} if (cell.seed, cell.seconds) == (1, 20) else {}),
    ),
    ("one_repeat", study(PROGRAM_SPEED | {"repeats": 1}), machine()),
    ("one_placement", on_cluster(SPEED, slurm={"sbatch_flags": "--exclude=old --mail-type=END"}), machine(same_nodes)),
    (
        "imprecise",
        study(SPEED | {"precision_goal": 0.015, "max_repeats": 4}),
        machine(lambda cell: {"factor": 1 + 0.02 * (cell.seed % 2) * cell.devices**2 / 3}),
    ),
    (
        "out_of_memory",
        study(SPEED | {"model": ["lenet", "alexnet"], "batch": {"lenet": 8, "alexnet": 64}}),
        machine(lambda cell: {"status": "out_of_memory"} if cell.batch_per_device > 32 else {}),
    ),
    ("diverged", study(FINE), machine(lambda cell: {"status": "diverged"} if cell.lr > 0.0005 else {})),
    (
        "input_bound",
        study(SPEED),
        machine(lambda cell: {"outcome": {"input_seconds": 0.2 * (cell.cpus_per_device < 2)}}),
    ),
    (
        "other_device_models",
        study(SPEED),
        machine(lambda cell: {"device_model": "Y"} if (cell.seed, cell.hardware_label) == (1, "local") else {}),
    ),
    (
        "short_window",
        study(FINE | {"schedule": "cosine", "tune": TUNE | {"epochs": 2}}),
        machine(lambda cell: {"factor": 400, "epochs": cell.epochs / 2}),
    ),
    ("no_step_in_scale", study(SPEED | {"devices": 1}, what_if={"devices": 2}), machine()),
    ("far_beyond", study(PROGRAM_SPEED, what_if={"devices": 32}), machine()),
    ("unmeasured_batch", study(SPEED, what_if={"devices": 2, "batch": 4}), machine()),
    ("unknown_communication", study(SPEED, what_if={"devices": 4}), machine()),
    ("coarse_grid", study(LEARN | {"lr": 0.0003}), machine()),
    ("met_at_once", study(LEARN | {"lr": 0.0003}), machine(lambda cell: {"epochs": 0.8})),
    ("missed_target", study(FINE), machine(lambda cell: {"epochs": 4.5 if cell.seed == 1 else 3})),
    ("untuned", study(FINE), machine()),
    ("untuned", study(FINE | {"lr": [0.0003, 0.001], "lr_rule": ["none", "sqrt"]}), machine()),
    ("untuned", study(FINE | {"tune": {"lr": 0.0003}}), machine()),
    ("untuned", study(PROGRAM_LEARN), machine()),
    ("untuned", study(PROGRAM_LEARN | {"command": "train {lr} {epochs}"}), machine()),
    ("untuned_length", study(FINE | {"schedule": "step", "warmup_epochs": 2}), machine()),
    ("untuned_length", study(FINE | {"schedule": "cosine", "tune": TUNE}), machine()),
    ("untuned_length", study(PROGRAM_LEARN), machine()),
    ("open_search", study(FINE | {"tune": TUNE}), machine(lambda cell: {"lr": 0.00003})),
    ("open_search", study(PROGRAM_LEARN | {"tune": TUNE, "epochs": 8}), machine(lambda cell: {"lr": 0.01})),
]


@pytest.mark.parametrize(("kind", "config", "results"), SETTLED_BY_NEW_CELLS)
def test_following_the_advice_settles_the_doubt(kind, config, results):
    lab = Lab(results)
    advice = open_doubt(lab.run(config), kind).advice
    assert lab.plan(followed(config, advice)).to_train
    assert open_doubt(lab.run(followed(config, advice)), kind) is None


@pytest.mark.parametrize(
    ("kind", "changes", "lines"),
    [
        ("shared_node", {"started": 0, "hosts": ("a", "b")}, "slurm: {exclusive: true}"),
        ("shared_fabric", {"started": 0}, "slurm: {one_at_a_time: true}"),
        ("busy_machine", {"outcome": {"busy_share": 0.5}}, ""),
        ("throttled", {"outcome": {"throttled_share": 0.5}}, ""),
        ("unreliable", {"provenance": {"unreliable": "it was suspended"}}, ""),
    ],
)
@pytest.mark.parametrize("repeats", [3, 5])
def test_a_rerun_marks_the_doubted_cells_and_no_others(kind, changes, lines, repeats):
    config = on_cluster(SPEED | {"repeats": repeats})
    lab = Lab(machine(lambda cell: dict(changes) if cell.devices == 2 else {"started": 1000 * (1 + cell.seed)}))
    advice = open_doubt(lab.run(config), kind).advice
    plan = lab.plan(followed(config, advice))
    marked = select(plan, shlex.split(advice.command)[2:])
    assert (advice.config, marked) == (lines, [name for name, entry in plan.cells.items() if entry.cell.devices == 2])


def test_one_paste_settles_a_kind_of_doubt_in_every_experiment():
    lab, short = Lab(machine()), SPEED | {"seconds": 0.5}
    config = {"experiments": {"ours": short, "theirs": PROGRAM_SPEED | {"steps": 2}}}
    (doubt,) = by_kind_alone(lab.run(config).doubts)
    assert doubt.experiment == "ours, theirs"
    assert lab.run(followed(config, doubt.advice)).doubts == []


def test_advice_stays_near_the_study_s_own_learning_rate():
    advice = open_doubt(Lab(machine()).run(study(FINE)), "untuned").advice
    assert advice.changes["experiments"]["one"]["tune"]["lr"] == [0.0001, 0.0003, 0.0009]


@pytest.mark.parametrize(("kind", "changes"), [("missed_target", {}), ("short_window", {"factor": 800})])
def test_a_program_that_was_given_whole_epochs_is_advised_whole_ones(kind, changes):
    results = machine(lambda cell: {"epochs": 3.5 if cell.seed == 1 else 2} | changes)
    advice = open_doubt(Lab(results).run(study(PROGRAM_LEARN | {"epochs": 3})), kind).advice
    epochs = advice.changes["experiments"]["one"]["epochs"]
    assert (type(epochs), epochs > 3) == (int, True)


def test_a_tuned_program_stays_tuned_on_the_devices_that_a_prediction_lacks():
    lab, config = Lab(machine()), study(PROGRAM_LEARN | {"tune": TUNE}, what_if={"devices": 16})
    findings = lab.run(followed(config, open_doubt(lab.run(config), "far_beyond").advice))
    assert {point.setup.devices for point in findings.convergence} == {1, 2, 16}
    assert open_doubt(findings, "untuned") is None


def test_a_program_is_never_given_a_key_that_it_would_not_hear():
    findings = Lab(machine()).run(study(PROGRAM_LEARN))
    advice = open_doubt(findings, "coarse_grid").advice
    assert (advice.config, advice.words) == ("", "Have the program validate 10 times as often, or set a harder target.")


EXPERIMENTS = [
    SPEED | {"devices": 1},
    SPEED | {"engine": "torch", "precision": "bf16", "devices": [1, 2, 3], "dataset": ["synthetic", "mnist-5k"]},
    SPEED | {"scaling": "strong", "batch": 6, "sync": ["ps", "local-sgd"], "params": {"k": 2}},
    SPEED | {"baseline_devices": 4, "devices": [4, 8], "global_batch": [128, 256]},
    WITHOUT_TARGET,
    LEARN | {"devices": 1, "engine": "torch", "optimizer": "adamw", "lr": 0.0003},
    FINE | {"tune": TUNE | {"epochs": [2]}, "schedule": "cosine"},
    FINE | {"simulate": True, "global_batch": [32, 64, 128]},
    PROGRAM_SPEED,
    PROGRAM_SPEED | {"command": "train", "batch": 8, "steps": 20},
    PROGRAM_LEARN,
    {"measure": "network"},
]


@pytest.mark.parametrize("experiment", EXPERIMENTS, ids=range(len(EXPERIMENTS)))
@pytest.mark.parametrize("predicts", [False, True])
def test_every_piece_of_advice_on_the_first_screen_plans_on_the_study_s_own_engine(experiment, predicts):
    lab = Lab(machine())
    config = (
        study(experiment, what_if={"devices": [4, 32], "compute_speedup": 3, "batch": 4})
        if predicts
        else study(experiment)
    )
    findings = lab.run(config)
    for_questions = [headline for headline in headlines(findings).values() if headline.advise]
    assert for_questions
    for headline in for_questions:  # None may have lost its lines for being refused.
        assert advice_on(headline, findings) == headline.advise(findings.study)
    for advice in [
        *(advice_on(headline, findings) for headline in for_questions),
        *(d.advice for d in findings.doubts),
    ]:
        plan = lab.plan(followed(config, advice))
        assert {entry.cell.engine for entry in plan.entries} == {experiment.get("engine", "mxnet")}
        assert not advice.changes or plan.study != findings.study


@pytest.mark.parametrize("experiment", EXPERIMENTS[:-1], ids=range(len(EXPERIMENTS) - 1))
@pytest.mark.parametrize("kind", [DoubtKind.FAR_BEYOND, DoubtKind.UNKNOWN_COMMUNICATION])
def test_a_doubt_about_a_prediction_plans_a_cell_on_the_devices_in_question(experiment, kind):
    lab, config = Lab(machine()), study(experiment)
    findings = lab.run(config)
    doubt = Doubt(kind, "", found_at=findings.scaling[0].setup, wanted=(("devices", 16),))
    advice = advice_for([doubt], "one", findings.study)
    assert 16 in {entry.cell.devices for entry in lab.plan(followed(config, advice)).entries}


def test_every_kind_of_doubt_has_advice_and_is_in_the_manual():
    manual = (ROOT / "docs/doubts.md").read_text()
    assert [kind for kind in DoubtKind if kind not in _REMEDIES or f"`{kind}`" not in manual] == []
