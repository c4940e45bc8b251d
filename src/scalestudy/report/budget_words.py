"""How a row of the budget is said, on the first screen, in its section and in the proposal."""

import re
from collections.abc import Sequence

from scalestudy.analysis.batches import batch_in_words
from scalestudy.analysis.budget import BudgetRow
from scalestudy.analysis.budget_choice import is_beyond_critical_batch
from scalestudy.analysis.soundness import is_clearly_efficient
from scalestudy.core.cell import AUTO, NO_SYNC
from scalestudy.core.keys import UNKNOWN
from scalestudy.core.mesh import FSDP, HSDP, replicas
from scalestudy.core.words import counted
from scalestudy.layouts.ranking import layout_words
from scalestudy.layouts.records import Layout, Recompute
from scalestudy.report.numbers import (
    ABSENT,
    Format,
    is_known,
    percent,
    three_digits,
    wall_time,
    with_interval,
    with_range,
)
from scalestudy.results.workload import DataKind
from scalestudy.stats.estimate import Estimate

UNTESTED_BATCH = "Nothing here shows that so large a batch learns as well."
_UNSTATED_SYNCS = (UNKNOWN, "published")
_SYNCS_THAT_A_MESH_SAYS = (*_UNSTATED_SYNCS, "allreduce", FSDP, HSDP, AUTO, NO_SYNC)


def device_noun(row: BudgetRow) -> str:
    return "GPU" if row.is_on_gpus else "device"


def figure(row: BudgetRow, estimate: Estimate, write: Format = three_digits) -> str:
    """With its range or its interval. That one run has no interval is among the doubts."""
    return with_range(estimate, write) if row.is_predicted else with_interval(estimate, write, is_baseline=True)


def bare_figure(row: BudgetRow, value: float, write: Format = three_digits) -> str:
    if not is_known(value):
        return ABSENT
    return f"~{write(value)}" if row.is_predicted else write(value)


def layout_in_prose(layout: Layout) -> str:
    """Spells out the short form that tables have: `data 8` is `8-way data parallelism`."""
    words = re.sub(r"\b(data|tensor|context|pipeline) (\d+)", r"\2-way \1 parallelism", layout_words(layout))
    words = re.sub(r"^1-way data parallelism(?: \(.*?\))?(?: x |, )", "", words)
    return words.replace("micro-batch ", "a micro-batch of ")


def layout_of(row: BudgetRow) -> str:
    """With its precision, if its model also ran in another. Empty if nothing is known of it."""
    return ", ".join(filter(None, [f"{row.precision} precision" if row.precision else "", _division_of(row)]))


def _division_of(row: BudgetRow) -> str:
    """A transformer's mesh; or such as `allreduce, a micro-batch of 4 x 8 passes`."""
    setup, sync = row.setup, row.setup.algorithm.sync
    layout = setup.layout_run.layout if setup.layout_run else None
    if layout and layout.devices == row.devices > 1 and sync in _SYNCS_THAT_A_MESH_SAYS:
        return layout_in_prose(layout)
    words = [str(setup.algorithm)] if row.devices > 1 and sync not in _UNSTATED_SYNCS else []
    tensor_parallel = setup.tensor_parallel or 1
    if tensor_parallel > 1:
        words.append(f"tensor_parallel={tensor_parallel}")
    if layout and layout.recompute is not Recompute.NONE:
        words.append(f"recompute={layout.recompute}")
    elif (language := setup.computation.language) and language.recomputes:  # A user's own model has no layout.
        words.append("recompute=full")
    if row.batch_per_device:
        passes = (row.global_batch or 0) // (row.batch_per_device * replicas(row.devices, tensor_parallel))
        words.append(f"a micro-batch of {row.batch_per_device:,}" + (f" x {passes:,} passes" if passes > 1 else ""))
    return ", ".join(words)


