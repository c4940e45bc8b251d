"""What `tune:` adds to a series: the trials of each point, and repeats that wait for a winner.

`plan.tuning` reads the results, and chooses.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from scalestudy.config.schema import Experiment
from scalestudy.core.cell import COMMAND, NO_SYNC, TUNABLE
from scalestudy.core.keys import Role, SearchKey
from scalestudy.study.axes import FASTEST, TUNED, UNCHANGED
from scalestudy.study.entry import Entry
from scalestudy.study.resolve import scaled_lr
from scalestudy.sync.catalogue import kind_of

FirstAt = Callable[[int, int], Entry]  # The series' first repeat at a device count and a global batch.


def count_trials(experiment: Experiment, points: int) -> int:
    if (tune := experiment.tune) is None:
        return 0
    each = len(tune.lr) * len(tune.augmentation or [None]) * len(tune.warmup_epochs or [None]) * tune.repeats
    return each * (points + len(tune.batch or []))


def with_recipe(entry: Entry, recipe: dict[str, Any]) -> Entry:
    """A tuned rate is the cell's own, and follows from no other by a rule."""
    axes = entry.axes | {key: value for key, value in recipe.items() if key != "lr"}
    return replace(entry, axes=axes | {"base_lr": None, "lr_rule": None}, cell=replace(entry.cell, **recipe))


def _search(point: Entry) -> SearchKey:
    return SearchKey(point.family, point.axes["devices"], point.cell.batch_per_device)


def _searched(firsts: list[Entry], point: Entry) -> Entry:
    """The point whose trials choose this one's recipe. Under an exact sync, device counts learn alike."""
    is_exact = point.cell.engine == COMMAND or point.cell.sync == NO_SYNC or kind_of(point.cell.sync).is_exact
    same = is_exact and point.cell.global_batch == firsts[0].cell.global_batch
    return firsts[0] if same or point.axes["recipe"] == UNCHANGED else point


def _baseline_batches(experiment: Experiment, firsts: list[Entry], first_at: FirstAt) -> list[Entry]:
    """The points on the baseline's devices that compete for the shortest time to target."""
    assert experiment.tune is not None
    if experiment.target is None or experiment.simulate:
        return firsts[:1]
    devices, batch = experiment.baseline_devices, firsts[0].cell.batch_per_device
    batches = {*(experiment.tune.batch or [max(1, batch // 2), 2 * batch])}
    batches |= {point.cell.batch_per_device for point in firsts if point.axes["devices"] == devices}
    return [first_at(devices, devices * one) for one in sorted(batches)]


def trials(experiment: Experiment, firsts: list[Entry], first_at: FirstAt) -> Iterator[Entry]:
    tune = experiment.tune
    assert tune is not None
    if firsts[0].axes["recipe"] == UNCHANGED:
        return
    points = [_searched(firsts, point) for point in firsts] + _baseline_batches(experiment, firsts, first_at)
    for search, point in {_search(point): point for point in points}.items():
        for *values, repeat in itertools.product(
            [scaled_lr(lr, tune.lr_rule, point.axes, experiment) for lr in tune.lr],
            tune.augmentation or [point.axes["augmentation"]],
            tune.warmup_epochs or [point.cell.warmup_epochs],
            range(tune.repeats),
        ):
            trial = with_recipe(point, dict(zip(TUNABLE, values, strict=True)))
            cell = replace(trial.cell, seed=tune.seed + repeat)
            yield replace(trial, cell=cell, repeat=repeat, role=Role.TRIAL, searches=(search,))


def waiting(experiment: Experiment, firsts: list[Entry], first_at: FirstAt) -> list[Entry]:
    """The first repeat of each point; and last, if it may differ from the baseline, that of the time baseline."""
    batches = _baseline_batches(experiment, firsts, first_at)
    entries = [
        replace(with_recipe(point, {}), role=Role.WAITING, searches=(_search(_searched(firsts, point)),))
        for point in firsts
    ]
    assert experiment.tune is not None
    if experiment.target is None or experiment.simulate or (len(batches) == 1 and experiment.tune.goal == "target"):
        return entries
    entries[0] = replace(entries[0], is_time_baseline=False)
    searches = tuple(map(_search, batches))
    fastest = replace(entries[0], is_baseline=False, is_time_baseline=True, listed=False, searches=searches)
    return entries + [replace(fastest, axes=fastest.axes | {"recipe": FASTEST})] * (fastest.axes["recipe"] == TUNED)
