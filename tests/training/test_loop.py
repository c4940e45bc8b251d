"""The loop's clocks and verdicts, on a device whose queue and clock the test controls."""

import math
from types import SimpleNamespace

import pytest
from support import SPEED, cells_of

from scalestudy.core.errors import StudyError
from scalestudy.store.attempts import Attempt
from scalestudy.store.live import Heartbeat
from scalestudy.store.rank_trace import RankRecorder, read_rank_trace
from scalestudy.store.trace import Progress, StepLog
from scalestudy.training import loop
from scalestudy.training.interfaces import Alone, Step, Sync
from scalestudy.training.schedule import Schedule


class QueueingDevice(Sync):
    """A step is queued at no cost, and takes its time only when the device is waited for."""

    def __init__(self, seconds, loss=1.0):
        self.seconds, self.loss = iter(seconds), loss
        self.now = self.queued = 0.0

    def step(self, batch, lr):
        self.drain()
        self.queued = next(self.seconds)
        self.after_step()
        return Step(lambda: self.loss, 0.0, 0.0)

    def drain(self):
        self.now, self.queued = self.now + self.queued, 0.0

    def seed_step(self, step):
        pass

    def fingerprint(self):
        return b"same"


class WithPeer(Alone):
    def __init__(self, slowdown=1, fingerprint=b"same"):
        self.slowdown, self.fingerprint = slowdown, fingerprint

    def gather(self, value):
        if isinstance(value, tuple):
            return [value, (value[0] * self.slowdown, *value[1:])]
        return [value, self.fingerprint]


@pytest.fixture
def train(monkeypatch, tmp_path):
    def run(device, world):
        monkeypatch.setattr(
            loop, "time", SimpleNamespace(perf_counter=lambda: device.now, time=lambda: 1000 + device.now)
        )
        schedule = Schedule(cells_of(SPEED | {"untimed_steps": 1, "steps": 3})[0], 0)
        progress, log = Progress(), StepLog.empty(4)
        with RankRecorder(Attempt(tmp_path), schedule.cell, 0) as recorder:
            recorder.follow(log, progress)
            device.after_step = lambda: recorder.record("line")  # As if the trace were written during every step.
            loop.Loop(schedule, world, device, device, lambda step: (None, 0.0), Heartbeat(), recorder).run(
                progress, log
            )
        return progress, read_rank_trace(Attempt(tmp_path).rank_trace(0)).log

    return run


def test_the_timed_window_has_all_of_its_own_work_and_none_of_the_warm_up(train):
    progress, log = train(QueueingDevice([50, 2, 2, 2]), Alone())
    assert (progress.untimed, progress.timed_seconds, progress.train_seconds) == ([0], 6, 56)
    assert log.step_seconds.tolist() == [50, 2, 2, 2]
    assert log.end_time.tolist() == [1000, 1050, 1052, 1054]  # When each loss was read, before its backward pass.


def test_the_slowest_worker_sets_the_time(train):
    progress, _ = train(QueueingDevice([50, 2, 2, 2]), WithPeer(slowdown=3))
    assert progress.timed_seconds == 18


def test_workers_that_hold_different_weights_are_an_error(train):
    with pytest.raises(StudyError, match="the sync does not work"):
        train(QueueingDevice([1] * 4), WithPeer(fingerprint=b"other"))


def test_a_loss_that_is_not_finite_ends_the_run(train):
    progress, _ = train(QueueingDevice([1] * 4, loss=math.nan), Alone())
    assert (progress.diverged, progress.steps) == ("the loss was not finite", 1)
