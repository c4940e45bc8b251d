"""What a config's keys must satisfy together."""

from collections.abc import Iterator
from pathlib import Path

from scalestudy.config.command_validation import command_problems
from scalestudy.config.devices import device_problems
from scalestudy.config.engine_validation import engine_problems
from scalestudy.config.schema import EVERY_MODEL, Dataset, Experiment, Study
from scalestudy.core.cell import NETWORK, SYNTHETIC
from scalestudy.study.network import network_problems
from scalestudy.tasks.images.named_datasets import SOURCES

_ONLY_FOR = {
    "throughput": ("steps",),
    NETWORK: ("message_bytes",),
    "convergence": (
        *("epochs", "schedule", "warmup_epochs", "decay_epochs", "decay_factor", "decay_power", "target"),
        *("parity_margin", "validations_per_epoch", "tune", "simulate", "real_devices"),
        *("checkpoint_seconds", "continuations"),
    ),
}
_OF_SCHEDULE = {"decay_epochs": "step", "decay_factor": "step", "decay_power": "polynomial"}


def datasets_of(study: Study) -> dict[str, Dataset]:
    """An experiment may name a source directly, unless the study gives that name a meaning of its own."""
    return {source: Dataset(source=source) for source in (SYNTHETIC, *SOURCES)} | study.datasets


def problems(study: Study) -> Iterator[str]:
    if study.hardware.device == "gpu" and study.hardware.label is None:
        yield "hardware.label: required for GPUs, so that two kinds never share cells; add one such as `label: v100`"
    for engine, own in study.engines.items():
        if own.version and not own.python:
            yield f"engines.{engine}.version: the locked environment has one version; set `python` too, or remove this"
    for name, dataset in study.datasets.items():
        yield from (f"datasets.{name}.{problem}" for problem in _dataset_problems(dataset))
    datasets = datasets_of(study)
    for name, experiment in study.experiments.items():
        if experiment.measure == NETWORK:
            found = list(network_problems(experiment))
        else:
            own_checks = (
                command_problems(experiment) if experiment.is_command else engine_problems(study, experiment, datasets)
            )
            found = [*own_checks, *_measure_problems(experiment), *_batch_problems(experiment)]
        yield from (f"experiments.{name}.{problem}" for problem in found)
    if study.what_if:
        yield from (f"what_if.{problem}" for problem in device_problems(study.what_if))
        if study.what_if.network_gbits and all(one.measure != NETWORK for one in study.experiments.values()):
            yield (
                "what_if.network_gbits: needs today's rate; add a `measure: network` experiment, or use network_speedup"
            )


def _dataset_problems(dataset: Dataset) -> Iterator[str]:
    if dataset.source == SYNTHETIC:
        keys = {"classes", "channels"}
    else:
        keys = set(Dataset.model_fields) - {"source", "classes", "channels", "root", "folder", "mirror"}
        if source := SOURCES.get(dataset.source):
            keys |= {"folder", "mirror"} if source.url else {"folder"} if dataset.source == "imagenet" else set()
        else:
            keys.add("root")
    for key in sorted(dataset.model_fields_set - keys - {"source"}):
        yield f"{key}: has no effect on {dataset.source}; remove it"
    if dataset.source in SOURCES and not dataset.folder and Path(dataset.source).is_dir():
        yield (
            f"source: {dataset.source} is both a known dataset and a folder here; write ./{dataset.source} for the "
            "folder, or rename it"
        )


def _measure_problems(experiment: Experiment) -> Iterator[str]:
    for measure, keys in _ONLY_FOR.items():
        for key in keys:
            if measure != experiment.measure and key in experiment.model_fields_set:
                yield f"{key}: only for `measure: {measure}`; remove it, or change the measure"
    if experiment.measure != "convergence":
        return
    yield from _schedule_problems(experiment)
    yield from _tune_problems(experiment)
    target = experiment.target
    if target is not None and (target.val_accuracy is None) == (target.val_loss is None):
        yield "target: give exactly one of val_accuracy and val_loss"
    if "real_devices" in experiment.model_fields_set and not experiment.simulate:
        yield "real_devices: only for `simulate: true`; remove it, or use `devices`"


def _schedule_problems(experiment: Experiment) -> Iterator[str]:
    for key, schedule in _OF_SCHEDULE.items():
        if key in experiment.model_fields_set and schedule not in experiment.schedule:
            yield f"{key}: only for `schedule: {schedule}`; remove it, or change the schedule"
    if experiment.epochs is None:
        yield from ["epochs: required for convergence; add a line such as `epochs: 5`"] * (not experiment.is_command)
        return
    for key, epochs, problem in (
        ("warmup_epochs", experiment.warmup_epochs, "the warm-up would never end"),
        ("tune.warmup_epochs", experiment.tune and experiment.tune.warmup_epochs, "the warm-up would never end"),
        ("decay_epochs", experiment.decay_epochs, "the run would end before that decay"),
    ):
        if epochs and max(epochs) >= min(experiment.epochs):
            yield f"{key}: {problem}; make it less than epochs ({min(experiment.epochs):g})"


def _tune_problems(experiment: Experiment) -> Iterator[str]:
    if (tune := experiment.tune) is None:
        return
    replaced = [("lr", values) for values in (experiment.lr or {}).values()]
    replaced += [(key, getattr(experiment, key)) for key in ("lr_rule", "augmentation", "warmup_epochs")]
    for key, values in replaced:
        if getattr(tune, key) and len(values) > 1:
            yield f"{key}: `tune` chooses this, so its series would all be the same; remove it"
    if tune.batch and experiment.simulate:
        yield "tune.batch: the batch is tuned for time, which a simulation does not measure; remove it"
    elif experiment.target is None and (tune.batch or (tune.goal == "target" and "goal" in tune.model_fields_set)):
        yield "target: `tune` asks for the shortest time to it; add a line such as `target: {val_accuracy: 0.9}`"
    if tune.seed < experiment.seed + experiment.repeats and experiment.seed < tune.seed + tune.repeats:
        yield "tune.seed: the trials would share a seed with the repeats, which flatters a winner; choose another"


def _batch_problems(experiment: Experiment) -> Iterator[str]:
    for key, values in (("batch", experiment.batch), ("lr", experiment.lr)):
        for model in experiment.model if values is not None and EVERY_MODEL not in values else ():
            if model not in (values or {}):
                yield f"{key}: has no value for {model}; add `{model}: ...`, or give one value for all models"
    if experiment.global_batch is not None:
        if "scaling" in experiment.model_fields_set:
            yield "scaling: `global_batch` sets the total outright; remove one of the two keys"
        batches = sorted({batch for values in experiment.batch.values() for batch in values})
        for total in experiment.global_batch:
            if experiment.devices_follow_batch and (sizes := _not_dividing(total, batches)):
                yield f"global_batch: {total} is no multiple of {sizes}, a simulated device's `batch`; change either"
            if counts := _not_dividing(total, experiment.devices):
                yield f"global_batch: {total} does not divide among {counts} devices; use a multiple of every count"
    elif "strong" in experiment.scaling:
        for model in experiment.model:
            for batch in experiment.batch.get(model) or experiment.batch.get(EVERY_MODEL, []):
                total = batch * experiment.baseline_devices
                if counts := _not_dividing(total, experiment.devices):
                    yield (
                        f"batch: strong scaling shares the {total} samples of {model} among the devices, and {total} "
                        f"does not divide by {counts}; use a batch that is a multiple of every device count"
                    )


def _not_dividing(total: int, devices: list[int]) -> str:
    return " or ".join([str(count) for count in devices if total % count][:5])
