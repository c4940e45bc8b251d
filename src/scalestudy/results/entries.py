"""What a planned cell says of its set-up, before it has any result."""

from collections.abc import Hashable
from dataclasses import replace

from scalestudy.config.convergence_keys import Target
from scalestudy.config.experiments import LAYOUT_AXES, Experiment, finds_layout
from scalestudy.core.cell import AUTO, SYNTHETIC, Cell
from scalestudy.core.keys import UNKNOWN, Algorithm, Role
from scalestudy.core.measures import Measure
from scalestudy.results.setup import Basis, Goal, Recipe, Scaling, Setup
from scalestudy.results.speed import unit_named
from scalestudy.results.workload import Computation, Data, DataKind, WorkloadKey
from scalestudy.study.batches import declared
from scalestudy.study.entry import Entry
from scalestudy.sync.catalogue import kind_of
from scalestudy.tasks.interfaces import Tokenised


def setup_of(entry: Entry, experiment: Experiment) -> Setup:
    setup = _setup_of_cell(entry, experiment)
    return _without_layout(setup) if entry.role == Role.WAITING and finds_layout(experiment) else setup


def _without_layout(setup: Setup) -> Setup:
    """The layout of a stand-in is not the one that will run."""
    return replace(
        setup,
        axes={**setup.axes, **dict.fromkeys(LAYOUT_AXES), "sync": AUTO},
        params={},
        workload_key=replace(setup.workload_key, algorithm=Algorithm(AUTO)),
        batch_per_device=None,
        accumulation=None,
        tensor_parallel=None,
    )


def _setup_of_cell(entry: Entry, experiment: Experiment) -> Setup:
    cell = entry.cell
    recipe = Recipe() if entry.role == Role.WAITING else _recipe(cell)
    knows_batch = cell.engine_spec.is_built_in or cell.global_batch
    # A built-in cell has no accumulation for one pass. A command's is not known until it is declared, or seen.
    knows_passes = cell.engine_spec.is_built_in and not cell.measures_network
    accumulation = cell.accumulation or (1 if knows_passes else None)
    # The tables show the recipe and the sizes that ran, which may not be those that were configured.
    as_run: dict[str, Hashable] = {"augmentation": recipe.augmentation, "warmup_epochs": recipe.warmup_epochs}
    if knows_passes:
        as_run["accumulation"] = accumulation
    if cell.trains_language_model:
        as_run["warmup_tokens"] = recipe.warmup_tokens
        as_run |= {"sequence_length": cell.sequence_length, "tensor_parallel": cell.tensor_parallel or 1}
    return Setup(
        series=entry.series,
        family=entry.family,
        contest=entry.contest,
        race=entry.race,
        workload_key=WorkloadKey(
            Computation.of_cell(cell, entry.model_digest, declared(entry.axes, "tensor_parallel")),
            entry.algorithm,
            _data(entry),
            unit_named(experiment.unit, cell.tokens_per_sample or cell.sequence_length),
        ),
        arithmetic=replace(
            cell, dataset_digest="", augmentation="none", classes=0, channels=0, seed=0, steps=0, seconds=0
        ),
        axes=entry.axes | as_run,
        params=entry.params,
        measure=Measure(cell.measure),
        basis=Basis.SIMULATED if cell.simulated_devices else Basis.MEASURED,
        scaling=Scaling.named(entry.axes.get("scaling")),
        devices=cell.simulated_devices or cell.devices,
        nodes=len(cell.layout),
        devices_per_node=cell.layout[0],
        batch_per_device=cell.batch_per_device if knows_batch else None,
        global_batch=cell.global_batch if knows_batch else None,
        accumulation=accumulation,
        sequence_length=cell.sequence_length or cell.tokens_per_sample or None,
        tensor_parallel=cell.tensor_parallel or (1 if cell.trains_language_model else None),
        listed_hosts=cell.hosts,
        classes=cell.classes,
        channels=cell.channels,
        splits_update=cell.engine_spec.is_built_in and (kind_of(cell.sync).splits_update or cell.tensor_parallel > 1),
        is_baseline=entry.is_baseline,
        is_time_baseline=entry.is_time_baseline,
        listed=entry.listed,
        is_time_twin=entry.is_time_twin,
        epochs=cell.epochs or None,
        tokens=cell.tokens or None,
        recipe=recipe,
        tuning=entry.tuning,
        tuning_faults=entry.tuning_faults,
        open_ends=entry.open_ends,
        target=goal_of(experiment.target),
        parity_margin=experiment.parity_margin,
        loss_margin=experiment.loss_margin,
        precision_goal=experiment.precision_goal,
        max_repeats=experiment.most_repeats,
    )


def _recipe(cell: Cell) -> Recipe:
    if cell.tokens:
        return Recipe(cell.lr, cell.augmentation, warmup_tokens=cell.warmup_tokens)
    if cell.engine_spec.is_built_in:
        return Recipe(cell.lr, cell.augmentation, cell.warmup_epochs)
    return Recipe(cell.lr or None, UNKNOWN, cell.warmup_epochs or None)


def _data(entry: Entry) -> Data:
    cell, name = entry.cell, entry.axes.get("dataset", SYNTHETIC)
    if not cell.engine_spec.is_built_in:
        return Data(DataKind.PROGRAMS_OWN, name)
    if entry.dataset is None:
        return Data(DataKind.SYNTHETIC, "" if name == SYNTHETIC else name)
    if isinstance(entry.dataset, Tokenised):  # Another tokenizer's losses and speeds count other tokens.
        return Data(DataKind.REAL, f"{name}, vocabulary {entry.dataset.vocabulary:,}")
    # The points of a convergence series may each have their own augmentation, and still make one fit.
    if cell.measure == Measure.THROUGHPUT and cell.augmentation != "none":
        return Data(DataKind.REAL, f"{name}, {cell.augmentation} augmentation")
    return Data(DataKind.REAL, name)


def goal_of(target: Target | None) -> Goal | None:
    return Goal(target.score_name, target.value, target.metric.higher_is_better) if target else None
