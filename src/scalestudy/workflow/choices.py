"""The choices that tuning has yet to make in one run of the workflow."""

import time
from collections import defaultdict

from scalestudy.core.errors import StudyError
from scalestudy.core.keys import Role
from scalestudy.plan.state import Plan
from scalestudy.store.root import LATENCY_SECONDS
from scalestudy.study.entry import Entry


class Choices:
    """A choice is open while one of its trials is still to be trained."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._stand_ins: dict[str, list[Entry]] = defaultdict(list)
        self.trials: dict[str, list[str]] = {}  # The cells that each open choice waits for.
        to_train = set(plan.to_train)
        decided = []
        for entry in plan.matrix:
            trials = plan.tuning.trials_for(entry) if entry.role == Role.WAITING else []
            if to_train.isdisjoint(trials):
                decided.append(entry)
            else:
                choice = plan.tuning.choice_of(entry)
                self._stand_ins[choice].append(entry)
                self.trials[choice] = trials
        # The repeats of a winner whose trials are to run again are left out. They may not win a second time.
        entries = plan.tuning.settle(decided) if self.trials else plan.entries
        certain = {entry.cell.name for entry in entries if entry.role != Role.WAITING}
        self.certain_cells = [name for name in plan.cells if name in certain]

    def settle(self, choice: str) -> tuple[Plan, list[str]]:
        """The plan as it is once the choice's trials have run, and the cells that repeat their winner."""
        deadline = time.monotonic() + LATENCY_SECONDS
        while True:
            later_plan = self._plan.refreshed(self._plan.queue)
            entries = later_plan.tuning.settle(self._stand_ins[choice])
            if all(entry.role == Role.REPEAT for entry in entries):
                return later_plan, list(dict.fromkeys(entry.cell.name for entry in entries))
            if time.monotonic() >= deadline:
                raise StudyError(
                    f"the trials of {entries[0].series} cannot all be seen, or its code was edited; run again"
                )
            time.sleep(2)
