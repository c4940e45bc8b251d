import pytest
from support import SPEED, cells_of, store_result

from scalestudy.store.root import STORE_HERE

(CELL,) = cells_of(SPEED)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored():
    return STORE_HERE.cell(CELL.name)


def test_the_result_is_the_latest_finished_attempt_and_not_the_best():
    for figures in ({"speed": 90}, {"speed": 50}, {"status": "failed"}):
        store_result(CELL, **figures)
    assert stored().result.outcome["samples_per_second"] == 50
    assert stored().note(stored().failure) == "a later attempt failed: it broke"


def test_an_attempt_without_an_outcome_is_not_read():
    (store_result(CELL).folder / "outcome.json").unlink()
    assert stored().result is None
    assert "killed" in stored().failure


def test_a_rerun_is_wanted_until_a_later_attempt_finishes():
    store_result(CELL)
    stored().request_rerun()
    store_result(CELL, status="failed")
    assert stored().needs_training
    store_result(CELL, status="diverged")
    assert not stored().needs_training
