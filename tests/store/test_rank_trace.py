import errno
import json
import math
import threading
import time
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import LEARN, cells_of, wait_for

from scalestudy.core.errors import StudyError
from scalestudy.store import rank_trace
from scalestudy.store.attempts import Attempt
from scalestudy.store.rank_trace import RankRecorder, ended_trace, read_rank_trace
from scalestudy.store.trace import CurvePoint, Progress, StepLog

(CELL,) = cells_of(LEARN)


def record_run(attempt, cell=CELL):
    """Three steps with the losses 0, 1 and 2, each followed by a validation. Every other figure is 0.25."""
    log, progress = StepLog.empty(3), Progress(train_seconds=0.25, timed_seconds=0.25)
    with RankRecorder(attempt, cell, 0) as recorder:
        recorder.follow(log, progress)
        for step in range(3):
            for values in log.columns.values():
                values[step] = 0.25
            log.loss[step] = step
            recorder.steps_done = progress.steps = step + 1
            recorder.record_validation(CurvePoint(step + 1, 0, 0, 0.25, 1, 1, math.nan))
        recorder.record_end_of_training(progress)
    return attempt.rank_trace(0)


@pytest.fixture
def attempt(tmp_path):
    return Attempt(tmp_path)


@pytest.fixture(scope="module")
def whole_trace(tmp_path_factory):
    return record_run(Attempt(tmp_path_factory.mktemp("attempt")))


@given(st.floats(0, 1), st.sampled_from([b"", b"\0" * 9 + b'\n{"record":"end"}\n']))
def test_a_trace_that_is_cut_anywhere_gives_every_record_before_the_cut(whole_trace, share, hole):
    content = whole_trace.read_bytes()
    kept = content[: round(share * len(content))]
    if hole:  # A file system that lost a node may show zeros in place of a block.
        kept = kept.rstrip(b"}")
    cut = whole_trace.with_name("cut")
    cut.write_bytes(kept + hole)
    kinds = [json.loads(line)["record"] for line in content.splitlines() if line in kept]

    trace = read_rank_trace(cut)
    assert trace.log.loss.tolist() == list(range(kinds.count("steps")))
    assert (len(trace.curve), trace.has_ended) == (kinds.count("validation"), "end" in kinds)


def test_steps_reach_the_file_while_the_rank_runs_and_a_changed_one_is_replaced(attempt, monkeypatch):
    monkeypatch.setattr(rank_trace, "WRITE_SECONDS", 0.01)
    log = StepLog.empty(10_000)
    log.loss[:] = np.arange(10_000)
    with RankRecorder(attempt, CELL, 0) as recorder:
        recorder.follow(log, Progress())
        recorder.steps_done = 9000
        wait_for(lambda: len(read_rank_trace(attempt.rank_trace(0)).log) == 9000, seconds=20)
        log.loss[5] = math.inf
        recorder.record_step_again(5)
    trace = read_rank_trace(attempt.rank_trace(0))
    assert trace.log.loss.tolist() == log.loss[:9000].tolist()
    assert not trace.has_ended


def test_recording_never_waits_for_the_disk(attempt, monkeypatch):
    monkeypatch.setattr(rank_trace, "WRITE_SECONDS", 3600)
    with RankRecorder(attempt, CELL, 0) as recorder:
        recorder.record("line", seconds=1, text="hello")
        assert attempt.rank_trace(0).stat().st_size == 0
    (line,) = read_rank_trace(attempt.rank_trace(0)).all_of("line")
    assert line == {"record": "line", "time": pytest.approx(time.time(), abs=60), "seconds": 1, "text": "hello"}


def test_a_simulation_stores_no_times(attempt):
    path = record_run(attempt, replace(CELL, simulated_devices=8))
    trace = read_rank_trace(path)
    assert {name for name, values in trace.log.columns.items() if not np.isnan(values).all()} == {"loss", "sent_bytes"}
    assert np.isnan([trace.progress.train_seconds, trace.progress.timed_seconds, trace.curve[0].train_seconds]).all()
    assert '"time"' not in path.read_text()


class FullDisk:
    """Takes five bytes at a time, and refuses some of the writes."""

    def __init__(self, file, refusals):
        self.file, self.refusals, self.fileno = file, iter(refusals), file.fileno

    def write(self, content):
        if next(self.refusals, False):
            raise OSError(errno.ENOSPC, "No space left on device")
        return self.file.write(content[:5])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.close()


def test_a_disk_that_is_full_for_a_moment_loses_nothing(attempt, monkeypatch):
    monkeypatch.setattr(rank_trace, "WRITE_SECONDS", 0.01)
    with RankRecorder(attempt, CELL, 0) as recorder:
        recorder._file = FullDisk(recorder._file, [False, True, False, True])
        recorder.record("end")
        wait_for(lambda: read_rank_trace(attempt.rank_trace(0)).has_ended, seconds=20)
    assert read_rank_trace(attempt.rank_trace(0)).last_of("start")["cell"] == CELL.name


def test_a_disk_that_stays_full_is_a_plain_error_that_hides_no_other(attempt, monkeypatch):
    monkeypatch.setattr(rank_trace, "WRITE_SECONDS", 3600)

    def record(work):
        with RankRecorder(attempt, CELL, 0) as recorder:
            recorder._file = FullDisk(recorder._file, [True])
            work()

    with pytest.raises(StudyError, match=r"rank-0\.trace\.jsonl cannot be written: No space left"):
        record(lambda: None)
    with pytest.raises(ZeroDivisionError):
        record(lambda: 1 / 0)


def test_a_trace_that_is_slow_to_show_is_waited_for(attempt, whole_trace):
    content = whole_trace.read_bytes()
    attempt.rank_trace(3).write_bytes(content[:-20])
    threading.Timer(0.1, attempt.rank_trace(3).write_bytes, [content]).start()
    assert ended_trace(attempt, 3).progress.steps == 3


@pytest.mark.parametrize(("kept_bytes", "problem"), [(0, "is missing"), (-20, "lacks its end")])
def test_a_trace_that_never_shows_is_named(attempt, whole_trace, monkeypatch, kept_bytes, problem):
    monkeypatch.setattr(rank_trace, "SHOW_SECONDS", 0)
    if kept_bytes:
        attempt.rank_trace(3).write_bytes(whole_trace.read_bytes()[:kept_bytes])
    with pytest.raises(StudyError, match=rf"rank-3\.trace\.jsonl still {problem}"):
        ended_trace(attempt, 3)


def test_a_newer_format_is_refused(attempt):
    attempt.rank_trace(0).write_text('{"record":"start","format_version":2}\n')
    with pytest.raises(StudyError, match="upgrade scalestudy"):
        read_rank_trace(attempt.rank_trace(0))


def test_a_resumed_run_s_earlier_steps_are_written_without_being_held_in_memory(attempt):
    steps = 200_000
    log = StepLog.empty(steps)
    log.loss[:] = np.arange(steps) / 3
    with RankRecorder(attempt, CELL, 0) as recorder:
        tracemalloc.start()
        recorder.follow(log, Progress(steps=steps))
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert np.array_equal(read_rank_trace(attempt.rank_trace(0)).log.loss, log.loss)
    assert peak_bytes < 4e6
