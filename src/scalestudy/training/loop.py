"""The one training loop, for both measures and every engine."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from scalestudy.core.errors import StudyError
from scalestudy.store.live import Heartbeat
from scalestudy.store.trace import CurvePoint, Progress, StepLog
from scalestudy.tasks.images.packed import Split
from scalestudy.tasks.images.scoring import figures, score
from scalestudy.training import divergence
from scalestudy.training.checkpoints import Checkpoints
from scalestudy.training.feed import Feed
from scalestudy.training.interfaces import Replica, Sync, World
from scalestudy.training.schedule import Schedule


@dataclass
class Loop:
    schedule: Schedule
    world: World
    replica: Replica
    sync: Sync
    feed: Feed
    validation: Split | None
    heartbeat: Heartbeat
    checkpoints: Checkpoints | None = None
    probe_noise: Callable[[int, int], tuple[float, float]] | None = None

    def run(self, progress: Progress, log: StepLog) -> bool:
        """Train on from `progress`, adding to it and to `log`. Return False if it was stopped before its end."""
        first, last = progress.steps, self.schedule.steps
        warm, validations = self.schedule.warm_from(first), self.schedule.validations
        longest = last
        while progress.steps < last:
            start = progress.steps
            stretch = range(start, min(stop for stop in (warm, last, start + longest, *validations) if stop > start))
            seconds = self._run_stretch(stretch, progress, log)
            if start < warm:
                progress.untimed += stretch
            else:
                progress.timed_seconds += seconds
            if (stretch.stop in validations or start == first) and not progress.diverged:
                with self.sync.merged():
                    if stretch.stop in validations:
                        self._validate(progress, log)
                    if not progress.diverged:
                        self._check_agreement(progress)
            if progress.diverged:
                break
            if self.checkpoints and progress.steps < last:
                if self.checkpoints.at_pause(progress, log):
                    return False
                longest = math.ceil(self.checkpoints.pause_seconds * len(stretch) / seconds)
        return True

    def _run_stretch(self, stretch: range, progress: Progress, log: StepLog) -> float:
        """Return the slowest worker's time. All decide from the same reports: one that stopped alone would hang."""
        self.world.gather(None)
        reports = self.world.gather((self._train(stretch, log), bool(np.isfinite(log.loss[stretch]).all())))
        seconds = max(seconds for seconds, _ in reports)
        progress.steps = stretch.stop
        progress.train_seconds += seconds
        if not all(finite for _, finite in reports):
            progress.diverged = divergence.NOT_FINITE
        return seconds

    def _train(self, stretch: range, log: StepLog) -> float:
        """Run the steps, from drained devices to drained devices, and return the wall time."""
        start = last = time.perf_counter()
        for step in stretch:
            batch, log.input_seconds[step] = self.feed(step)
            self.replica.seed_step(step)
            done = self.sync.step(batch, self.schedule.lr(step))
            # Without a wait the clock would measure queueing. With a full drain the device would idle while the
            # next step is queued. Waiting for the loss leaves it the backward pass to get on with.
            log.loss[step] = done.read_loss()
            log.sync_seconds[step], log.sent_bytes[step] = done.sync_seconds, done.sent_bytes
            log.alone_seconds[step] = done.read_alone_seconds()
            now = time.perf_counter()
            log.step_seconds[step], last = now - last, now
            self.heartbeat.stepped(step + 1, log.step_seconds[step])
        self.replica.drain()
        end = time.perf_counter()
        # Each step was charged the tail of the one before it. The first had none, so it takes the last one's.
        log.step_seconds[stretch.start] += end - last
        return end - start

    def _validate(self, progress: Progress, log: StepLog) -> None:
        assert self.validation is not None
        assert self.probe_noise is not None
        start = time.perf_counter()
        cell = self.schedule.cell
        share = len(cell.worker_devices[self.world.rank]) / cell.devices
        self._average_statistics(share)
        images = range(self.world.rank, len(self.validation), len(cell.worker_devices))
        result = figures(self.world.sum(score(self.replica, self.validation, images, cell, self.heartbeat.beat)))
        since = int(progress.curve[-1].step) if progress.curve else 0
        samples = progress.steps * cell.global_batch
        variance, square = self.probe_noise(since, progress.steps)
        progress.curve.append(
            CurvePoint(
                step=progress.steps,
                samples=samples,
                epoch=samples / self.schedule.train_size,
                train_seconds=progress.train_seconds,
                train_loss=sum(self.world.gather(float(log.loss[since : progress.steps].mean()) * share)),
                val_loss=result["loss"],
                val_accuracy=result["accuracy"],
                gradient_variance=variance,
                gradient_square=square,
            )
        )
        blown_up = any(self.world.gather(divergence.has_blown_up(log.loss[: progress.steps], cell.classes)))
        guess = divergence.guessing_loss(self.validation.labels)
        progress.diverged = divergence.verdict(progress.curve, guess, blown_up, self.schedule.steps)
        progress.validation_seconds += time.perf_counter() - start

    def _average_statistics(self, share: float) -> None:
        """Batch-norm statistics differ by device. With their mean, every worker scores the model that gets saved."""
        self.replica.load(
            {
                name: self.world.sum(values.astype(np.float64) * share).astype(np.float32)
                for name, values in self.replica.statistics().items()
            }
        )

    def _check_agreement(self, progress: Progress) -> None:
        """Workers that do not really communicate look like perfect scaling."""
        if len(set(self.world.gather(self.replica.fingerprint()))) > 1:
            meant = "; if that is meant, give its class `same_weights = False`" * self.schedule.cell.has_own_sync
            raise StudyError(
                f"the workers hold different weights after step {progress.steps}, so the sync does not work{meant}"
            )
