"""The remedy for each kind of doubt. A remedy gives the advice for one experiment."""

from collections.abc import Callable, Sequence

from scalestudy.analysis.advice import for_predictions, for_timings, for_training
from scalestudy.analysis.advice.case import Case
from scalestudy.analysis.advice.changes import Advice, fitted_to
from scalestudy.config.schema import Study
from scalestudy.results.doubts import Doubt, DoubtKind, what_settles


def advice_for(doubts: Sequence[Doubt], experiment: str, study: Study | None) -> Advice:
    """The advice for one experiment, given all the study's doubts of one kind.

    Someone else's figures have no study to change, so only a prediction from them can say what to run.
    """
    if study is None or experiment not in study.experiments:
        cells = what_settles(doubts)
        return Advice(f"Run {cells[0]}." if cells else "")
    return fitted_to(study, _REMEDIES[doubts[0].kind](Case(study, experiment, doubts)))


def _saying(words: str) -> Callable[[Case], Advice]:
    """For a doubt that no key settles."""
    return lambda _: Advice(words)


def _as_found(case: Case) -> Advice:
    """For a doubt that came with its own advice. That of the largest point knows most of the program."""
    doubt = max(case.doubts, key=lambda doubt: doubt.found_at.size if doubt.found_at else (0, 0))
    keys = {name: list(value) if isinstance(value, tuple) else value for name, value in doubt.wanted}
    return case.set(doubt.settled_by, **keys) if keys else Advice(doubt.settled_by)


def _score_the_rest(case: Case) -> Advice:
    if case.experiment.is_command:
        return Advice("Have the program print its test scores in every run.")
    return _RUN_THE_REST(case)


_RUN_THE_REST = _saying("Run the study again; `scalestudy status` says what is left, and why.")
_REMEDIES: dict[DoubtKind, Callable[[Case], Advice]] = {
    DoubtKind.UNRELIABLE: lambda case: case.again("Remove that cause, and run them again."),
    DoubtKind.OUT_OF_MEMORY: for_training.smaller_batch,
    DoubtKind.DIVERGED: for_training.lower_learning_rate,
    DoubtKind.FAILED: _RUN_THE_REST,
    DoubtKind.UNFINISHED: _RUN_THE_REST,
    DoubtKind.NO_TEST_SCORE: _score_the_rest,
    DoubtKind.ONE_REPEAT: for_timings.more_repeats,
    DoubtKind.EQUAL_REPEATS: _saying("Pass the program `{seed}`, and have it seed its weights and its data."),
    DoubtKind.UNEQUAL_EPOCHS: for_training.equal_lengths,
    DoubtKind.OTHER_DEVICE_MODELS: for_timings.new_label,
    DoubtKind.MIXED_SCHEDULERS: for_timings.new_label,
    DoubtKind.MIXED_TRANSPORTS: for_timings.new_label,
    DoubtKind.MIXED_REVISIONS: lambda case: case.again("Run the earlier cells again."),
    DoubtKind.BATCH_CONFLICT: _as_found,
    DoubtKind.UNKNOWN_WORK: _as_found,
    DoubtKind.NOT_ONE_JOB: _as_found,
    DoubtKind.PAUSES: _as_found,
    DoubtKind.UNCLEAR_OUTPUT: _as_found,
    DoubtKind.PARTIAL_SCORES: _as_found,
    DoubtKind.WIDE_SPREAD: for_timings.wide_spread,
    DoubtKind.SHORT_WINDOW: for_timings.short_window,
    DoubtKind.BUFFERED_OUTPUT: _saying("Have the program, and whatever starts it, pass on each line at once."),
    DoubtKind.BUSY_MACHINE: for_timings.busy_machine,
    DoubtKind.THROTTLED: lambda case: case.again("Lift the CPU quota or let the machine cool, and run them again."),
    DoubtKind.SHARED_NODE: for_timings.on_whole_nodes,
    DoubtKind.SHARED_FABRIC: for_timings.one_at_a_time,
    DoubtKind.ONE_PLACEMENT: for_timings.other_nodes,
    DoubtKind.SLOW_DEVICE: for_timings.without_sick_nodes,
    DoubtKind.SLOW_LINK: for_timings.without_sick_nodes,
    DoubtKind.IMPRECISE: for_timings.higher_cap,
    DoubtKind.ABOVE_IDEAL: for_timings.baseline_again,
    DoubtKind.ABOVE_PEAK: _saying("Check the peak in config/devices.yaml, any `flops`, and what the speed counts."),
    DoubtKind.INPUT_BOUND: for_timings.more_cores,
    DoubtKind.NO_BASELINE: _RUN_THE_REST,
    DoubtKind.MET_AT_ONCE: for_training.finer_grid,
    DoubtKind.COARSE_GRID: for_training.finer_grid,
    DoubtKind.START_UP: _saying("Add a pattern with a group named `start`, for a line just before the first step."),
    DoubtKind.MISSED_TARGET: for_training.longer_runs,
    DoubtKind.UNTUNED: for_training.tune_baseline,
    DoubtKind.UNTUNED_LENGTH: for_training.tune_length,
    DoubtKind.OPEN_SEARCH: for_training.extend_search,
    DoubtKind.TUNING: for_training.extend_search,
    DoubtKind.CONFIGURED_WAS_SOONER: for_training.more_trials,
    DoubtKind.UNKNOWN_COMMUNICATION: for_predictions.time_network,
    DoubtKind.FAR_BEYOND: for_predictions.time_it,
    DoubtKind.UNMEASURED_BATCH: for_predictions.time_it,
    DoubtKind.SYNTHETIC_SPEED: for_predictions.time_it,
    DoubtKind.NO_STEP_IN_SCALE: for_predictions.time_it,
    DoubtKind.SPEED_CEILING: for_predictions.time_it,
    DoubtKind.POOR_FIT: for_predictions.time_it,
    DoubtKind.UNTESTED_CHANGE: _saying("Only a run on such hardware, or at such a batch, can tell."),
    DoubtKind.UNKNOWN_DEVICE: _saying("Add both devices' speeds to config/devices.yaml, or give a compute speedup."),
    DoubtKind.INDIVISIBLE_BATCH: _saying("List only device counts that divide the batch in `what_if.devices`."),
    DoubtKind.IMPOSSIBLE_LAYOUT: _saying("Check the model's heads and layers, or ask about another layout."),
    DoubtKind.NOT_MEASURED: _saying("Measure a few layouts on this hardware, as `layout: auto` does."),
    DoubtKind.BEYOND_CRITICAL_BATCH: for_predictions.smaller_global_batch,
    DoubtKind.UNEXPLAINED_MFU: _saying("Ask the table's authors which FLOPs and which peak they counted."),
    DoubtKind.DIVIDED_MODEL: _saying(
        "Only a run can tell: add the counts that you need to the experiment's `devices`."
    ),
}
