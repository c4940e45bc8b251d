"""The choices that tuning has yet to make in one run of the workflow."""

import time
from collections import defaultdict

from scalestudy.core.errors import StudyError
from scalestudy.core.keys import Role
from scalestudy.plan.state import Plan
from scalestudy.schedulers.slurm.queue import LATENCY_SECONDS
from scalestudy.study.entry import Entry


class Choices:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        to_train = set(plan.to_train)
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        self.trials: dict[str, list[str]] = {}
        others = []
        for entry in plan.matrix:
            if entry.role == Role.WAITING and not to_train.isdisjoint(trials := plan.tuning.trials_for(entry)):
                choice = plan.tuning.choice_of(entry)
                self._entries[choice].append(entry)
                self.trials[choice] = trials
            else:
                others.append(entry)
        # The repeats of a winner whose trials are to run again. They are not worth running before that.
        certain = plan.tuning.settle(others) if self.trials else plan.entries
        self.provisional = set(plan.cells) - {entry.cell.name for entry in certain if entry.role != Role.WAITING}

    def repeats(self, choice: str) -> tuple[Plan, list[str]]:
        """The plan as it is once the choice's trials have run, and the cells that follow from them."""
        deadline = time.monotonic() + LATENCY_SECONDS
        while True:
            now = Plan(self._plan.study, self._plan.sources)
            entries = now.tuning.settle(self._entries[choice])
            if all(entry.role == Role.REPEAT for entry in entries):
                return now, list(dict.fromkeys(entry.cell.name for entry in entries))
            if time.monotonic() >= deadline:
                raise StudyError(
                    f"the trials of {entries[0].series} cannot all be seen, or its code was edited; run again"
                )
            time.sleep(2)
