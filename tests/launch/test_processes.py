from types import SimpleNamespace

import pytest
from support import wait_for

from scalestudy.launch import processes
from scalestudy.store.attempts import Attempt

LINGERS = """#!/bin/sh
trap 'sleep {seconds} && touch "$1/tidied"; exit' TERM
touch "$1/started"
sleep 60 &
wait
"""


@pytest.mark.parametrize(("name", "seconds", "is_waited_for"), [("mpiexec", 0.2, True), ("mpiexec.gforker", 2, False)])
def test_a_launcher_may_tidy_up_unless_it_is_known_only_to_sleep(tmp_path, name, seconds, is_waited_for):
    (program := tmp_path / name).write_text(LINGERS.format(seconds=seconds))
    program.chmod(0o755)
    launcher = SimpleNamespace(wind_down_seconds=0, commands=lambda *_: [[str(program), str(tmp_path)]])
    with processes.started(launcher, {"rank-0": processes.Process([], {})}, None, Attempt(tmp_path)) as children:
        wait_for((tmp_path / "started").exists)
    assert children[0].poll() is not None
    assert (tmp_path / "tidied").exists() == is_waited_for
