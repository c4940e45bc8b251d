"""The choices that tuning has yet to make in one run of the workflow."""

from collections import defaultdict

from scalestudy.plan.state import Plan
from scalestudy.study.entry import Entry, Role


class Choices:
    def __init__(self, plan: Plan) -> None:
        to_train = set(plan.to_train)
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        self.trials: dict[str, list[str]] = {}
        for entry in plan.matrix:
            if entry.role == Role.WAITING and not to_train.isdisjoint(trials := plan.tuning.trials_for(entry)):
                choice = plan.tuning.choice_of(entry)
                self._entries[choice].append(entry)
                self.trials[choice] = trials
        # The repeats of a winner whose trials are to run again. They are not worth running before that.
        others = plan.tuning.settle([entry for entry in plan.matrix if not self._is_open(plan, entry)])
        self.provisional = set(plan.cells) - {entry.cell.name for entry in others if entry.role != Role.WAITING}

    def _is_open(self, plan: Plan, entry: Entry) -> bool:
        return entry.role == Role.WAITING and plan.tuning.choice_of(entry) in self.trials

    def repeats(self, choice: str, now: Plan) -> list[str]:
        entries = now.tuning.settle(self._entries[choice])
        return list(dict.fromkeys(entry.cell.name for entry in entries if entry.role == Role.REPEAT))
