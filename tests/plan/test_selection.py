import pytest
from support import COMMAND, study_of

from scalestudy.config.load import validate
from scalestudy.core.errors import StudyError
from scalestudy.plan.selection import select
from scalestudy.plan.state import Plan


@pytest.fixture
def chosen(tmp_path, monkeypatch):
    """Gives the params of the cells that filters select."""
    monkeypatch.chdir(tmp_path)
    params = {"rank": [4, 8], "status": ["new", "old"]}
    plan = Plan(validate(study_of(COMMAND | {"command": "run {rank} {status}", "params": params})))
    return lambda *filters: [" ".join(plan.cells[name].cell.params) for name in select(plan, list(filters))]


def test_a_filter_takes_a_param_by_its_name_or_by_that_of_its_column(chosen):
    assert chosen("rank=8") == chosen("param_rank=8") == ["rank=8 status=new", "rank=8 status=old"]


def test_a_param_does_not_hide_a_filter_of_its_name(chosen):
    assert chosen("status=missing", "param_status=old", "rank=4") == ["rank=4 status=old"]


def test_a_value_that_no_cell_has_is_refused(chosen):
    with pytest.raises(StudyError, match='unknown value "5" for rank; choose from 4, 8'):
        chosen("rank=5")
