"""An experiment's own settings, from which advice starts so that it stays near them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from scalestudy.config.experiments import (
    BuiltInThroughput,
    BuiltInTraining,
    CommandExperiment,
    ConvergenceExperiment,
    Experiment,
    TrainingExperiment,
)
from scalestudy.config.schema import Study
from scalestudy.config.values import EVERY_MODEL
from scalestudy.study.axes import default_lr

EXTEND = 4  # The further candidates that advice allows a search.
_NOT_FOR_A_COPY = ("measure", "devices", "global_batch", "scaling", "precision_goal", "max_repeats")


def hears(experiment: Experiment, *placeholders: str) -> bool:
    """Whether a setting reaches what trains. A command knows only what its placeholders tell it."""
    if isinstance(experiment, CommandExperiment):
        return bool(experiment.placeholders.intersection(placeholders))
    return True


def hears_batch(experiment: Experiment) -> bool:
    return hears(experiment, "batch_per_device", "global_batch")


def trains_language(experiment: Experiment) -> bool:
    """Whether it trains language models alone, in a built-in engine."""
    return isinstance(experiment, BuiltInTraining) and all(map(experiment.is_language_model, experiment.model))


def rounded(value: float) -> float:
    """Two digits, and no `.0` after a whole number."""
    short = float(f"{value:.2g}")
    return int(short) if short.is_integer() and short < 1e9 else short


def learning_rates(experiment: TrainingExperiment) -> list[float]:
    """Those that it tries or is given, at the baseline's batch."""
    if experiment.tune:
        return list(experiment.tune.lr)
    given = [lr for model in experiment.model for lr in experiment.values_for("lr", model)]
    return sorted(set(given) or {default_lr(experiment, model) for model in experiment.model})


def as_configured(by_model: dict[str, list[Any]]) -> Any:
    """A key that may have a value for each model, as one would type it."""
    typed = {model: one_or_list(values) for model, values in by_model.items()}
    return typed[EVERY_MODEL] if typed.keys() == {EVERY_MODEL} else typed


def tuning_keys(experiment: ConvergenceExperiment, **more_of_tune: Any) -> dict[str, Any]:
    """The keys that tune the learning rate round the experiment's own, with any more keys of `tune`."""
    rates = learning_rates(experiment)
    tune: dict[str, Any] = {}
    if not experiment.tune or len(rates) == 1:
        tune["lr"] = [rounded(rates[0] / 3), *rates, rounded(rates[-1] * 3)]
    if not (experiment.tune and experiment.tune.extend):
        tune["extend"] = EXTEND
    keys: dict[str, Any] = {"tune": tune | more_of_tune}
    if experiment.tune:
        return keys
    lr_rule = experiment.values_for("lr_rule", experiment.model[0])[0]
    if lr_rule != "none":
        tune["lr_rule"] = lr_rule
    if experiment.target and not hears_batch(experiment):
        tune["batch"] = experiment.values_for("batch", experiment.model[0])
    # Tuning chooses these, so they can no longer be lists.
    if experiment.lr and any(len(values) > 1 for values in experiment.lr.values()):
        keys["lr"] = as_configured({model: values[:1] for model, values in experiment.lr.items()})
    if len(experiment.lr_rule) > 1:
        keys["lr_rule"] = lr_rule
    return keys | {"tune": tune | more_of_tune}


def copy_as(kind: type[TrainingExperiment], experiment: TrainingExperiment) -> dict[str, Any]:
    """The keys of a new experiment of that kind which trains the same, without its device counts and batches."""
    given = experiment.model_dump(exclude_unset=True)
    keys: dict[str, Any] = {"measure": str(kind.kind_measure)}
    for name, value in given.items():
        if name in kind.model_fields and name not in _NOT_FOR_A_COPY and value is not None:
            keys[name] = as_configured(value) if name in ("batch", "lr") else value
            if isinstance(value, list) and len(value) == 1:
                keys[name] = value[0]
    return keys


def throughput_copy(experiment: TrainingExperiment) -> dict[str, Any]:
    """The keys of an experiment that only times the same. A command that counts in epochs is timed over its epochs."""
    if not experiment.is_command:
        keys = copy_as(BuiltInThroughput, experiment)
        return keys if "steps" in keys else {"seconds": 10} | keys
    return copy_as(type(experiment), experiment)


def free_name(study: Study, wanted: str) -> str:
    names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in study.experiments)


def one_or_list(values: Sequence[Any]) -> Any:
    distinct = list(dict.fromkeys(values))
    return distinct[0] if len(distinct) == 1 else distinct


def lengthened(experiment: ConvergenceExperiment, lengths: Sequence[float], factor: float) -> Any:
    """A user's program that has only been given whole epochs may refuse any others."""
    if experiment.is_command and all(length.is_integer() for length in lengths):
        return one_or_list([math.ceil(length * factor) for length in lengths])
    return one_or_list([rounded(length * factor) for length in lengths])
