"""The one place where results choose cells: each search's winner, and the repeats that follow from it."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from scalestudy.config.convergence_keys import Target
from scalestudy.config.experiments import Experiment
from scalestudy.config.schema import Study
from scalestudy.core.cell import TUNABLE
from scalestudy.core.keys import Role, SearchKey, Tuning
from scalestudy.core.levels import AUGMENTATIONS, level
from scalestudy.core.means import mean_to_target
from scalestudy.store.attempts import StoredCell
from scalestudy.store.curves import learning_curve
from scalestudy.store.root import Store
from scalestudy.store.trace import CurvePoint
from scalestudy.study.axes import UNCHANGED
from scalestudy.study.entry import Entry
from scalestudy.study.searches import with_recipe

# How the notes in the tables name the settings.
_WORDS = {"lr": "rate", "augmentation": "augmentation", "warmup_epochs": "warm-up", "batch": "batch"}
# No candidate could lie beyond these levels.
_NATURAL_LIMITS = {"lr": (), "augmentation": (0, len(AUGMENTATIONS) - 1), "warmup_epochs": (0,), "batch": (1,)}


def arrival(curve: Sequence[CurvePoint], target: Target | None) -> CurvePoint | None:
    """The first validation that meets the target."""
    if target is None:
        return None
    metric, score_name, value = target.metric, target.score_name, target.value
    return next((point for point in curve if metric.reaches(getattr(point, score_name), value)), None)


@dataclass(frozen=True)
class Candidate:
    """One recipe at one point, with what its trials gave."""

    trials: list[Entry]
    experiment: Experiment
    store: Store

    @cached_property
    def statuses(self) -> list[str | None]:
        """How each trial ended. None for one that has no result."""
        return [stored.result.outcome["status"] if stored.result else None for stored in self._stored]

    @cached_property
    def _stored(self) -> list[StoredCell]:
        return [self.store.cell(trial.cell.name) for trial in self.trials]

    @cached_property
    def _curves(self) -> list[list[CurvePoint]]:
        """The trials' learning curves. There are none at all unless every trial ran to its end."""
        return [learning_curve(stored) for stored in self._stored] if set(self.statuses) == {"done"} else []

    @cached_property
    def _arrivals(self) -> list[CurvePoint | None]:
        return [arrival(curve, self.experiment.target) for curve in self._curves]

    def at_end(self, figure: str) -> float:
        """The mean of a figure at the trials' last validations. NaN unless every trial has one."""
        return fmean(getattr(curve[-1], figure) for curve in self._curves) if self.has_learnt else math.nan

    def to_target(self, figure: str) -> float:
        """The mean of a figure where the trials met the target. NaN unless every trial met it."""
        return mean_to_target([getattr(point, figure) if point else math.nan for point in self._arrivals])

    def level(self, setting: str) -> float:
        """The candidate's value of a tuned setting, as a number by which candidates can be ordered."""
        return level(getattr(self.trials[0].cell, "batch_per_device" if setting == "batch" else setting))

    @property
    def has_reached(self) -> bool:
        return self.has_learnt and all(self._arrivals)

    @property
    def has_learnt(self) -> bool:
        """Whether every trial ran to its end and was validated."""
        return bool(self._curves) and all(self._curves)

    @property
    def has_time_to_target(self) -> bool:
        return self.to_target("train_seconds") > 0

    @property
    def device_models(self) -> frozenset[str]:
        return frozenset(stored.result.device_model for stored in self._stored if stored.result)

    @property
    def has_unreliable_times(self) -> bool:
        return any(stored.unreliable for stored in self._stored)

    @property
    def _work_to_target(self) -> float:
        """The samples to the target. Where a command prints no steps, the number of validations stands for them."""
        if self.at_end("samples") > 0 or not self.has_reached:
            return self.to_target("samples")
        return fmean(curve.index(point) for curve, point in zip(self._curves, self._arrivals, strict=True) if point)

    def rank(self, goal: str) -> tuple[float, ...]:
        """The candidate with the least rank wins. Samples stand for time, which at one batch differs by noise alone."""
        # If no candidate learns, the most cautious is repeated, and that is the point's result.
        if not self.has_learnt:
            return math.inf, math.inf, math.inf, self.level("lr"), -self.level("warmup_epochs")
        work = self._work_to_target if goal == "target" else 0
        error, loss = -self.at_end("val_accuracy"), self.at_end("val_loss")
        target = self.experiment.target
        figures = (work, loss, error) if target and target.val_loss else (work, error, loss)
        return tuple(math.inf if math.isnan(figure) else figure for figure in figures)


@dataclass(frozen=True)
class Search:
    """The candidates of one point."""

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
        return [note for setting in TUNABLE for note in _edge_notes(setting, chosen, self.candidates)]


