"""What `engine: command` must satisfy. A setting that never reaches the program would label its results falsely."""

import re
from collections.abc import Iterator

from scalestudy.config.experiments import CommandConvergence, CommandExperiment, CommandThroughput
from scalestudy.config.refusals import missing, unknown
from scalestudy.core.keys import AXES_OF_EVERY_TABLE
from scalestudy.engines.command import metrics, placeholders
from scalestudy.engines.command.metrics import MLPERF, SPEED
from scalestudy.engines.command.placeholders import LABELS, OF_CELL, OF_PROCESS

_PLACEHOLDERS = (*OF_CELL, *OF_PROCESS, *LABELS)
RESERVED_PARAMS = {*_PLACEHOLDERS, *AXES_OF_EVERY_TABLE}  # What no param of a command or a sync may be called.


def command_problems(experiment: CommandExperiment) -> Iterator[str]:
    if len(experiment.engine) > 1:
        yield "engine: a command has keys of its own, so give it an experiment of its own"
        return
    used = placeholders.used_in(experiment.command or [])
    if experiment.command is None:
        yield f"command: {missing(type(experiment), 'command')}"
    else:
        yield from _shell_problems(experiment.command)
        yield from _placeholder_problems(experiment, used)
        yield from _unheard_problems(experiment, used)
        yield from _batch_problems(experiment, used)
    yield from _metrics_problems(experiment, used)


def _shell_problems(words: list[str]) -> Iterator[str]:
    operators = [word for word in words if re.fullmatch(r"[|&;<]+|\d?>.*", word)]
    if operators:
        yield f"command: no shell runs it, so {operators[0]} would be an argument; put such lines in a script"
    if re.match(r"\w+=", words[0]):
        yield f"command: no shell runs it; to set a variable, write `env {words[0]} ...`"


def _placeholder_problems(experiment: CommandExperiment, used: set[str]) -> Iterator[str]:
    """Each placeholder of the command must have a value."""
    for name in experiment.params:
        if name in RESERVED_PARAMS or not re.fullmatch(r"[A-Za-z_]\w*", name):
            yield f"params.{name}: this name is taken, or is not of letters, digits and underscores; choose another"
    known = {*_PLACEHOLDERS, *experiment.params}
    for name in sorted(used - known):
        yield f"command: {unknown('placeholder', name, known)} (For the text {{{name}}}, double the braces.)"
    without_default = {*LABELS, "epochs"} & type(experiment).model_fields.keys()
    for name in sorted((used & without_default) - experiment.model_fields_set):
        yield f"{name}: the command has {{{name}}}; give it a value"
    if "lr" in used and not (experiment.lr or experiment.tune):
        yield "lr: the command has {lr}; give it a value"
    if "steps" in used and not isinstance(experiment, CommandThroughput):
        yield "command: {steps} is only for `measure: throughput`; use {epochs}, or a param"
    if "epochs" in used and not isinstance(experiment, CommandConvergence):
        yield "command: {epochs} is only for `measure: convergence`; use {steps}, or a param"


def _unheard_problems(experiment: CommandExperiment, used: set[str]) -> Iterator[str]:
    for key, placeholder in _needed_placeholders(experiment):
        if placeholder not in used:
            yield f"{key}: the command has no {{{placeholder}}}, so the program would never hear of it"
    if experiment.tune and experiment.tune.augmentation:
        yield "tune.augmentation: has no effect on a command; remove it"


def _needed_placeholders(experiment: CommandExperiment) -> Iterator[tuple[str, str]]:
    """The keys that must reach the program, each with its placeholder. One label or length may merely describe it."""
    for name in experiment.params:
        yield f"params.{name}", name
    for key in (*LABELS, "epochs"):
        if len(getattr(experiment, key, None) or []) > 1:
            yield key, key
    for key in ("lr", "warmup_epochs"):
        if key in experiment.model_fields_set:
            yield key, key
    if len(experiment.lr_rule) > 1:
        yield "lr_rule", "lr"
    for key in ("lr", "warmup_epochs"):
        if experiment.tune and getattr(experiment.tune, key):
            yield f"tune.{key}", key


def _batch_problems(experiment: CommandExperiment, used: set[str]) -> Iterator[str]:
    if used & {"batch_per_device", "global_batch"}:
        return
    if _batch_varies(experiment):
        yield "batch: its list, `scaling`, `global_batch` or `tune` varies it; pass it on with {batch_per_device}"
    elif "batch" not in experiment.model_fields_set:
        yield "batch: say what batch the program gives each device, or pass it on with {batch_per_device}"


def _batch_varies(experiment: CommandExperiment) -> bool:
    batch_lists = list(experiment.batch.values())
    if "strong" in experiment.scaling or experiment.global_batch or any(len(batches) > 1 for batches in batch_lists):
        return True
    # With a target, tuning tries other batches, unless it is given only the experiment's own.
    return bool(experiment.tune and experiment.target and [experiment.tune.batch] != batch_lists)


def _metrics_problems(experiment: CommandExperiment, used: set[str]) -> Iterator[str]:
    if not experiment.metrics:
        yield "metrics: required; give a pattern such as 'speed (?P<samples_per_second>[0-9.]+)', or mlperf"
        return
    try:
        groups = metrics.groups_of(experiment.metrics)
    except re.error as error:
        yield f"metrics: {error.pattern!r} is no regular expression ({error}); write it in single quotation marks"
        return
    except (RecursionError, OverflowError):
        yield "metrics: a pattern has too many nested brackets, or too large a count; write a simpler one"
        return
    for name in sorted(groups - set(metrics.GROUPS)):
        yield f"metrics: {unknown('group', name, metrics.GROUPS)}"
    for pattern in experiment.metrics:
        if pattern != MLPERF and not metrics.groups_of([pattern]):
            yield f"metrics: '{pattern}' has no named group, such as (?P<{SPEED}>[0-9.]+)"
    yield from _speed_problems(experiment, groups, used)
    wanted = _wanted_groups(experiment)
    if MLPERF not in experiment.metrics and wanted and not groups & wanted:
        yield f"metrics: this experiment needs a group named {' or '.join(sorted(wanted))}"


def _speed_problems(experiment: CommandExperiment, groups: set[str], used: set[str]) -> Iterator[str]:
    """What the program prints must be enough to work out the whole job's speed."""
    if SPEED in groups and experiment.metrics_scope is None:
        yield "metrics_scope: required, as a guess would be wrong by a factor of N; write `job` or `device`"
    is_timed_by_steps = "step" in groups and SPEED not in groups
    if is_timed_by_steps and experiment.unit == "tokens" and not experiment.tokens_per_sample:
        yield "tokens_per_sample: required, to get from steps to tokens"
    knows_its_size = used & {"devices", "devices_per_node", "global_batch"}
    if is_timed_by_steps and experiment.processes == "per_node" and not knows_its_size:
        yield "command: a step's samples grow with the devices, so tell a `per_node` program {devices_per_node}"
    if experiment.tokens_per_sample and experiment.unit != "tokens":
        yield "tokens_per_sample: only for `unit: tokens`"


def _wanted_groups(experiment: CommandExperiment) -> set[str]:
    """The experiment has no result unless its patterns have one of these groups."""
    if isinstance(experiment, CommandThroughput):
        return {SPEED, "step"}
    if experiment.target:
        return set(experiment.target.model_dump(exclude_none=True))
    if experiment.tune:
        return {"val_accuracy", "val_loss"}
    return {"val_accuracy", "val_loss", "test_accuracy"}
