"""How large the batch can grow, for each family of series that has more than one global batch."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scalestudy.analysis import critical_batch
from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.parity import Parity
from scalestudy.analysis.points import Baseline
from scalestudy.core.grouping import by_key, known
from scalestudy.core.levels import level
from scalestudy.results.doubts import OF_TIMINGS, Doubt, each_once, kinds_of, note_of
from scalestudy.results.run import TargetStatus, TriedRecipe
from scalestudy.results.setup import Recipe, Setup
from scalestudy.stats.estimate import Estimate

_CHANGES = {  # In words, down and up.
    "lr": ("a lower learning rate", "a higher learning rate"),
    "augmentation": ("less augmentation", "more augmentation"),
    "warmup_epochs": ("a shorter warm-up", "a longer warm-up"),
    "warmup_tokens": ("a shorter warm-up", "a longer warm-up"),
}


class Bracket(NamedTuple):
    """The largest batch at which parity holds, below the smallest at which it fails. None where there is none."""

    holds: int | None = None
    fails: int | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class BatchLimits:
    setup: Setup  # The baseline's.
    baseline: Baseline
    device_model: str
    points: tuple[ConvergencePoint, ...]
    has_trials: bool
    unchanged: Bracket  # X: with the baseline's recipe.
    any_recipe: Bracket  # Y: with the best recipe that was tried.
    y_helped: str
    critical_batch: Estimate
    least_samples: float
    noise_scale: float
    remarks: tuple[str, ...]
    doubts: tuple[Doubt, ...]

    @property
    def note(self) -> str:
        return note_of(self.doubts, self.remarks)

    @property
    def doubt_kinds(self) -> str:
        return kinds_of(self.doubts)

    @property
    def critical_batch_tokens(self) -> Estimate:
        return self.critical_batch.times(self.setup.tokens_per_sample)

    @property
    def least_tokens(self) -> float:
        return self.least_samples * self.setup.tokens_per_sample

    @property
    def noise_scale_tokens(self) -> float:
        return self.noise_scale * self.setup.tokens_per_sample

    @property
    def widest_bracket(self) -> Bracket:
        """That of the best recipe; or of the unchanged one, if no other was tried."""
        return self.any_recipe if self.any_recipe.holds else self.unchanged

    @property
    def baseline_batch(self) -> int:
        return self.setup.global_batch or 0


def batch_limits(convergence: Sequence[ConvergencePoint], trials: Sequence[TriedRecipe]) -> list[BatchLimits]:
    trials_by_family = by_key(trials, lambda tried: tried.setup.family)
    limits = []
    for family, points in by_key(convergence, lambda point: point.setup.family).items():
        if len({_batch(point) for point in points}) == 1:
            continue
        baselines = {
            point.device_model: point for point in reversed(points) if point.setup.is_baseline and point.repeats
        }
        for model, baseline in baselines.items():
            on_model = [point for point in points if point.device_model == model or not point.repeats]
            limits.append(_limits(on_model, baseline, trials_by_family.get(family, [])))
    return limits


def _batch(point: ConvergencePoint) -> int:
    return point.setup.global_batch or 0


def _limits(points: list[ConvergencePoint], baseline: ConvergencePoint, trials: list[TriedRecipe]) -> BatchLimits:
    recipe, baseline_batch = baseline.setup.recipe, _batch(baseline)
    larger = [point for point in points if _batch(point) > baseline_batch]
    # A recipe that is still to be chosen, or was not stated, is not known to be the baseline's.
    with_recipe = [point for point in larger if point.setup.recipe.augmentation is not None]
    same_recipe = [point for point in with_recipe if not _changes(point.setup.recipe, recipe)]
    unchanged = _bracket(same_recipe, baseline_batch)
    any_recipe = _bracket(larger if trials or len(same_recipe) < len(larger) else [], baseline_batch)
    helped = ""
    if (any_recipe.holds or 0) > (unchanged.holds or baseline_batch) and (trials or same_recipe):
        holding = [point for point in larger if _batch(point) == any_recipe.holds and point.parity is Parity.HOLDS]
        least_changed = min(holding, key=lambda point: len(_changes(point.setup.recipe, recipe)))
        helped = _what_helped(least_changed.setup, recipe, trials)
    fit, fit_notes = _fit_critical_batch(points)
    notes = [f"for X, parity {note}" for note in unchanged.notes]
    notes += [f"for Y, parity {note}" for note in any_recipe.notes]
    return BatchLimits(
        setup=baseline.setup,
        baseline=baseline.baseline,
        device_model=baseline.device_model,
        points=tuple(points),
        has_trials=bool(trials),
        unchanged=unchanged,
        any_recipe=any_recipe,
        y_helped=helped,
        critical_batch=Estimate(fit.critical, fit.low, fit.high),
        least_samples=fit.least_samples,
        noise_scale=baseline.noise_scale,
        remarks=(*notes, *fit_notes),
        doubts=each_once(*(_doubts(point, is_fitted=not math.isnan(fit.critical)) for point in points)),
    )


def _doubts(point: ConvergencePoint, is_fitted: bool) -> list[Doubt]:
    """The limits rest on scores and on samples, and on no clock."""
    of_samples = point.speedup_doubts if is_fitted else ()
    return [doubt for doubt in (*point.score_doubts, *of_samples) if doubt.kind not in OF_TIMINGS]


def _bracket(points: list[ConvergencePoint], baseline_batch: int) -> Bracket:
    """A batch holds if one of its recipes does, and fails only if all have run and do."""
    if not points:
        return Bracket()
    verdicts = {batch: {point.parity for point in there} for batch, there in by_key(points, _batch).items()}
    holding = {batch for batch in verdicts if Parity.HOLDS in verdicts[batch]}
    fails = min((batch for batch in verdicts if verdicts[batch] == {Parity.FAILS}), default=None)
    ceiling = fails or math.inf
    holds = max({baseline_batch, *(batch for batch in holding if batch < ceiling)})
    between = {batch for batch in verdicts if holds < batch < ceiling}
    unmeasured = {batch for batch in between if Parity.NOT_MEASURED in verdicts[batch]}
    diverged = (between - unmeasured) & {_batch(point) for point in points if point.diverged}
    remarks = {
        "is inconclusive at": between - unmeasured - diverged,
        "cannot hold, as some runs diverged, at": diverged,
        "is not measured at": unmeasured,
        "holds again at": {batch for batch in holding if batch > ceiling},
    }
    return Bracket(
        holds, fails, tuple(f"{words} {_listed(batches, points)}" for words, batches in remarks.items() if batches)
    )


def _level(recipe: Recipe, setting: str) -> float:
    """A command has no value for what it is not told."""
    value = getattr(recipe, setting)
    return 0 if value is None else level(value)


def _changes(recipe: Recipe, baseline: Recipe) -> dict[str, bool]:
    """The settings that differ from the baseline's, and whether each went up."""
    differing = (setting for setting in _CHANGES if getattr(recipe, setting) != getattr(baseline, setting))
    levels = {setting: (_level(recipe, setting), _level(baseline, setting)) for setting in differing}
    return {setting: new > old for setting, (new, old) in levels.items() if new != old}


