"""What a user's program was seen to do takes the place of what its config led one to expect."""

from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from scalestudy.core.engines import COMMAND
from scalestudy.core.grouping import by_key
from scalestudy.core.keys import Role, SeriesKey
from scalestudy.results.doubts import Doubt, DoubtKind
from scalestudy.results.run import Run
from scalestudy.results.setup import Scaling, Setup
from scalestudy.results.speed import SAMPLES, Unit, unit_named
from scalestudy.stats.estimate import NAN

Outcome = Mapping[str, Any]

_SIZES = ("global_batch", "batch_per_device", "accumulation", "sequence_length", "tensor_parallel")
_EQUAL_LENGTHS = 0.03
OBSERVED_AXES = (*_SIZES, "scaling")


def as_observed(runs: Sequence[Run], outcomes: Mapping[str, Outcome]) -> list[Run]:
    """The runs, in their order. The repeats of a command's point share the sizes of the first that has a result."""
    changed = {}
    of_commands = [run for run in runs if run.setup.engine == COMMAND.name and run.role != Role.SIZING]
    for of_series in by_key(of_commands, lambda run: run.setup.series).values():
        seen = [(run.setup, outcomes[run.cell]) for run in of_series if run.cell in outcomes]
        sizes = {
            setup.size: {name: outcome[name] for name in _SIZES if outcome.get(name)}
            for setup, outcome in reversed(seen)
            if "samples_per_second" in outcome or "global_batch" in outcome
        }
        unit = _unit(of_series[0].setup, [outcome for _, outcome in seen])
        setups = [_with_sizes(run.setup, sizes.get(run.setup.size, {}), unit) for run in of_series]
        scaling = _scaling([run.setup for run in of_series], setups, sizes)
        baseline = next((setup for setup in setups if setup.is_baseline), setups[0])
        for run, setup in zip(of_series, setups, strict=True):
            speeds = _speeds(run.setup, outcomes.get(run.cell, {}))
            changed[id(run)] = replace(
                run,
                setup=_with_scaling(setup, scaling),
                per_second=speeds.get(unit.name, NAN),
                timings=replace(run.timings, tokens_per_second=speeds.get("tokens", NAN)),
                doubts=(*run.doubts, *(_of_lengths(setup, baseline) if speeds else ())),
            )
    return [changed.get(id(run), run) for run in runs]


def _of_lengths(setup: Setup, baseline: Setup) -> Iterator[Doubt]:
    """Where a program pads each batch to its longest sample, two points' samples may not be equal work."""
    own, theirs = setup.sequence_length, baseline.sequence_length
    if setup.unit == SAMPLES and own and theirs and abs(own / theirs - 1) > _EQUAL_LENGTHS:
        text = f"a sample had {own:,.0f} tokens on average, and the baseline's {theirs:,.0f}"
        yield Doubt(DoubtKind.UNKNOWN_WORK, text, "Count tokens, and not samples.", wanted=(("unit", "tokens"),))


def _speeds(planned: Setup, outcome: Outcome) -> dict[str, float]:
    """The speed in each unit in which it is known. An outcome that names no unit has the experiment's."""
    if not outcome.get("samples_per_second"):
        return {}
    speeds = {outcome.get("unit", planned.unit.name): outcome["samples_per_second"]}
    if outcome.get("tokens_per_second"):
        speeds["tokens"] = outcome["tokens_per_second"]
    length = outcome.get("sequence_length") or planned.sequence_length
    if length and "tokens" in speeds:
        speeds.setdefault(SAMPLES.name, speeds["tokens"] / length)
    elif length:
        speeds["tokens"] = speeds[SAMPLES.name] * length
    return speeds


def _unit(planned: Setup, outcomes: list[Outcome]) -> Unit:
    """The experiment's unit, unless the series' speeds are known only in the other. All its points have one."""
    for outcome in outcomes:
        if speeds := _speeds(planned, outcome):
            name = planned.unit.name if planned.unit.name in speeds else next(iter(speeds))
            return unit_named(name, round(outcome.get("sequence_length") or planned.sequence_length or 0))
    return planned.unit


def _with_sizes(setup: Setup, sizes: Mapping[str, Any], unit: Unit) -> Setup:
    """A param may have the name of a size. It keeps its column."""
    setup = replace(setup, **sizes, workload_key=replace(setup.workload_key, unit=unit))
    shown = {name: getattr(setup, name) for name in _SIZES if name in setup.axes and name not in setup.params}
    return replace(setup, axes={**setup.axes, **shown})


def _scaling(planned: list[Setup], observed: list[Setup], measured: Container[tuple[int, int]]) -> Scaling:
    """A program that is not told its batch may well keep the total, as nanoGPT does."""
    pairs = [(plan, seen) for plan, seen in zip(planned, observed, strict=True) if plan.listed]
    pairs = [(plan, seen) for plan, seen in pairs if plan.size in measured]
    totals = {seen.devices: seen.global_batch for _, seen in pairs if seen.global_batch}
    if pairs and not totals:
        return Scaling.UNKNOWN
    went_to_plan = all(plan.global_batch == seen.global_batch for plan, seen in pairs)
    if went_to_plan or len(totals) < 2 or planned[0].scaling is Scaling.FIXED:
        return planned[0].scaling
    if len(set(totals.values())) == 1:
        return Scaling.STRONG
    return Scaling.WEAK if len({total / devices for devices, total in totals.items()}) == 1 else Scaling.MIXED


def _with_scaling(setup: Setup, scaling: Scaling) -> Setup:
    if scaling is setup.scaling:
        return setup

    def relabelled(key: SeriesKey) -> SeriesKey:
        words = [str(scaling) if word == setup.scaling else word for word in key.label.split(", ")]
        return replace(key, label=", ".join(words))

    axes: dict[str, Hashable] = {**setup.axes, "scaling": str(scaling)}
    return replace(
        setup, scaling=scaling, axes=axes, series=relabelled(setup.series), contest=relabelled(setup.contest)
    )
