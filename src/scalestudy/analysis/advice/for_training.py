"""What settles a doubt about the training itself: its memory, its length, its validations or its tuning."""

import math

from scalestudy.analysis.advice import own_values
from scalestudy.analysis.advice.case import Case
from scalestudy.analysis.advice.changes import Advice
from scalestudy.analysis.advice.own_values import EXTEND, hears, hears_batch, lengthened, one_or_list, rounded
from scalestudy.config.experiments import (
    BuiltInConvergence,
    ConvergenceExperiment,
    NetworkExperiment,
)
from scalestudy.config.values import MAX

_MOST_VALIDATIONS = 1000
_ROOM_FOR_BUFFERS = 0.75  # The share of its batch that is left to a point of `batch: max` that has not fitted.


def smaller_batch(case: Case) -> Advice:
    experiment = case.experiment
    if isinstance(experiment, NetworkExperiment) or not hears_batch(experiment):
        return Advice("Give each device less to hold.")
    lost = [doubt.found_at.batch_per_device or 1 for doubt in case.doubts if doubt.found_at]
    if own_values.trains_language(experiment) and max(lost, default=1) == 1:
        return _less_beside_one_sequence(case)
    if experiment.finds_batch:
        limit = max(1, int(_ROOM_FOR_BUFFERS * min(lost, default=1)))
        return case.set("Leave room for what more devices add to each.", batch_limit=limit)
    halved = {
        model: list(dict.fromkeys(batch if batch == MAX else max(1, batch // 2) for batch in batches))
        for model, batches in experiment.batch.items()
    }
    return case.set("Give each device a smaller batch.", batch=own_values.as_configured(halved))


def _less_beside_one_sequence(case: Case) -> Advice:
    works = [doubt.found_at.computation.language for doubt in case.doubts if doubt.found_at]
    if any(work and not work.recomputes for work in works):
        return case.set("One sequence does not fit, so keep fewer activations.", recompute="full")
    return Advice(
        "One sequence does not fit. Shard the model over more devices with `sync: fsdp` and `baseline_devices`, or "
        "lower `sequence_length`."
    )


def lower_learning_rate(case: Case) -> Advice:
    experiment, words = case.experiment, "Use a lower learning rate."
    if isinstance(experiment, NetworkExperiment) or not hears(experiment, "lr"):
        return Advice(words)
    if experiment.tune:
        return more_trials(case)
    return case.set(words, lr=one_or_list([rounded(lr / 3) for lr in own_values.learning_rates(experiment)]))


def finer_grid(case: Case) -> Advice:
    experiment, factor = case.experiment, max(case.wanted("times_as_many_validations"))
    if isinstance(experiment, BuiltInConvergence):
        key = experiment.budget_keys.validations
        if getattr(experiment, key) < _MOST_VALIDATIONS:
            return case.set("Validate more often.", **{key: min(_MOST_VALIDATIONS, getattr(experiment, key) * factor)})
    return Advice(f"Have the program validate {factor} times as often, or set a harder target.")


def equal_lengths(case: Case) -> Advice:
    if isinstance(case.experiment, BuiltInConvergence) and case.experiment.tokens:
        return Advice("Make `tokens` a multiple of the tokens in the largest global batch, or many times as large.")
    return Advice("Have the program train on to the same epoch everywhere, and print it.")


def longer_runs(case: Case) -> Advice:
    experiment = case.experiment
    assert isinstance(experiment, ConvergenceExperiment)
    if experiment.tune and experiment.tune.lengths and not case.wanted("arrivals"):
        return more_trials(case)  # The winner was a length that only just gets there.
    if not (experiment.lengths and hears(experiment, "epochs")):
        return Advice("Have the program train for longer, or set an easier target.")
    longer = lengthened(experiment, experiment.lengths, 1.5)
    return case.set("Train for longer.", **{experiment.budget_keys.length: longer})


def more_trials(case: Case) -> Advice:
    tune = case.experiment.tune
    assert tune is not None
    return case.set("Try each candidate on more seeds, so that none wins by luck.", tune={"repeats": tune.repeats + 2})


def tune_baseline(case: Case) -> Advice:
    experiment = case.experiment
    assert isinstance(experiment, ConvergenceExperiment)
    if not hears(experiment, "lr"):
        return Advice("Pass the program its learning rate as `{lr}`, and add `tune`.")
    return case.set("Tune every point alike.", **own_values.tuning_keys(experiment))


def tune_length(case: Case) -> Advice:
    experiment = case.experiment
    assert isinstance(experiment, ConvergenceExperiment)
    if not (experiment.lengths and hears(experiment, "lr")):
        return Advice("Pass the program its learning rate as `{lr}`, and add `tune` with `epochs`.")
    warmup = max([*experiment.warmups, *(experiment.tune.warmups if experiment.tune else [])])
    shortest = min(experiment.lengths)
    lengths = [rounded(share * shortest) for share in (0.5, 0.7, 1.4)]
    if experiment.is_command:  # Most programs take only whole epochs.
        lengths = sorted({math.ceil(length) for length in lengths})
    lengths = [length for length in lengths if length > warmup]
    keys = own_values.tuning_keys(experiment, **{experiment.budget_keys.length: lengths})
    return case.set("Tune the length of the schedule too.", **keys)


def extend_search(case: Case) -> Advice:
    tune = case.experiment.tune
    assert tune is not None
    return case.set("Let the search go on.", tune={"extend": tune.extend + EXTEND})
