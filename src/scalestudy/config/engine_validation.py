"""What an experiment must satisfy to run on MXNet or PyTorch."""

from collections.abc import Iterator

from scalestudy.config.refusals import unknown
from scalestudy.config.schema import EVERY_MODEL, Dataset, Experiment, Study
from scalestudy.config.sync_options import sync_problems
from scalestudy.core.cell import SYNTHETIC
from scalestudy.tasks.images.model_names import MODELS, PRECISIONS, own_file

_OF_COMMANDS = (
    *("command", "processes", "environment"),
    *("metrics", "metrics_scope", "accuracy_unit", "unit", "tokens_per_sample"),
)


def engine_problems(study: Study, experiment: Experiment, datasets: dict[str, Dataset]) -> Iterator[str]:
    given = experiment.model_fields_set
    yield from (
        f"{key}: only for `engine: command`; remove it, or set the engine" for key in _OF_COMMANDS if key in given
    )
    yield from (
        _model_problems(experiment) if "model" in given else ["model: required; add a line such as `model: alexnet`"]
    )
    yield from sync_problems(experiment)
    for engine in experiment.engine:
        for value in experiment.precision:
            if value not in PRECISIONS[engine]:
                yield f"precision: {unknown('value', value, PRECISIONS[engine], f' for {engine}')}"
    if study.hardware.device == "cpu" and "fp16" in experiment.precision and "mxnet" in experiment.engine:
        yield "precision: fp16 needs GPUs, as MXNet has no such kernels for a CPU; use fp32"
    for key in ("channels_last", "compile"):
        if any(getattr(experiment, key)) and "torch" not in experiment.engine:
            yield f"{key}: only for `engine: torch`; remove it, or change the engine"
    for name in experiment.dataset:
        if name not in datasets:
            hint = f"; a path needs an entry such as `datasets: {{mine: {{source: {name}}}}}`" * ("/" in name)
            yield f"dataset: {unknown('dataset', name, datasets)}{hint}"
        elif experiment.measure == "convergence" and datasets[name].source == SYNTHETIC:
            yield "dataset: synthetic data has nothing to learn; for convergence name a real one, such as mnist-5k"


def _model_problems(experiment: Experiment) -> Iterator[str]:
    named = [model for model in experiment.model if not own_file(model)]
    if experiment.code and named == experiment.model and not any(map(own_file, experiment.sync)):
        yield "code: only for a command, or a model or sync of your own such as `nets/mine.py:build`; remove it"
    for engine in experiment.engine:
        for model in named:
            if ".py" in model or ":" in model:
                yield f'model: write a model of your own as FILE.py:FUNCTION, not as "{model}"'
            elif model not in MODELS[engine]:
                yield f"model: {unknown('model', model, MODELS[engine], f' for {engine}')}"
    known = {EVERY_MODEL, *experiment.model}.union(*MODELS.values())
    for key, values in (("batch", experiment.batch), ("lr", experiment.lr or {})):
        for model in sorted(values.keys() - known):
            if not own_file(model):
                yield f"{key}: {unknown('model', model, known)}"
