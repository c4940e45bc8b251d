"""The axes of an experiment with their values, and those of them that the tables show."""

from dataclasses import dataclass
from typing import Any

from scalestudy.config.schema import EVERY_MODEL, Experiment, Study
from scalestudy.core.cell import NETWORK, TUNABLE

ALWAYS_SHOWN = ("experiment", "hardware", "engine", "model", "dataset", "sync", "scaling", "devices", "global_batch")
UNKNOWN = "unknown"  # The dataset and the sync of a command that names none.
FIXED = "fixed"  # The scaling of an experiment that sets `global_batch`.
# The values of the axis `recipe`. The last is that of a time baseline which is no other point of its series.
CONFIGURED, TUNED, UNCHANGED, FASTEST = "configured", "tuned", "unchanged", "fastest"
# A throughput cell has nothing to learn. Its rate is small and unscaled, so that no batch makes it diverge.
DEFAULT_LR = {"throughput": 0.0001, "convergence": 0.01}
_OF_RECIPES = (
    *("image_size", "optimizer", "momentum", "weight_decay", "label_smoothing", "precision", "channels_last"),
    *("compile", "schedule"),
)


@dataclass(frozen=True)
class TableAxis:
    """A column that tells rows apart. Its values are in `Entry.params` if it is a param, and else in `Entry.axes`."""

    name: str
    is_param: bool = False


def series_axes(experiment: Experiment, model: str) -> dict[str, list[Any]]:
    """The built-in axes that tell one series from another, under their column names."""

    def for_model(values: dict[str, list[Any]] | None) -> list[Any]:
        return (values or {}).get(model) or (values or {}).get(EVERY_MODEL) or []

    converges = experiment.measure == "convergence"
    unknown = {key: [UNKNOWN] for key in ("dataset", "sync") if key not in experiment.model_fields_set}
    axes: dict[str, list[Any]] = {
        "engine": experiment.engine,
        "model": [model],
        "dataset": experiment.dataset,
        "sync": experiment.sync,
        "scaling": [FIXED] if experiment.global_batch else experiment.scaling,
        "image_size": experiment.image_size or [None],
        "batch": for_model(experiment.batch),
        "base_lr": for_model(experiment.lr) or [DEFAULT_LR[experiment.measure]],
        "lr_rule": experiment.lr_rule if converges or experiment.lr else ["none"],
        "recipe": _recipes(experiment),
        "optimizer": experiment.optimizer,
        "momentum": experiment.momentum,
        "weight_decay": experiment.weight_decay,
        "label_smoothing": experiment.label_smoothing,
        "augmentation": experiment.augmentation,
        "precision": experiment.precision,
        "channels_last": experiment.channels_last,
        "compile": experiment.compile,
        "epochs": experiment.epochs or [None],
        "schedule": experiment.schedule if converges else [None],
        "warmup_epochs": experiment.warmup_epochs if converges else [None],
    }
    return axes | unknown | params_as_axes(experiment) if experiment.is_command else axes


def _recipes(experiment: Experiment) -> list[str]:
    if experiment.tune is None:
        return [CONFIGURED]
    both = bool(experiment.global_batch) if experiment.tune.unchanged is None else experiment.tune.unchanged
    return [TUNED, UNCHANGED] if both else [TUNED]


def params_as_axes(experiment: Experiment) -> dict[str, list[str]]:
    """The params of a command that stand for an axis of the built-in recipe, such as `precision`, in its column."""
    if not experiment.is_command:
        return {}
    return {name: values for name, values in experiment.params.items() if name in _OF_RECIPES and name not in TUNABLE}


def other_params(experiment: Experiment) -> dict[str, list[str]]:
    """The params that have a column of their own."""
    as_axes = params_as_axes(experiment)
    return {name: values for name, values in experiment.params.items() if name not in as_axes}


def varying_axes(experiment: Experiment) -> list[TableAxis]:
    """The axes and params that have more than one value for some model."""
    by_model = [series_axes(experiment, model) for model in experiment.model]
    varying = [TableAxis(name) for name in by_model[0] if any(len(axes[name]) > 1 for axes in by_model)]
    varying += [TableAxis(name, is_param=True) for name, values in other_params(experiment).items() if len(values) > 1]
    return varying


def table_axes(study: Study) -> list[TableAxis]:
    """The axes that every table has, and then any other that varies, in the order of their columns."""
    axes = [TableAxis(name) for name in ALWAYS_SHOWN]
    for experiment in study.experiments.values():
        if experiment.measure != NETWORK:
            axes += varying_axes(experiment)
    if any(experiment.tune for experiment in study.experiments.values()):
        axes.append(TableAxis("recipe"))
    return list(dict.fromkeys(axes))
