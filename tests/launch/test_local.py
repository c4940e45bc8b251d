"""Real workers, and what happens to them when one goes wrong."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import SPEED, mxnet_python, study_of, wait_for

from scalestudy.store.attempts import Attempt
from scalestudy.store.rank_trace import read_rank_trace

pytestmark = pytest.mark.slow

# Python loads this file into every worker. A signal then makes a worker go wrong in the middle of its training.
FAULTS = """
import signal, time

def fail(*_):
    raise ZeroDivisionError("a fault in this rank")

def hang_for_good(*_):
    time.sleep(3600)

signal.signal(signal.SIGUSR1, fail)
signal.signal(signal.SIGALRM, hang_for_good)
"""


@pytest.fixture
def training(here, tmp_path):
    """Yields a study folder, its job and a function for the id of a process, once two workers are training."""

    @contextlib.contextmanager
    def start(sync):
        (tmp_path / "sitecustomize.py").write_text(FAULTS)
        endless = SPEED | {"devices": 2, "sync": sync, "steps": 10**6, "stall_seconds": 4}
        folder = here(study_of(endless, engines={"mxnet": {"python": str(mxnet_python().python)}}))
        _, name = folder.freeze()
        with folder.background(folder.job_command("train", name), PYTHONPATH=str(tmp_path)) as job:
            wait_for(lambda: folder.step(name) > 10)
            yield folder, job, lambda process: folder.pid(name, process)

    return start


@pytest.mark.parametrize(
    ("sync", "process", "number", "shown"),
    [
        ("allreduce", "rank-1", signal.SIGKILL, "failed: rank-1 was killed by signal 9"),
        ("allreduce", "rank-1", signal.SIGUSR1, "rank-1 exited with status 1: ZeroDivisionError: a fault in this"),
        ("allreduce", "rank-1", signal.SIGALRM, "in hang_for_good"),
        ("allreduce", "rank-0", signal.SIGSTOP, "failed: rank-0 stalled"),
        ("ps", "rank-1", signal.SIGUSR1, "rank-1 exited with status 1: ZeroDivisionError: a fault in this"),
        ("ps", "server-0", signal.SIGKILL, "failed: server-0 was killed by signal 9"),
    ],
)
def test_one_process_s_fault_ends_the_cell_with_its_error(training, sync, process, number, shown):
    with training(sync) as (folder, job, pid):
        mapped = [one.path for one in psutil.Process(pid("rank-0")).memory_maps()]
        os.kill(pid(process), number)
        assert job.wait(timeout=60) == 1
        assert folder.processes() == []
    assert shown in folder.output
    assert not any(Path(path).exists() for path in mapped if path.startswith("/dev/shm/"))
    (outcome,) = folder.path.glob("results/cells/*/attempts/*/outcome.json")
    assert json.loads(outcome.read_text())["status"] == "failed"
    assert not any(folder.path.glob("results/cells/*/done"))


@pytest.mark.parametrize("sync", ["allreduce", "ps"])
def test_a_cell_is_pinned_stays_on_loopback_ends_with_its_launcher_and_leaves_its_traces(training, sync):
    with training(sync) as (folder, job, pid):
        cores = [
            {core for thread in worker.threads() for core in os.sched_getaffinity(thread.id)}
            for worker in (psutil.Process(pid("rank-0")), psutil.Process(pid("rank-1")))
        ]
        assert [len(own) for own in cores] == [1, 1]
        assert cores[0] != cores[1]
        addresses = {one.laddr.ip for process in folder.processes() for one in process.net_connections("inet")}
        assert addresses == ({"127.0.0.1"} if sync == "ps" else set())
        assert "at step" in folder.scalestudy("status").stdout
        wait_for(lambda: " of 1000003 after " in folder.output)

        (attempt,) = map(Attempt, folder.path.glob("results/cells/*/attempts/*"))
        killed_at = time.time()
        job.kill()
        assert wait_for(lambda: folder.processes() == [], seconds=20)

    assert not attempt.outcome
    for rank in range(2):
        trace = read_rank_trace(attempt.rank_trace(rank))
        assert (trace.has_ended, trace.worker["cores"]) == (False, sorted(cores[rank]))
        assert len(trace.log) > 10
        assert np.isfinite(trace.log.loss).all()
        end_times, step_seconds = trace.log.end_time[5:], trace.log.step_seconds[6:]
        assert end_times[-1] - end_times[0] == pytest.approx(step_seconds.sum(), abs=0.5)
        assert end_times[-1] == pytest.approx(killed_at, abs=3)  # A second, and more on a busy machine.
