"""What a planned cell says of its set-up, before it has any result."""

from dataclasses import replace

from scalestudy.config.experiments import Experiment
from scalestudy.core.cell import SYNTHETIC, Cell
from scalestudy.core.keys import UNKNOWN, Role
from scalestudy.core.measures import Measure
from scalestudy.results.estimate import unit_named
from scalestudy.results.setup import Basis, Goal, Recipe, Scaling, Setup
from scalestudy.results.workload import Computation, Data, DataKind, WorkloadKey
from scalestudy.study.entry import Entry
from scalestudy.sync.catalogue import kind_of


def setup_of(entry: Entry, experiment: Experiment) -> Setup:
    cell = entry.cell
    recipe = Recipe() if entry.role == Role.WAITING else _recipe(cell)
    return Setup(
        series=entry.series,
        family=entry.family,
        contest=entry.contest,
        race=entry.race,
        workload_key=WorkloadKey(
            Computation.of_cell(cell, entry.model_digest),
            entry.algorithm,
            _data(entry),
            unit_named(experiment.unit, cell.tokens_per_sample),
        ),
        arithmetic=replace(cell, dataset_digest="", augmentation="none", classes=0, channels=0, seed=0, steps=0),
        # The tables show the recipe that ran, which may not be the one that was configured.
        axes={**entry.axes, "augmentation": recipe.augmentation, "warmup_epochs": recipe.warmup_epochs},
        params=entry.params,
        measure=Measure(cell.measure),
        basis=Basis.SIMULATED if cell.simulated_devices else Basis.MEASURED,
        scaling=Scaling.named(entry.axes.get("scaling")),
        devices=cell.simulated_devices or cell.devices,
        nodes=len(cell.layout),
        devices_per_node=cell.layout[0],
        batch_per_device=cell.batch_per_device,
        global_batch=cell.global_batch,
        classes=cell.classes,
        channels=cell.channels,
        splits_update=cell.engine_spec.is_built_in and kind_of(cell.sync).splits_update,
        is_baseline=entry.is_baseline,
        is_time_baseline=entry.is_time_baseline,
        listed=entry.listed,
        recipe=recipe,
        tuning=entry.tuning,
        tuning_note=entry.tuning_note,
        target=_goal(experiment),
        parity_margin=experiment.parity_margin,
    )


def _recipe(cell: Cell) -> Recipe:
    if cell.engine_spec.is_built_in:
        return Recipe(cell.lr, cell.augmentation, cell.warmup_epochs)
    return Recipe(cell.lr or None, UNKNOWN, cell.warmup_epochs or None)


def _data(entry: Entry) -> Data:
    cell, name = entry.cell, entry.axes.get("dataset", SYNTHETIC)
    if not cell.engine_spec.is_built_in:
        return Data(DataKind.PROGRAMS_OWN, name)
    if entry.dataset is None:
        return Data(DataKind.SYNTHETIC, "" if name == SYNTHETIC else name)
    # The points of a convergence series may each have their own augmentation, and still make one fit.
    if cell.measure == Measure.THROUGHPUT and cell.augmentation != "none":
        return Data(DataKind.REAL, f"{name}, {cell.augmentation} augmentation")
    return Data(DataKind.REAL, name)


def _goal(experiment: Experiment) -> Goal | None:
    target = experiment.target
    return Goal(target.score_name, target.value, target.metric.higher_is_better) if target else None