def the_line(row: BudgetRow) -> str:
    """The one sentence that a budget is for."""
    bill, noun = row.bill, device_noun(row)
    verb = "takes" if row.full_run.amount == 1 else "take"
    text = f"{row.full_run} {verb} {figure(row, bill.days, wall_time)} on {counted(row.devices, noun)}"
    how = layout_of(row)
    if row.global_batch:
        batch = f"a global batch of {batch_in_words(row.global_batch, row.setup)}"
        if row.setup.sequence_length and not row.setup.is_language_model:  # The other is said in tokens.
            batch += " sequences"
        how = f"{how} and {batch}" if how else batch
    if how:
        text += f", with {how}"
    text += f", for {bare_figure(row, bill.device_hours.value)} {noun}-hours"
    if bill.billed_devices != row.devices:
        text += f" (its nodes hold {counted(bill.billed_devices or 0, noun)})"
    if bill.cost.is_known:
        text += f", at a cost of {bare_figure(row, bill.cost.value)}"
    if bill.kwh.is_known:
        text += f", and {bare_figure(row, bill.kwh.value)} kWh"
    data = ", on synthetic data" if row.setup.data.kind is DataKind.SYNTHETIC else ""
    return f"{text} ({row.basis}{data})."


def why_chosen(row: BudgetRow, line: Sequence[BudgetRow], least_efficiency: float) -> str:
    """`line` has the rows of its series and scenario."""
    sentences = []
    if row.devices > (row.baseline_devices or row.devices) and row.efficiency.is_known:
        efficiency = bare_figure(row, row.efficiency.value, percent)
        sentences.append(f"That is {efficiency} efficient over {counted(row.baseline_devices or 0, device_noun(row))}.")
    if row.has_untested_batch:
        sentences.append(UNTESTED_BATCH)
    larger = [other for other in line if other.devices > row.devices and other.bill.days.is_known]
    if larger and (why := _why_not(larger[0], row, least_efficiency)):
        sentences.append(f"On {larger[0].devices:,} {why}.")
    if row.is_predicted:
        sentences.append(_beside_prediction(row, line))
    if row.why_unsupported:
        sentences.append(f"That count was asked for, though {row.why_unsupported}.")
    return " ".join(filter(None, sentences))


def _why_not(larger: BudgetRow, chosen: BudgetRow, least_efficiency: float) -> str:
    if is_beyond_critical_batch(larger):
        return "the batch is too large to learn as well"
    if larger.is_ruled_out:
        return f"it is not recommended, as {larger.why_ruled_out}"
    if larger.efficiency.is_known and not is_clearly_efficient(larger.efficiency, least_efficiency):
        time = bare_figure(larger, larger.bill.days.value, wall_time)
        return f"it takes {time}, and {_short_of(larger, least_efficiency)}"
    return "it is no quicker" if larger.bill.days.value >= chosen.bill.days.value else ""


def _short_of(row: BudgetRow, least_efficiency: float) -> str:
    """An efficiency is said to be below the least only if all of its interval is."""
    efficiency, least = row.efficiency, percent(least_efficiency)

    def apart_from_least(value: float) -> str:
        return f"{value:.1%}" if percent(value) == least else percent(value)

    text = f"the efficiency of {bare_figure(row, efficiency.value, apart_from_least)}"
    if efficiency.has_interval and efficiency.high >= least_efficiency:
        return f"{text} may be as low as {apart_from_least(efficiency.low)}, so it is not clearly above {least}"
    return f"{text} is below {least}"


def why_no_budget(row: BudgetRow) -> str:
    """For a row of a series in which no count is recommended."""
    return row.why_no_length or row.why_ruled_out or "there is no reliable speed"


def _beside_prediction(row: BudgetRow, line: Sequence[BudgetRow]) -> str:
    text = f"If efficiency stayed put, it would take {wall_time(row.naive_days)}."
    if row.held_out.points:
        errors = row.held_out
        text += (
            f" On points left out, the model was off by {errors.error:.1%}, and that guess by {errors.naive_error:.1%}."
        )
    sound = (other for other in line if other.bill.days.is_known and not other.is_ruled_out)
    if measured := [other for other in sound if not other.is_predicted]:
        quickest = min(measured, key=lambda other: other.bill.days.value)
        count = counted(quickest.devices, device_noun(row))
        text += f" The quickest that was measured is {wall_time(quickest.bill.days.value)}, on {count}."
    return text
