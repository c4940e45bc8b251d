"""What a remedy is given, and the two usual forms of its advice: keys to set, and cells to run again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from scalestudy.analysis.advice.changes import Advice, in_experiment
from scalestudy.config.experiments import (
    Experiment,
    finds_layout,
)
from scalestudy.config.schema import Study
from scalestudy.results.doubts import Doubt

_MOST_NAMES = 3  # More cells than this are chosen by their axes.


@dataclass(frozen=True)
class Case:
    """The doubts of one kind in one experiment."""

    study: Study
    name: str
    of_kind: Sequence[Doubt]  # Those of the other experiments too.

    @property
    def doubts(self) -> list[Doubt]:
        return [doubt for doubt in self.of_kind if doubt.experiment == self.name]

    @property
    def experiment(self) -> Experiment:
        return self.study.experiments[self.name]

    def wanted(self, key: str) -> list[Any]:
        return sorted({value for doubt in self.doubts for name, value in doubt.wanted if name == key})

    def set(self, words: str, **keys: Any) -> Advice:
        return Advice(words, in_experiment(self.name, **keys))

    def again(self, words: str, **sections: Any) -> Advice:
        """Advice to run the doubted cells again, after any changes to the study's other sections."""
        cells = tuple(dict.fromkeys(cell for doubt in self.doubts for cell in doubt.cells))
        if len(cells) <= _MOST_NAMES:
            return Advice(words, sections, (cells,))
        setups = [doubt.found_at for doubt in self.doubts if doubt.found_at]
        filters = [f"experiment={self.name}"]
        if not finds_layout(self.experiment):  # There, the doubts of probes and trials reach the predictions too.
            filters.append("role=repeat")
        filters += [f"model={model}" for model in dict.fromkeys(setup.model for setup in setups)]
        filters += [f"devices={count}" for count in sorted({setup.devices for setup in setups})]
        return Advice(words, sections, (tuple(filters),))
