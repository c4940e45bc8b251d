"""What settles a doubt about a clock: a longer window, a quieter machine, other nodes or more repeats."""

import shlex
from dataclasses import replace

from scalestudy.analysis.advice.case import Case
from scalestudy.analysis.advice.changes import Advice, in_experiment
from scalestudy.analysis.advice.own_values import hears, lengthened, rounded
from scalestudy.config.experiments import (
    BuiltInThroughput,
    CommandThroughput,
    ConvergenceExperiment,
)
from scalestudy.study.resolve import DEFAULT_CPUS

_AMPLE_SECONDS = 10  # The window that advice aims at.


def _longer_window(case: Case, factor: float) -> Advice | None:
    experiment, words = case.experiment, "Time for longer."
    if not isinstance(experiment, BuiltInThroughput | CommandThroughput):
        return None
    if experiment.seconds:
        return case.set(words, seconds=rounded(experiment.seconds * factor))
    is_stopped_for_it = not isinstance(experiment, CommandThroughput) or experiment.is_ended_by_probe
    if is_stopped_for_it and "steps" not in experiment.model_fields_set:
        return case.set(words, seconds=_AMPLE_SECONDS * 3)
    if is_stopped_for_it or hears(experiment, "steps"):
        return case.set(words, steps=int(rounded(experiment.steps * factor)))
    return None


def short_window(case: Case) -> Advice:
    experiment, factor = case.experiment, _AMPLE_SECONDS / min(case.wanted("timed_seconds"))
    if isinstance(experiment, ConvergenceExperiment) and experiment.lengths and hears(experiment, "epochs"):
        factor /= 3  # Such runs cost far more.
        length_key = experiment.budget_keys.length
        keys = {length_key: lengthened(experiment, experiment.lengths, factor)}
        if experiment.tune and experiment.tune.lengths:
            keys["tune"] = {length_key: lengthened(experiment, experiment.tune.lengths, factor)}
        return case.set("Train for longer, with a target to match.", **keys)
    if isinstance(experiment, CommandThroughput) and experiment.is_ended_by_probe and not _sets_window(experiment):
        return Advice("Have the program run for longer: it ended before ten seconds were timed.")
    return _longer_window(case, factor) or Advice("Have the program run for longer: ten seconds of steps, or more.")


def _sets_window(experiment: CommandThroughput) -> bool:
    return bool(experiment.model_fields_set & {"steps", "seconds"})


def wide_spread(case: Case) -> Advice:
    return _longer_window(case, 3) or case.again("Run them again while nothing else runs.")


def busy_machine(case: Case) -> Advice:
    if _has_whole_nodes(case) or not case.study.slurm.model_fields_set:
        return case.again("Run them again while nothing else runs.")
    return on_whole_nodes(case)


def _has_whole_nodes(case: Case) -> bool:
    exclusive = case.study.slurm.exclusive
    return not isinstance(case.experiment, ConvergenceExperiment) if exclusive is None else exclusive


def on_whole_nodes(case: Case) -> Advice:
    if case.study.slurm.exclusive:
        return case.again("Run them again, now that each cell takes whole nodes.")
    return case.again("Give each cell whole nodes, and run them again.", slurm={"exclusive": True})


def one_at_a_time(case: Case) -> Advice:
    if case.study.slurm.one_at_a_time:
        return case.again("Run them again, now that cells take turns on the network.")
    return case.again("Have cells take turns on the network, and run them again.", slurm={"one_at_a_time": True})


def _excluding(case: Case) -> dict[str, list[str]]:
    """The `slurm` section without the doubted nodes. sbatch heeds only the last --exclude, so it has the old too."""
    flags = [flag for line in case.study.slurm.sbatch_flags for flag in shlex.split(line)]
    excluded = [flag.removeprefix("--exclude=") for flag in flags if flag.startswith("--exclude=")]
    excluded += [
        str(node).partition(".")[0] for doubt in case.of_kind for key, node in doubt.wanted if key == "exclude"
    ]
    flags = [shlex.quote(flag) for flag in flags if not flag.startswith("--exclude=")]
    return {"sbatch_flags": [*flags, f"--exclude={','.join(dict.fromkeys(excluded))}"]}


def other_nodes(case: Case) -> Advice:
    changes = in_experiment(case.name, repeats=2 * case.experiment.repeats)
    return Advice("Add repeats on other nodes.", changes | {"slurm": _excluding(case)})


def without_sick_nodes(case: Case) -> Advice:
    if case.wanted("exclude"):
        return case.again("Leave those nodes out, tell the site, and run the cells again.", slurm=_excluding(case))
    return case.again("Find what slows it, and run the cells again.")


def new_label(case: Case) -> Advice:
    label = f"{case.study.hardware.label or 'local'}-2"
    return Advice("Measure afresh in one place, on one kind of device and network.", {"hardware": {"label": label}})


def more_repeats(case: Case) -> Advice:
    return case.set("Add repeats.", repeats=case.experiment.repeats + 2)


def higher_cap(case: Case) -> Advice:
    return case.set("Allow more repeats.", max_repeats=2 * max(case.wanted("max_repeats")))


def more_cores(case: Case) -> Advice:
    hardware = case.study.hardware
    cores = 2 * (hardware.cpus_per_device or DEFAULT_CPUS[hardware.device])
    words = "Give each device more cores, or try the dataset's `resize` or `stage`."
    if case.experiment.is_command:
        words = "Give each device more cores, and the program's DataLoader more workers."
    return Advice(words, {"hardware": {"cpus_per_device": cores}})


def baseline_again(case: Case) -> Advice:
    cells = tuple(dict.fromkeys(cell for doubt in case.doubts for cell in doubt.cells))
    return replace(case.again("Run the baseline again while nothing else runs."), reruns=(cells,))
