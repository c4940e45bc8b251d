import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from support import StudyFolder

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Makes a study folder from a config, and works in it."""
    monkeypatch.chdir(tmp_path)
    return lambda study: StudyFolder.create(tmp_path, study)


def pytest_addoption(parser):
    parser.addoption("--leave-out-nothing", action="store_true", help="fail where a test lacks what it needs")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # Local cells take turns on the machine, so they share one process. The cluster's tests mostly wait.
        item.add_marker(pytest.mark.xdist_group("slurm" if item.path.parent.name == "slurm" else "local"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        if not _met(**mark.kwargs):
            leave_out = pytest.fail if item.config.getoption("--leave-out-nothing") else pytest.skip
            leave_out(f"needs {mark.args[0]}; on Debian, `sudo .ci/run` installs that and runs every test")


def _met(path="/", programs=(), root=False):
    search = f"{os.environ['PATH']}:/usr/sbin"
    found = Path(path).exists() and all(shutil.which(name, path=search) for name in programs)
    return found and not (root and os.geteuid())
