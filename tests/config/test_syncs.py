from pathlib import Path

import pytest
from support import LEARN, ROOT, SPEED, cells_of, study_of

from scalestudy.config.load import validate
from scalestudy.core.errors import StudyError
from scalestudy.core.keys import Role
from scalestudy.plan.state import Plan

TWO = SPEED | {"devices": 2, "steps": 8}


@pytest.fixture(autouse=True)
def own_sync(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text((ROOT / "examples/top_k.py").read_text())
    Path("odd.py").write_text("class Base:\n def __init__(self, worker, rank_limit): ...\nclass Child(Base): ...")


def test_each_sync_gets_the_options_that_it_names_and_all_share_one_baseline():
    syncs = {"sync": ["allreduce", "local-sgd", "mine.py:TopK"], "params": {"k": [2, 4], "fraction": ["1e-2", 0.1]}}
    assert [(cell.sync, cell.options) for cell in cells_of(TWO | syncs)] == [
        ("none", {}),
        ("allreduce", {}),
        *(("local-sgd", {"k": k}) for k in (2, 4)),
        *(("mine.py:TopK", {"fraction": fraction}) for fraction in (0.01, 0.1)),
    ]


def test_a_default_that_is_written_out_names_the_same_cell():
    sync = TWO | {"sync": "conservative"}
    assert cells_of(sync) == cells_of(sync | {"params": {"penalty": 1}})


def test_an_edit_to_a_sync_retrains_its_cells_and_not_the_baseline():
    before = cells_of(TWO | {"sync": "mine.py:TopK"})
    Path("mine.py").write_text(Path("mine.py").read_text() + "# Edited.\n")
    assert [old == new for old, new in zip(before, cells_of(TWO | {"sync": "mine.py:TopK"}), strict=True)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sync": "ps-async", "engine": "torch"}, "ps-async runs only on mxnet"),
        ({"sync": "hybrid"}, "hybrid runs only on torch"),
        ({"sync": "hybrid", "engine": "torch", "model": "resnet50"}, "not for resnet50"),
        ({"sync": "sharded", "optimizer": "lars"}, "not lars"),
        ({"sync": "sharded", "engine": "torch", "precision": "fp16"}, "no loss scaling"),
        ({"sync": "localsgd"}, 'did you mean "local-sgd"'),
        ({"sync": "local-sgd", "steps": 20}, "time a multiple of 8"),
        ({"sync": "local-sgd", "params": {"k": 0.5}}, "needs a whole number above 0"),
        ({"sync": "conservative", "params": {"lambda": 1}}, "choose from inner_steps, penalty"),
        ({"params": {"k": 2}}, "no sync here has options"),
        ({"sync": "mine.py:Topk"}, 'unknown class "Topk" in mine.py'),
        ({"sync": "gone.py:TopK"}, "gone.py cannot be read"),
        ({"sync": "mine.py"}, "FILE.py:CLASS"),
        ({"sync": "mine.py:TopK", "params": {"fraction": ["0.1", "0.10"]}}, "listed twice"),
        ({"sync": "odd.py:Child"}, "needs `rank_limit`"),
    ],
)
def test_what_cannot_run_is_refused_at_planning(settings, message):
    with pytest.raises(StudyError, match=message):
        cells_of(TWO | settings)


def test_only_summed_gradients_can_be_simulated():
    with pytest.raises(StudyError, match="use real devices"):
        cells_of(LEARN | {"devices": 2, "simulate": True, "sync": "local-sgd"})


def test_under_strong_scaling_only_an_inexact_sync_has_trials_of_its_own():
    tuned = LEARN | {"devices": 2, "scaling": "strong", "sync": ["sharded", "local-sgd"], "tune": {"lr": [0.1, 0.2]}}
    trials = {entry.cell.sync for entry in Plan(validate(study_of(tuned))).matrix if entry.role == Role.TRIAL}
    assert trials == {"none", "local-sgd"}


def test_an_option_may_be_named_like_a_column_or_a_key_of_the_recipe_and_leaves_that_key_alone():
    Path("low.py").write_text("class Low:\n def __init__(self, worker, rank, momentum): ...")
    cells = cells_of(TWO | {"sync": "low.py:Low", "params": {"rank": [1, 2], "momentum": 0.5}})
    assert [(cell.options, cell.momentum) for cell in cells[1:]] == [
        ({"momentum": 0.5, "rank": rank}, 0.9) for rank in (1, 2)
    ]


def test_an_option_may_not_be_named_like_a_placeholder():
    Path("low.py").write_text("class Low:\n def __init__(self, worker, seed): ...")
    with pytest.raises(StudyError, match=r"params\.seed: an axis or a placeholder has this name"):
        cells_of(TWO | {"sync": "low.py:Low", "params": {"seed": 1}})
