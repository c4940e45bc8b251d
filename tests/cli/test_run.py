"""`scalestudy run` and `status --watch`, on cells of a shell command."""

import os
import pty
import re
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from gated_cells import gated, started
from stand_ins import StandInSlurm, forked_snakemake
from support import BIN, study_of, wait_for

from scalestudy.cli import standing, watch
from scalestudy.cli.main import main
from scalestudy.schedulers.slurm import queue
from scalestudy.store.root import STORE_HERE


@pytest.mark.slow
def test_a_failure_shows_its_cause_and_a_finished_study_only_its_summary(here, capfd):
    folder = here(study_of(gated("a", "b")))
    Path("break-b").touch()
    assert main(["run"]) == 1
    printed, errors = capfd.readouterr()
    assert re.search(r"Failed in training \S+: .*status 3(.|\n)*broken", printed)
    assert (printed.splitlines()[-1], "1 cell failed" in errors) == (f"Report: {folder.report}", True)
    log = Path(re.search(r"Snakemake's log: (.*)", printed)[1])
    assert ("rule train:" in log.read_text(), "rule train:" in printed) == (True, False)

    folder.configure(study_of(gated("a")))
    assert main(["report"]) == 0
    ending = capfd.readouterr().out
    assert "nothing shows how many to use" in ending
    assert main(["run", "--quiet", "all"]) == 0
    assert capfd.readouterr().out.endswith(f"Nothing is left to run.\n{ending}")


@pytest.mark.slow
def test_a_refused_config_is_all_that_is_shown_and_snakemake_s_flags_reach_it(here, capfd):
    here(study_of(gated("a")))
    assert main(["run", "--config", "nme=other"]) == 1
    printed, errors = capfd.readouterr()
    assert (printed, errors.startswith("scalestudy: "), 'did you mean "name"' in errors) == ("", True, True)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_cell_that_a_terminal_shows_and_leaves_no_process(here, number):
    folder = here(study_of(gated("a", "b")))
    Path("hold-a").touch()
    screen, terminal = pty.openpty()
    command = ["env", "--default-signal", "TERM=xterm", "COLUMNS=200", BIN / "scalestudy", "run"]
    with subprocess.Popen(command, stdout=terminal, stderr=subprocess.PIPE, text=True) as process:
        os.close(terminal)
        try:
            shown = b""
            while b"training" not in shown:
                shown += os.read(screen, 4096)
            wait_for(lambda: started(folder))
            process.send_signal(number)
            assert (process.wait(60), "was stopped" in process.stderr.read()) == (128 + number, True)
        finally:
            process.kill()
            os.close(screen)
    assert b"0 of 2 cells, estimating the time left" in shown
    assert (started(folder), wait_for(lambda: folder.processes() == [], seconds=10)) == (["a"], True)


def watched(until, then, capsys):
    """Watch until those words show, and `then` let the run end. Return all that was printed."""
    watcher = threading.Thread(target=main, args=(["status", "--watch"],), daemon=True)
    watcher.start()
    pieces = []
    wait_for(lambda: pieces.append(capsys.readouterr().out) or until in "".join(pieces))
    assert watcher.is_alive()
    then()
    watcher.join(120)
    assert not watcher.is_alive()
    return "".join(pieces) + capsys.readouterr().out


@pytest.mark.slow
def test_a_watch_follows_plain_snakemake_to_its_end(here, capsys):
    (name,) = here(study_of(gated("a"))).cells()
    Path("hold-a").touch()
    with forked_snakemake("--cores", 1, STORE_HERE.cell(name).done_marker) as driver:
        printed = watched(f"training {name}", Path("hold-a").unlink, capsys)
        assert "rule train:" in driver.output.read_text()
    assert "1 cell, 1 done" in printed


def test_a_watch_follows_the_jobs_that_a_driver_has_left_in_the_queue(here, tmp_path, monkeypatch, capsys):
    first, second = here(study_of(gated("a", "b"))).cells()
    slurm = StandInSlurm(tmp_path / "bin", monkeypatch)
    monkeypatch.setattr(standing, "QUEUE_SECONDS", (0, 0))
    monkeypatch.setattr(watch, "LOOK_SECONDS", 0.05)
    queue.record_use(STORE_HERE, {"train": "train"})
    slurm.add_job(queue.job_name(STORE_HERE), queue.comment_for("train", [first]))
    slurm.add_job(queue.job_name(STORE_HERE), queue.comment_for("train", [second]), "PENDING", reason="Priority")
    words = f"training {first}; 1 job queued (Priority)"
    assert "2 missing" in watched(
        words, lambda: monkeypatch.setattr(queue, "job_name", lambda _: "none of these"), capsys
    )