def _merit(tried: TriedRecipe) -> float:
    return -tried.val_loss if tried.setup.is_language_model else tried.val_accuracy


def _what_helped(setup: Setup, baseline: Recipe, trials: list[TriedRecipe]) -> str:
    """Each change with what the winner gained over the best candidate without it; but none that gained nothing."""
    candidates = [tried for tried in trials if (tried.setup.size, tried.setup.length) == (setup.size, setup.length)]
    winner = next((tried for tried in candidates if tried.winner), None)
    phrases = []
    for setting, is_raised in _changes(setup.recipe, baseline).items():
        sign = 1 if is_raised else -1
        bound = sign * _level(baseline, setting)
        without = [tried for tried in candidates if sign * _level(tried.setup.recipe, setting) <= bound]
        merits = known(map(_merit, without))
        if winner is None or not without:
            gain = ""
        elif not merits:
            gain = " (no trial without it ran to its end)"
        elif _merit(winner) <= max(merits):
            continue
        elif setup.is_language_model:
            gain = f" (a loss {_merit(winner) - max(merits):.2g} lower in the trials)"
        else:
            gain = f" ({100 * (_merit(winner) - max(merits)):+.1f} points in the trials)"
        lowered, raised = _CHANGES[setting]
        phrases.append((raised if is_raised else lowered) + gain)
    return " and ".join(phrases)


def _fit_critical_batch(points: list[ConvergencePoint]) -> tuple[critical_batch.Fit, list[str]]:
    """Fits the curve to the recipe that needed the fewest samples at each batch."""
    reached = [point for point in points if point.samples_to_target.is_known]
    fewest = {_batch(point): point for point in sorted(reached, key=lambda point: -point.samples_to_target.value)}
    fit = critical_batch.fit(list(fewest), [point.samples_to_target for point in fewest.values()])
    return fit, list(_fit_notes(points, set(fewest))) if len(fewest) >= critical_batch.LEAST_BATCHES else []


def _fit_notes(points: list[ConvergencePoint], fitted: set[int]) -> Iterator[str]:
    unmeasured = {_batch(point) for point in points if point.target_status is TargetStatus.NOT_MEASURED}
    missed = {_batch(point) for point in points if point.target_status is TargetStatus.NOT_REACHED}
    if left_out := missed - unmeasured - fitted:
        yield f"the fit leaves out {_listed(left_out, points)}, where the target was not reached"
    if unmeasured:
        yield f"the fit lacks results at {_listed(unmeasured, points)}"


def _listed(batches: Iterable[int], points: list[ConvergencePoint]) -> str:
    return " and ".join(batch_in_words(batch, points[0].setup) for batch in sorted(batches))


def batch_in_words(samples: int, setup: Setup) -> str:
    return f"{samples * setup.tokens_per_sample:,.0f} tokens" if setup.is_language_model else f"{samples:,}"
