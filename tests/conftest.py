import os
import shutil
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import settings
from support import StudyFolder

LEFT_OUT = pytest.StashKey()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Makes a study folder from a config, and works in it."""
    monkeypatch.chdir(tmp_path)
    return lambda study: StudyFolder.create(tmp_path, study)


def pytest_addoption(parser):
    parser.addoption("--leave-out-nothing", action="store_true", help="refuse to run if the machine lacks something")


def pytest_collection_modifyitems(config, items):
    """A test marked `needs` is left out where its need is not met, and the summary says how to meet it."""
    config.stash[LEFT_OUT] = left_out = defaultdict(list)
    for item in list(items):
        if lacking := [mark.args[0] for mark in item.iter_markers("needs") if not _met(**mark.kwargs)]:
            left_out[" and ".join(lacking)].append(item.nodeid)
            items.remove(item)
            config.hook.pytest_deselected(items=[item])
    if left_out and config.getoption("--leave-out-nothing"):
        raise pytest.UsageError(f"this machine lacks {'; '.join(left_out)}")


def _met(path="/", programs=(), root=False):
    return (
        Path(path).exists()
        and all(shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in programs)
        and not (root and os.geteuid())
    )


def pytest_terminal_summary(terminalreporter, config):
    for need, tests in config.stash.get(LEFT_OUT, {}).items():
        terminalreporter.section(f"left out for lack of {need}; on Debian, `sudo .ci/run` installs and runs all")
        terminalreporter.line("\n".join(tests))
