"""The loop's clocks and verdicts, on a device whose queue and clock the test controls."""

import math
from types import SimpleNamespace

import pytest
from support import SPEED, cells_of

from scalestudy.core.errors import StudyError
from scalestudy.store.live import Heartbeat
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
def train(monkeypatch):
    def run(device, world):
        monkeypatch.setattr(loop, "time", SimpleNamespace(perf_counter=lambda: device.now))
        schedule = Schedule(cells_of(SPEED | {"untimed_steps": 1, "steps": 3})[0], 0)
        progress, log = Progress(), StepLog.empty(4)
        loop.Loop(schedule, world, device, device, lambda step: (None, 0.0), None, Heartbeat()).run(progress, log)
        return progress, log

    return run


def test_the_timed_window_has_all_of_its_own_work_and_none_of_the_warm_up(train):
    progress, log = train(QueueingDevice([50, 2, 2, 2]), Alone())
    assert (progress.untimed, progress.timed_seconds, progress.train_seconds) == ([0], 6, 56)
    assert log.step_seconds.tolist() == [50, 2, 2, 2]


def test_the_slowest_worker_sets_the_time(train):
    progress, _ = train(QueueingDevice([50, 2, 2, 2]), WithPeer(slowdown=3))
    assert progress.timed_seconds == 18


def test_workers_that_hold_different_weights_are_an_error(train):
    with pytest.raises(StudyError, match="the sync does not work"):
        train(QueueingDevice([1] * 4), WithPeer(fingerprint=b"other"))


def test_a_loss_that_is_not_finite_ends_the_run(train):
    progress, _ = train(QueueingDevice([1] * 4, loss=math.nan), Alone())
    assert (progress.diverged, progress.steps) == ("the loss was not finite", 1)