def _fastest(searches: list[Search], configured_batch: int) -> tuple[Search, Candidate, list[str]]:
    """The candidate that is soonest at the target, of every batch and whatever the goal; its search; and notes on it.

    If no candidate gets there, the best one at the configured batch is taken.
    """
    best_by_batch = [search.best("target") for search in searches]
    arrived = [candidate for candidate in best_by_batch if candidate.has_time_to_target]
    if arrived:
        winner = min(arrived, key=lambda candidate: candidate.to_target("train_seconds"))
        notes = list(_edge_notes("batch", winner, best_by_batch))
    else:
        winner = next(candidate for candidate in best_by_batch if candidate.level("batch") == configured_batch)
        notes = ["no trial of the baseline met the target"]
    if len(arrived) > 1 and not _times_are_comparable(arrived):
        notes.append("its batch was chosen from trials that are unreliable or ran on different device models")
    return searches[best_by_batch.index(winner)], winner, notes


def _times_are_comparable(candidates: list[Candidate]) -> bool:
    ran_alike = len({candidate.device_models for candidate in candidates}) == 1
    return ran_alike and not any(candidate.has_unreliable_times for candidate in candidates)


def _tuning(chose_lr: bool, chose_batch: bool) -> Tuning:
    if chose_lr:
        return Tuning.RATE_AND_BATCH if chose_batch else Tuning.RATE
    return Tuning.BATCH if chose_batch else Tuning.NONE


def _edge_notes(setting: str, winner: Candidate, candidates: list[Candidate]) -> Iterator[str]:
    """A note if the winner has the least or the greatest value that was tried, as a better one may lie beyond."""
    levels = {candidate.level(setting) for candidate in candidates}
    chosen = winner.level(setting)
    if len(levels) > 1 and chosen in (min(levels), max(levels)) and chosen not in _NATURAL_LIMITS[setting]:
        edge = "lower" if chosen == min(levels) else "upper"
        yield f"the tuned {_WORDS[setting]} is at the {edge} edge of its range"


class Searches:
    """All searches of a study, with what the store has of their trials."""

    def __init__(self, study: Study, entries: list[Entry], store: Store) -> None:
        trials_by_search: dict[SearchKey, list[Entry]] = defaultdict(list)
        for entry in entries:
            if entry.role == Role.TRIAL:
                trials_by_search[entry.searches[0]].append(entry)
        self.searches = {
            key: _search_of(trials, study.experiments[key.family.experiment], store)
            for key, trials in trials_by_search.items()
        }

    def trials_for(self, entry: Entry) -> list[str]:
        """The cells whose results choose a repeat's recipe."""
        candidates = (candidate for key in entry.searches for candidate in self.searches[key].candidates)
        return [trial.cell.name for candidate in candidates for trial in candidate.trials]

    def choice_of(self, entry: Entry) -> str:
        """A name that the repeats of the same trials share."""
        return hashlib.sha256(" ".join(self.trials_for(entry)).encode()).hexdigest()[:12]

    def settle(self, entries: list[Entry]) -> list[Entry]:
        """The entries, with each waiting repeat replaced by the winner's, where there is a winner."""
        settled: dict[object, Entry] = {}
        for planned in entries:
            entry = self._settled(planned) if planned.role == Role.WAITING else planned
            # Two stand-ins with one cell may yet become two cells, if they wait for different searches.
            awaited = entry.searches if entry.role == Role.WAITING else ()
            place = (entry.series, entry.role, entry.cell, awaited)
            if place in settled:  # The time baseline has turned out to be a point that the series has already.
                point = settled[place]
                entry = replace(point, is_time_baseline=True, tuning=entry.tuning, tuning_note=entry.tuning_note)
            settled[place] = entry
        return list(settled.values())

    def _settled(self, entry: Entry) -> Entry:
        searches = [self.searches[key] for key in entry.searches]
        search, winner = searches[0], searches[0].winner
        if winner is None or any(other.winner is None for other in searches):
            return replace(entry, tuning=Tuning.PENDING)
        notes: list[str] = []
        if not entry.listed:  # It is the time baseline, whose batch is chosen too.
            search, winner, notes = _fastest(searches, entry.cell.batch_per_device)
            entry = _with_global_batch(entry, winner.trials[0].cell.global_batch)
        if entry.is_baseline or entry.axes["recipe"] != UNCHANGED:
            notes += search.notes(winner)
        chose_lr = winner.has_learnt and len({candidate.level("lr") for candidate in search.candidates}) > 1
        chose_batch = len(searches) > 1 and winner.has_time_to_target
        entry = with_recipe(entry, {setting: getattr(winner.trials[0].cell, setting) for setting in TUNABLE})
        return replace(entry, role=Role.REPEAT, tuning=_tuning(chose_lr, chose_batch), tuning_note="; ".join(notes))


def _search_of(trials: list[Entry], experiment: Experiment, store: Store) -> Search:
    """The series of a family may each list the same trial, which counts once."""
    by_recipe: dict[tuple[object, ...], dict[str, Entry]] = defaultdict(dict)
    for trial in trials:
        recipe = tuple(getattr(trial.cell, setting) for setting in TUNABLE)
        by_recipe[recipe].setdefault(trial.cell.name, trial)
    return Search([Candidate(list(by_name.values()), experiment, store) for by_name in by_recipe.values()])


def _with_global_batch(entry: Entry, global_batch: int) -> Entry:
    cell = replace(entry.cell, global_batch=global_batch)
    return replace(entry, axes=entry.axes | {"global_batch": global_batch}, cell=cell)
