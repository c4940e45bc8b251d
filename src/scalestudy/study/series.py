"""The series of an experiment: each combination of its axes, apart from the device count and the global batch."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from scalestudy.config.schema import Experiment, Study
from scalestudy.config.sync_options import options_of
from scalestudy.core import own_code
from scalestudy.core.cell import NO_SYNC, SERVER_SYNCS
from scalestudy.core.errors import StudyError
from scalestudy.core.keys import Algorithm, SeriesKey
from scalestudy.study.axes import UNKNOWN, TableAxis, other_params, series_axes, varying_axes
from scalestudy.tasks.images.model_names import own_file

_OF_RACE = ("engine", "model", "dataset", "image_size", "precision", "channels_last", "compile", "optimizer")
_WITHIN_FAMILY = ("scaling", "lr_rule", "recipe")


@dataclass(frozen=True, kw_only=True)
class Series:
    """What the entries of one series have in common. `Entry` describes the fields that it shares with this."""

    axes: dict[str, Any]
    params: dict[str, Any]
    key: SeriesKey
    family: SeriesKey
    contest: SeriesKey
    race: SeriesKey
    algorithm: Algorithm
    model_digest: str = ""
    code_digest: str = ""  # Of the user's files that a cell with several devices runs, the sync's among them.


def series_of(study: Study, name: str) -> Iterator[Series]:
    experiment = study.experiments[name]
    varying = varying_axes(experiment)
    for model in experiment.model:
        axis_values = series_axes(experiment, model)
        param_values = {
            sync: other_params(experiment) if experiment.is_command else options_of(experiment, sync)
            for sync in axis_values["sync"]
        }
        try:
            digests = {sync: own_code.digest(code_files(experiment, model, sync)) for sync in (NO_SYNC, *param_values)}
        except StudyError as error:
            raise StudyError(f"experiments.{name}: {error}") from error
        for axes in _combinations(axis_values):
            for params in _combinations(param_values[axes["sync"]]):
                algorithm = algorithm_of(study, experiment, axes["sync"], params)
                keys = _Keys(name, axes, params, _words(axes, params, algorithm, varying))
                # A command's params are part of what it trains. A sync's options belong to the sync.
                yield Series(
                    axes=place_of(study, name) | axes,
                    params=_with_those_in_axes(experiment, params, axes),
                    key=keys.of(set(axes), with_params=True),
                    family=keys.of(axes.keys() - _WITHIN_FAMILY, with_params=True),
                    contest=keys.of(axes.keys() - {"sync"}, with_params=experiment.is_command),
                    race=keys.of(_race_axes(experiment, axes), with_params=experiment.is_command),
                    algorithm=algorithm,
                    model_digest=digests[NO_SYNC],
                    code_digest=digests[axes["sync"]],
                )


def place_of(study: Study, name: str) -> dict[str, Any]:
    """The axes that all series of an experiment share."""
    return {"experiment": name, "hardware": study.hardware.label or "local"}


def algorithm_of(study: Study, experiment: Experiment, sync: str, params: dict[str, Any]) -> Algorithm:
    if experiment.is_command:
        return Algorithm(sync, worker_per_node=experiment.processes == "per_node")
    ps_workers = experiment.ps_workers or ("per_node" if study.hardware.device == "gpu" else "per_device")
    return Algorithm(sync, tuple(params.items()), worker_per_node=sync in SERVER_SYNCS and ps_workers == "per_node")


def code_files(experiment: Experiment, model: str, sync: str) -> list[str]:
    """The user's files that a cell runs: the model's own first, and the sync's next."""
    if experiment.is_command:
        return experiment.code
    files = [path for path in (own_file(model), own_file(sync)) if path]
    return [*files, *experiment.code] if files else []


def _combinations(values: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    for chosen in itertools.product(*values.values()):
        yield dict(zip(values, chosen, strict=True))


def _with_those_in_axes(experiment: Experiment, params: dict[str, Any], axes: dict[str, Any]) -> dict[str, Any]:
    """All the params of a series, with those of a command that stand for a built-in axis."""
    if not experiment.is_command:
        return params
    return {name: params[name] if name in params else axes[name] for name in experiment.params}


def _race_axes(experiment: Experiment, axes: dict[str, Any]) -> set[str]:
    return {*_OF_RACE, *(experiment.params.keys() - other_params(experiment).keys())} & axes.keys()


def _words(
    axes: dict[str, Any], params: dict[str, Any], algorithm: Algorithm, varying: list[TableAxis]
) -> dict[TableAxis, str]:
    """The parts of a series' label, each under the axis that it tells of."""
    words = {TableAxis("model"): axes["model"]}
    if axes["sync"] != UNKNOWN:
        words[TableAxis("sync")] = str(algorithm)
    words[TableAxis("scaling")] = axes["scaling"]
    options = dict(algorithm.options)  # The word for the sync has these already.
    for axis in varying:
        if not axis.is_param:
            words.setdefault(axis, f"{axis.name}={axes[axis.name]}")
        elif axis.name in params and axis.name not in options:
            words[axis] = f"{axis.name}={params[axis.name]}"
    return words


@dataclass(frozen=True)
class _Keys:
    """Makes the key of a series, and those of the groups that it is in."""

    experiment: str
    axes: dict[str, Any]
    params: dict[str, Any]
    words: dict[TableAxis, str]

    def of(self, names: set[str], with_params: bool) -> SeriesKey:
        """The key that the series shares with all that agree with it in the named axes."""
        words = [word for axis, word in self.words.items() if (with_params if axis.is_param else axis.name in names)]
        return SeriesKey(
            self.experiment,
            axes=tuple((name, value) for name, value in self.axes.items() if name in names),
            params=tuple(self.params.items()) if with_params else (),
            label=f"{self.experiment}: {', '.join(words)}",
        )
