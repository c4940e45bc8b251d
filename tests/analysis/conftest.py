import pytest
from support import store_result

from scalestudy.config.load import load_study
from scalestudy.plan.state import Plan
from scalestudy.report.gather import gather


@pytest.fixture
def findings_of(here):
    """Gives a study's findings. `figures` gives a cell's arguments for `store_result`, and may add `unreliable`."""
    folder = here({})

    def findings(experiments, figures, **top):
        for cell in folder.configure({"name": "trial", "experiments": experiments, **top}).cells().values():
            arguments = figures(cell)
            unreliable = arguments.pop("unreliable", "")
            store_result(cell, **arguments).record("provenance", {"unreliable": unreliable})
        return gather(Plan(load_study()))

    return findings
