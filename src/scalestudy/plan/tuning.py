"""The one place where results choose cells: each search's winner, and the repeats that follow from it."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from scalestudy.config.schema import Experiment, Study, Target
from scalestudy.core.cell import TUNABLE
from scalestudy.core.keys import Role, SearchKey, Tuning
from scalestudy.core.means import mean_to_target
from scalestudy.store.attempts import StoredCell
from scalestudy.store.curves import learning_curve
from scalestudy.store.root import Store
from scalestudy.store.trace import CurvePoint
from scalestudy.study.axes import UNCHANGED
from scalestudy.study.entry import Entry
from scalestudy.study.searches import with_recipe
from scalestudy.tasks.images.augment import STRENGTHS, level

_WORDS = {"lr": "rate", "augmentation": "augmentation", "warmup_epochs": "warm-up", "batch": "batch"}
_BOUNDS = {"lr": (), "augmentation": (0, len(STRENGTHS) - 1), "warmup_epochs": (0,), "batch": (1,)}


def arrival(curve: Sequence[CurvePoint], target: Target | None) -> CurvePoint | None:
    """The first validation that meets the target."""
    return next((point for point in curve if target and target.is_met(point.val_accuracy, point.val_loss)), None)


@dataclass(frozen=True)
class Candidate:
    """One recipe at one point, with what its trials gave."""

    trials: list[Entry]
    experiment: Experiment
    store: Store

    @cached_property
    def statuses(self) -> list[str | None]:
        return [stored.result.outcome["status"] if stored.result else None for stored in self._stored]

    @cached_property
    def _stored(self) -> list[StoredCell]:
        return [self.store.cell(trial.cell.name) for trial in self.trials]

    @cached_property
    def _curves(self) -> list[list[CurvePoint]]:
        """None at all, unless every trial ran to its end."""
        return [learning_curve(stored) for stored in self._stored] if set(self.statuses) == {"done"} else []

    def at_end(self, figure: str) -> float:
        return fmean(getattr(curve[-1], figure) for curve in self._curves) if self.has_learnt else math.nan

    def to_target(self, figure: str) -> float:
        """NaN unless every trial met it."""
        arrivals = [arrival(curve, self.experiment.target) for curve in self._curves]
        values = [getattr(point, figure) if point else math.nan for point in arrivals]
        return mean_to_target(values)

    def level(self, setting: str) -> float:
        return level(getattr(self.trials[0].cell, "batch_per_device" if setting == "batch" else setting))

    @property
    def has_reached(self) -> bool:
        return self.has_learnt and all(arrival(curve, self.experiment.target) for curve in self._curves)

    @property
    def has_learnt(self) -> bool:
        return bool(self._curves) and all(self._curves)

    @property
    def timing(self) -> tuple[frozenset[str], bool]:
        """The device models that it ran on, and whether its times are in doubt."""
        models = frozenset(stored.result.device_model for stored in self._stored if stored.result)
        return models, any(stored.unreliable for stored in self._stored)

    @property
    def _soonness(self) -> float:
        """Where a command prints no steps, the number of validations stands for the samples."""
        if self.at_end("samples") > 0 or not self.has_reached:
            return self.to_target("samples")
        target = self.experiment.target
        return fmean(curve.index(met) for curve in self._curves if (met := arrival(curve, target)))

    def rank(self, goal: str) -> tuple[float, ...]:
        """The least wins. Samples stand for time, which at one batch differs by little but noise."""
        # If no candidate learns, the most cautious is repeated, and that is the point's result.
        if not self.has_learnt:
            return math.inf, math.inf, math.inf, self.level("lr"), -self.level("warmup_epochs")
        ends = [-self.at_end("val_accuracy"), self.at_end("val_loss")]
        by_loss = bool(self.experiment.target and self.experiment.target.val_loss)
        figures = [self._soonness if goal == "target" else 0, *(ends[::-1] if by_loss else ends)]
        return tuple(math.inf if math.isnan(figure) else figure for figure in figures)


@dataclass(frozen=True)
class Search:
    candidates: list[Candidate]

    @cached_property
    def winner(self) -> Candidate | None:
        """None until every trial has a result: one that is missing might have won."""
        if not all(all(candidate.statuses) for candidate in self.candidates):
            return None
        tune = self.candidates[0].experiment.tune
        assert tune is not None
        return self.best(tune.goal)

    def best(self, goal: str) -> Candidate:
        return min(self.candidates, key=lambda candidate: candidate.rank(goal))

    def notes(self, chosen: Candidate) -> list[str]:
        if not chosen.has_learnt:
            return ["no candidate ran to its end"]
        return [note for setting in TUNABLE for note in _at_edge(setting, chosen, self.candidates)]


def _fastest(searches: list[Search], own_batch: int) -> tuple[Search, Candidate, list[str]]:
    """Of every batch and recipe, the soonest at the target, whatever the goal of the other points."""
    soonest = [search.best("target") for search in searches]
    arrived = [one for one in soonest if one.to_target("train_seconds") > 0]
    own = next(one for one in soonest if one.level("batch") == own_batch)
    winner = min(arrived, key=lambda one: one.to_target("train_seconds"), default=own)
    notes = list(_at_edge("batch", winner, soonest)) if arrived else ["no trial of the baseline met the target"]
    if len(arrived) > 1 and (len({one.timing[0] for one in arrived}) > 1 or any(one.timing[1] for one in arrived)):
        notes.append("its batch was chosen from trials that are unreliable or ran on different device models")
    return searches[soonest.index(winner)], winner, notes


def _tuning(chose_lr: bool, chose_batch: bool) -> Tuning:
    if chose_lr:
        return Tuning.RATE_AND_BATCH if chose_batch else Tuning.RATE
    return Tuning.BATCH if chose_batch else Tuning.NONE


def _at_edge(setting: str, winner: Candidate, candidates: list[Candidate]) -> Iterator[str]:
    levels, own = {candidate.level(setting) for candidate in candidates}, winner.level(setting)
    if len(levels) > 1 and own in (min(levels), max(levels)) and own not in _BOUNDS[setting]:
        yield f"the tuned {_WORDS[setting]} is at the {'lower' if own == min(levels) else 'upper'} edge of its range"


class Searches:
    def __init__(self, study: Study, entries: list[Entry], store: Store) -> None:
        self._study = study
        self._store = store
        found: dict[SearchKey, dict[tuple[object, ...], dict[str, Entry]]] = defaultdict(lambda: defaultdict(dict))
        for trial in entries:
            if trial.role == Role.TRIAL:
                recipe = tuple(getattr(trial.cell, setting) for setting in TUNABLE)
                found[trial.searches[0]][recipe].setdefault(trial.cell.name, trial)
        self.searches = {
            name: Search([self._candidate(list(trials.values())) for trials in recipes.values()])
            for name, recipes in found.items()
        }

    def _candidate(self, trials: list[Entry]) -> Candidate:
        return Candidate(trials, self._study.experiments[trials[0].axes["experiment"]], self._store)

    def trials_for(self, entry: Entry) -> list[str]:
        """The cells whose results choose a repeat's recipe."""
        candidates = (candidate for name in entry.searches for candidate in self.searches[name].candidates)
        return [trial.cell.name for candidate in candidates for trial in candidate.trials]

    def choice_of(self, entry: Entry) -> str:
        """A name that the repeats of the same trials share."""
        return hashlib.sha256(" ".join(self.trials_for(entry)).encode()).hexdigest()[:12]

    def settle(self, entries: list[Entry]) -> list[Entry]:
        """With each waiting repeat replaced by the winner's, where there is one."""
        settled: dict[object, Entry] = {}
        for entry in (self._settled(one) if one.role == Role.WAITING else one for one in entries):
            place = entry.series, entry.role, entry.cell, entry.role == Role.WAITING and entry.searches
            if same := settled.get(place):  # The time baseline is a point that the series has already.
                entry = replace(same, is_time_baseline=True, tuning=entry.tuning, tuning_note=entry.tuning_note)
            settled[place] = entry
        return list(settled.values())

    def _settled(self, entry: Entry) -> Entry:
        searches = [self.searches[name] for name in entry.searches]
        search, winner, notes = searches[0], searches[0].winner, list[str]()
        if winner is None or not all(one.winner for one in searches):
            return replace(entry, tuning=Tuning.PENDING)
        if not entry.listed:
            search, winner, notes = _fastest(searches, entry.cell.batch_per_device)
            total = winner.trials[0].cell.global_batch
            entry = replace(
                entry, axes=entry.axes | {"global_batch": total}, cell=replace(entry.cell, global_batch=total)
            )
        if entry.is_baseline or entry.axes["recipe"] != UNCHANGED:
            notes += search.notes(winner)
        chose_lr = winner.has_learnt and len({candidate.level("lr") for candidate in search.candidates}) > 1
        chose_batch = len(searches) > 1 and winner.to_target("train_seconds") > 0
        entry = with_recipe(entry, {setting: getattr(winner.trials[0].cell, setting) for setting in TUNABLE})
        return replace(entry, role=Role.REPEAT, tuning=_tuning(chose_lr, chose_batch), tuning_note="; ".join(notes))
