"""What `tune:` adds to a series: the trials of each point, and repeats that wait for a winner.

`plan.tuning` reads the results, and chooses.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from scalestudy.config.convergence_keys import Tune
from scalestudy.config.experiments import TrainingExperiment
from scalestudy.core.cell import NO_SYNC, TUNABLE
from scalestudy.core.keys import Role, SearchKey
from scalestudy.study.axes import FASTEST, TUNED, UNCHANGED
from scalestudy.study.entry import Entry
from scalestudy.study.resolve import scaled_lr
from scalestudy.sync.catalogue import kind_of


def with_recipe(entry: Entry, recipe: dict[str, Any]) -> Entry:
    """The entry with tuned settings. A tuned learning rate is the cell's own, and follows from no other by a rule."""
    axes = entry.axes | {name: value for name, value in recipe.items() if name != "lr"}
    return replace(entry, axes=axes | {"base_lr": None, "lr_rule": None}, cell=replace(entry.cell, **recipe))


def _search_at(point: Entry) -> SearchKey:
    return SearchKey(point.family, point.axes["devices"], point.cell.batch_per_device)


@dataclass(frozen=True)
class TunedSeries:
    """One series of a tuned experiment. The entry of a point's first repeat stands for the point."""

    experiment: TrainingExperiment
    tune: Tune
    points: list[Entry]  # The baseline is the first.
    point_at: Callable[[int, int], Entry]  # Makes a point of the series from a device count and a global batch.

    @property
    def _baseline(self) -> Entry:
        return self.points[0]

    @property
    def _has_time_to_target(self) -> bool:
        return self.experiment.target is not None and not self.experiment.simulate

    def trials(self) -> Iterator[Entry]:
        if self._baseline.axes["recipe"] == UNCHANGED:  # It takes the winner of its family's baseline.
            return
        points = [self._tuned_at(point) for point in self.points] + self._baseline_batches()
        by_search = {_search_at(point): point for point in points}
        for search, point in by_search.items():
            for recipe, repeat in itertools.product(self._recipes_at(point), range(self.tune.repeats)):
                trial = with_recipe(point, recipe)
                cell = replace(trial.cell, seed=self.tune.seed + repeat)
                yield replace(trial, cell=cell, repeat=repeat, role=Role.TRIAL, searches=(search,))

    def waiting_points(self) -> list[Entry]:
        """A stand-in for each point; and last, if it may differ from the baseline, one for the time baseline."""
        waiting = [
            replace(with_recipe(point, {}), role=Role.WAITING, searches=(_search_at(self._tuned_at(point)),))
            for point in self.points
        ]
        batches = self._baseline_batches()
        baseline_is_fastest = len(batches) == 1 and self.tune.goal == "target"
        if baseline_is_fastest or not self._has_time_to_target:
            return waiting
        baseline = waiting[0]
        waiting[0] = replace(baseline, is_time_baseline=False)
        if baseline.axes["recipe"] == TUNED:  # The unchanged series of the family shares this time baseline.
            searches = tuple(_search_at(point) for point in batches)
            axes = baseline.axes | {"recipe": FASTEST}
            waiting.append(replace(baseline, axes=axes, is_baseline=False, listed=False, searches=searches))
        return waiting

    def _recipes_at(self, point: Entry) -> Iterator[dict[str, Any]]:
        candidates: dict[str, list[Any]] = {
            "lr": [scaled_lr(lr, self.tune.lr_rule, point.axes, self.experiment) for lr in self.tune.lr],
            "augmentation": self.tune.augmentation or [point.axes["augmentation"]],
            "warmup_epochs": self.tune.warmup_epochs or [point.cell.warmup_epochs],
        }
        for values in itertools.product(*(candidates[setting] for setting in TUNABLE)):
            yield dict(zip(TUNABLE, values, strict=True))

    def _tuned_at(self, point: Entry) -> Entry:
        """The point whose trials choose this one's recipe. Under an exact sync, device counts learn alike."""
        cell = point.cell
        is_exact = self.experiment.is_command or cell.sync == NO_SYNC or kind_of(cell.sync).is_exact
        learns_as_baseline = is_exact and cell.global_batch == self._baseline.cell.global_batch
        return self._baseline if learns_as_baseline or point.axes["recipe"] == UNCHANGED else point

    def _baseline_batches(self) -> list[Entry]:
        """The points on the baseline's devices that compete for the shortest time to target."""
        if not self._has_time_to_target:
            return [self._baseline]
        devices = self.experiment.baseline_devices
        configured = self._baseline.cell.batch_per_device
        batches = set(self.tune.batch or [max(1, configured // 2), 2 * configured])
        batches |= {point.cell.batch_per_device for point in self.points if point.axes["devices"] == devices}
        return [self.point_at(devices, devices * batch) for batch in sorted(batches)]
