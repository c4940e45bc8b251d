"""What a config's keys must satisfy together."""

from collections.abc import Iterator

from scalestudy.config.command_validation import command_problems
from scalestudy.config.convergence_keys import Tune
from scalestudy.config.devices import device_problems
from scalestudy.config.engine_validation import engine_problems, network_problems
from scalestudy.config.experiments import (
    CommandExperiment,
    ConvergenceExperiment,
    Experiment,
    NetworkExperiment,
    TrainingExperiment,
)
from scalestudy.config.image_keys import DatasetConfig
from scalestudy.config.image_validation import dataset_problems, datasets_of
from scalestudy.config.schema import Study
from scalestudy.config.values import EVERY_MODEL


def problems(study: Study) -> Iterator[str]:
    """Each is a line that starts with the path of the key at fault."""
    if study.hardware.device == "gpu" and study.hardware.label is None:
        yield "hardware.label: required for GPUs, so that two kinds never share cells; add one such as `label: v100`"
    for name, engine in study.engines.items():
        if engine.version and not engine.python:
            yield f"engines.{name}.version: the locked environment has one version; set `python` too, or remove this"
    for name, dataset in study.datasets.items():
        for problem in dataset_problems(dataset):
            yield f"datasets.{name}.{problem}"
    datasets = datasets_of(study)
    for name, experiment in study.experiments.items():
        for problem in _experiment_problems(experiment, study.hardware.device, datasets):
            yield f"experiments.{name}.{problem}"
    if study.what_if:
        for problem in device_problems(study.what_if):
            yield f"what_if.{problem}"
        times_network = any(isinstance(experiment, NetworkExperiment) for experiment in study.experiments.values())
        if study.what_if.network_gbits and not times_network:
            yield (
                "what_if.network_gbits: needs today's rate; add a `measure: network` experiment, or use network_speedup"
            )


def _experiment_problems(experiment: Experiment, device: str, datasets: dict[str, DatasetConfig]) -> Iterator[str]:
    if isinstance(experiment, NetworkExperiment):
        yield from network_problems(experiment)
        return
    if isinstance(experiment, CommandExperiment):
        yield from command_problems(experiment)
    else:
        yield from engine_problems(experiment, device, datasets)
    if isinstance(experiment, ConvergenceExperiment):
        yield from _convergence_problems(experiment)
    yield from _missing_model_problems(experiment)
    yield from _division_problems(experiment)


def _convergence_problems(experiment: ConvergenceExperiment) -> Iterator[str]:
    warmups = {"warmup_epochs": experiment.warmup_epochs}
    if experiment.tune and experiment.tune.warmup_epochs:
        warmups["tune.warmup_epochs"] = experiment.tune.warmup_epochs
    for key, epochs in warmups.items():
        if experiment.epochs and max(epochs) >= min(experiment.epochs):
            yield f"{key}: the warm-up would never end; make it less than epochs ({min(experiment.epochs):g})"
    if experiment.tune:
        yield from _tune_problems(experiment, experiment.tune)
    target = experiment.target
    if target is not None and (target.val_accuracy is None) == (target.val_loss is None):
        yield "target: give exactly one of val_accuracy and val_loss"


def _tune_problems(experiment: ConvergenceExperiment, tune: Tune) -> Iterator[str]:
    replaced = [("lr", values) for values in (experiment.lr or {}).values()]
    replaced += [(key, getattr(experiment, key, [])) for key in ("lr_rule", "augmentation", "warmup_epochs")]
    for key, values in replaced:
        if getattr(tune, key) and len(values) > 1:
            yield f"{key}: `tune` chooses this, so its series would all be the same; remove it"
    asks_for_time = tune.batch or (tune.goal == "target" and "goal" in tune.model_fields_set)
    if tune.batch and experiment.simulate:
        yield "tune.batch: the batch is tuned for time, which a simulation does not measure; remove it"
    elif asks_for_time and experiment.target is None:
        yield "target: `tune` asks for the shortest time to it; add a line such as `target: {val_accuracy: 0.9}`"
    if tune.seed < experiment.seed + experiment.repeats and experiment.seed < tune.seed + tune.repeats:
        yield "tune.seed: the trials would share a seed with the repeats, which flatters a winner; choose another"


def _missing_model_problems(experiment: TrainingExperiment) -> Iterator[str]:
    """A key that has a value for each model must leave none out."""
    for key, by_model in (("batch", experiment.batch), ("lr", experiment.lr)):
        if by_model is None or EVERY_MODEL in by_model:
            continue
        for model in experiment.model:
            if model not in by_model:
                yield f"{key}: has no value for {model}; add `{model}: ...`, or give one value for all models"


def _division_problems(experiment: TrainingExperiment) -> Iterator[str]:
    """Every device must get the same share of the global batch."""
    if experiment.global_batch is not None:
        yield from _global_batch_problems(experiment, experiment.global_batch)
    elif "strong" in experiment.scaling:
        yield from _strong_scaling_problems(experiment)


def _global_batch_problems(experiment: TrainingExperiment, totals: list[int]) -> Iterator[str]:
    if "scaling" in experiment.model_fields_set:
        yield "scaling: `global_batch` sets the total outright; remove one of the two keys"
    batches = sorted({batch for values in experiment.batch.values() for batch in values})
    for total in totals:
        if experiment.devices_follow_batch and (sizes := _not_dividing(total, batches)):
            yield f"global_batch: {total} is no multiple of {sizes}, a simulated device's `batch`; change either"
        if counts := _not_dividing(total, experiment.devices):
            yield f"global_batch: {total} does not divide among {counts} devices; use a multiple of every count"


def _strong_scaling_problems(experiment: TrainingExperiment) -> Iterator[str]:
    for model in experiment.model:
        for batch in experiment.values_for("batch", model):
            total = batch * experiment.baseline_devices
            if counts := _not_dividing(total, experiment.devices):
                yield (
                    f"batch: strong scaling shares the {total} samples of {model} among the devices, and {total} "
                    f"does not divide by {counts}; use a batch that is a multiple of every device count"
                )


def _not_dividing(total: int, divisors: list[int]) -> str:
    """The first few of the divisors that leave a remainder, as words. Empty if there are none."""
    return " or ".join([str(divisor) for divisor in divisors if total % divisor][:5])
