"""Sets the ranks' steps side by side, and tells those that are timed from the warm-up and the pauses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scalestudy.engines.command.probe.step import (
    CHECKPOINT,
    COMPILATION,
    EVALUATION,
    EXAMINED,
    EXTRA_PASSES,
    IN_TRAINING_MODE,
    OTHER_MODEL,
)
from scalestudy.engines.command.probed.late_steps import RECURRING, Flags, unexplained_pauses
from scalestudy.engines.command.probed.records import Process
from scalestudy.engines.command.stored_doubts import stored_doubt

_USUAL_SHARE = 0.75  # What more of the steps hold than this is the program's own work, such as a teacher's pass.
_OFTEN = 0.2  # Of the steps. Few programs save, or evaluate in training mode, so often.
_OFTEN_FOR_EVALUATIONS = 0.34
_NOTABLE_SHARE = 0.1


@dataclass(frozen=True)
class Timeline:
    """A step runs from the end of one optimiser step to the end of the next, and so holds any pause between them."""

    processes: Sequence[Process]
    untimed_steps: int

    def __len__(self) -> int:
        return min(map(len, self.processes))

    def column(self, name: str) -> NDArray[Any]:
        """By process and step."""
        return np.stack([process.steps[name][: len(self)] for process in self.processes])

    def holding(self, kind: str) -> Flags:
        """The steps in which any rank did that. The others wait for it in the same step."""
        return np.array([any(kind in holds for holds in of_ranks) for of_ranks in self.column("holds").T])

    @cached_property
    def _after_warm_up(self) -> Flags:
        """The last step never is warm-up."""
        return np.arange(len(self)) >= min(self.untimed_steps, len(self) - 1)

    def is_usual(self, kind: str) -> bool:
        return bool(self.holding(kind)[self._after_warm_up].mean() > _USUAL_SHARE)

    @cached_property
    def evaluations(self) -> Flags:
        return self.holding(EVALUATION)

    @cached_property
    def _explained_pauses(self) -> Flags:
        kinds = [kind for kind in (CHECKPOINT, COMPILATION, OTHER_MODEL, EXTRA_PASSES) if not self.is_usual(kind)]
        return reduce(np.logical_or, map(self.holding, kinds), self.evaluations)

    @cached_property
    def examined(self) -> Flags:
        """The steps that the probe itself slowed."""
        return self.holding(EXAMINED)

    @cached_property
    def _unexplained_pauses(self) -> Flags:
        """The steps that started much later than usual, and not for want of data, unless that is the job's pace."""
        others = self._after_warm_up & ~self._explained_pauses & ~self.examined
        if not others.any():
            return others
        # With many ranks, most steps may wait for one that is late. The quick steps show the pace without that.
        step_seconds = float(np.quantile(self.column("seconds").max(axis=0)[others], 0.25))
        return unexplained_pauses(self.column("idle_seconds"), step_seconds, others)

    @cached_property
    def pauses(self) -> Flags:
        return self._explained_pauses | self._unexplained_pauses | self.examined

    @cached_property
    def _is_all_pauses(self) -> bool:
        return bool(self.pauses[self._after_warm_up].all())

    @cached_property
    def timed(self) -> Flags:
        return self._after_warm_up if self._is_all_pauses else self._after_warm_up & ~self.pauses

    @cached_property
    def training_seconds(self) -> NDArray[np.float64]:
        """By process and step, without start-up and pauses.

        Of a step with a pause, that leaves the work of the rank that came last, and the gap before a step.
        One that the probe slowed counts as a usual one.
        """
        seconds, work = self.column("seconds"), self.column("work_seconds").min(axis=0)
        usual_gap = 0.0 if self._is_all_pauses else np.median((seconds.max(axis=0) - work)[self.timed])
        is_cut = self.pauses | (np.arange(len(self)) == 0)
        seconds = np.where(is_cut, np.minimum(seconds, work + np.maximum(usual_gap, self._first_waits)), seconds)
        return np.where(self.examined, np.median(seconds[:, self.timed], axis=1, keepdims=True), seconds)

    @cached_property
    def _first_waits(self) -> NDArray[np.float64]:
        """For each step but the first, the wait for its first batch. It may hold a loader's start."""
        waits = (self.column("seconds") - self.column("idle_seconds") - self.column("work_seconds")).max(axis=0)
        return np.append(0.0, waits[1:])

    @property
    def timed_seconds(self) -> float:
        """The time that the timed steps took on the slowest rank."""
        return float(self.training_seconds[:, self.timed].sum(axis=1).max())

    def lost_seconds(self, steps: Flags) -> float:
        """What the pauses in those steps took. Before the first step there is only start-up."""
        lost = (self.column("seconds") - self.training_seconds)[0]
        return float(lost[1:][steps[1:]].sum())

    def doubts(self) -> Iterator[dict[str, Any]]:
        advice = "Have it pause less often. If that work is part of its training, time it by a pattern, without `auto`."
        if self._is_all_pauses:
            if len(self) > self.untimed_steps:
                text = "every step held a pass without gradients, which was taken for an evaluation and left out"
                yield stored_doubt("pauses", text, advice)
            return
        is_sampling = self.holding(IN_TRAINING_MODE)
        for steps, most_share, what in (
            (is_sampling, _OFTEN, "passes without gradients in training mode, as for rollouts,"),
            (self.evaluations & ~is_sampling, _OFTEN_FOR_EVALUATIONS, "evaluations"),
            (self._explained_pauses & ~self.evaluations, _OFTEN, "checkpoints, compilations or other models' passes"),
            (self._unexplained_pauses, 0, "pauses of unknown cause"),
        ):
            count, lost = int(steps[self._after_warm_up].sum()), self.lost_seconds(steps & self._after_warm_up)
            is_often = count > most_share * self._after_warm_up.sum()
            is_most_of_the_run = steps is is_sampling and lost > self.timed_seconds
            if count >= RECURRING and lost > _NOTABLE_SHARE * self.timed_seconds and (is_often or is_most_of_the_run):
                text = (
                    f"{count:,} steps had {what} that took {lost:.3g} s, and are left out of {self.timed_seconds:.3g} s"
                )
                yield stored_doubt("pauses", text, advice)
        restarts = self._first_waits[self.pauses & self._after_warm_up] - np.median(self._first_waits[self.timed])
        if restarts.sum() > _NOTABLE_SHARE * self.timed_seconds:
            waited = f"after its pauses it waited {restarts.sum():.3g} s for data"
            text = f"{waited}, which is left out of {self.timed_seconds:.3g} s"
            yield stored_doubt("pauses", text, "Give its DataLoader `persistent_workers`, or longer epochs.")
