"""What `engine: command` must satisfy. A setting that never reaches the program would label its results falsely."""

import re
from collections.abc import Iterator

from scalestudy.config.refusals import unknown
from scalestudy.config.schema import Experiment
from scalestudy.engines.command import metrics, placeholders
from scalestudy.engines.command.metrics import MLPERF, SPEED
from scalestudy.engines.command.placeholders import LABELS, OF_CELL, OF_PROCESS

# The program has its own recipe. A param may have one of these names.
_OF_RECIPES = [
    "image_size",
    "optimizer",
    "momentum",
    "weight_decay",
    "weight_decay_on",
    "label_smoothing",
    "precision",
    "channels_last",
    "compile",
    "schedule",
    "decay_epochs",
    "decay_factor",
    "decay_power",
    "validations_per_epoch",
]
_OF_ENGINES = (*_OF_RECIPES, "augmentation", "simulate", "ps_workers", "checkpoint_seconds", "continuations")
# What a param may not be called, since it becomes a column of the tables. A test holds this true.
TAKEN = re.compile(
    r"experiment|hardware|engine|scaling|batch|base_lr|lr_rule|recipe|augmentation|cells?|status|measure|role|basis|unit"
    r"|series|family|repeats.*|baseline.*|time_baseline|is_.*|has_.*|listed|tuned|tuning_note|note|clock|work|synthetic"
    r"|classes|channels|parameters|hosts|layout|transport|rdma_available|job_id|exclusive|unreliable|attempt|device_model"
    r"|(val|test|peak|input|parity|noise)_.*|.*_(seconds|to_target|factor|low|high|holds|fails)|samples_per_second"
    r"|target(_status|_metric|_value)?|parity|reached|diverged|met_at_once|winner|speedup|efficiency|of_synthetic"
    r"|accuracy_difference|throughput_speedup|critical_batch|least_samples|y_helped|code_digest|bytes_per_step"
    r"|algorithm|contest|rank|ranked_by|verdict|splits_update|slowest_.*|workload|data_kind|task|bytes_per_second"
    r"|link_gbits|scenario|low|high|naive_.*|held_out_.*|settled_by|cost|device_hours|speedup_over_configured"
)
_PLACEHOLDERS = (*OF_CELL, *OF_PROCESS, *LABELS)


def is_free(option: str) -> bool:
    """Whether a sync's option may have this name."""
    return not (option in (*_PLACEHOLDERS, *_OF_ENGINES) or TAKEN.fullmatch(option))


def command_problems(experiment: Experiment) -> Iterator[str]:
    if len(experiment.engine) > 1:
        yield "engine: a command has keys of its own, so give it an experiment of its own"
        return
    for key in _OF_ENGINES:
        if key in experiment.model_fields_set:
            mend = (
                f"write `params: {{{key}: ...}}`, and {{{key}}} in the command" if key in _OF_RECIPES else "remove it"
            )
            yield f"{key}: has no effect on a command; {mend}"
    if experiment.command is None:
        yield "command: required; add a line such as `command: python train.py --batch {batch_per_device}`"
    else:
        yield from _word_problems(experiment, experiment.command)
        yield from _unused_problems(experiment, placeholders.used_in(experiment.command))
    yield from _metrics_problems(experiment)


def _word_problems(experiment: Experiment, words: list[str]) -> Iterator[str]:
    if marks := [word for word in words if re.fullmatch(r"[|&;<]+|\d?>.*", word)]:
        yield f"command: no shell runs it, so {marks[0]} would be an argument; put such lines in a script"
    if re.match(r"\w+=", words[0]):
        yield f"command: no shell runs it; to set a variable, write `env {words[0]} ...`"
    for name in experiment.params:
        if not re.fullmatch(r"[A-Za-z_]\w*", name) or name in _PLACEHOLDERS or TAKEN.fullmatch(name):
            yield f"params.{name}: this name is taken, or is not of letters, digits and underscores; choose another"
    known = {*_PLACEHOLDERS, *experiment.params}
    for name in sorted(placeholders.used_in(words) - known):
        yield f"command: {unknown('placeholder', name, known)} (For the text {{{name}}}, double the braces.)"
    for name in sorted(placeholders.used_in(words) & {*LABELS, "epochs"} - experiment.model_fields_set):
        yield f"{name}: the command has {{{name}}}; give it a value"
    if "steps" in placeholders.used_in(words) and experiment.measure != "throughput":
        yield "command: {steps} is only for `measure: throughput`; use {epochs}, or a param"


def _unused_problems(experiment: Experiment, used: set[str]) -> Iterator[str]:
    tune, given = experiment.tune, experiment.model_fields_set
    needs = {f"params.{name}": name for name in experiment.params}
    needs |= {key: key for key in LABELS if len(getattr(experiment, key)) > 1}
    needs |= {"epochs": "epochs"} if len(experiment.epochs or []) > 1 else {}
    needs |= {key: key for key in ("lr", "warmup_epochs") if key in given}
    needs |= {"lr_rule": "lr"} if len(experiment.lr_rule) > 1 else {}
    needs |= {f"tune.{key}": key for key in ("lr", "warmup_epochs") if tune and getattr(tune, key)}
    for key, name in needs.items():
        if name not in used:
            yield f"{key}: the command has no {{{name}}}, so the program would never hear of it"
    if tune and tune.augmentation:
        yield "tune.augmentation: has no effect on a command; remove it"
    if "lr" in used and not (experiment.lr or tune):
        yield "lr: the command has {lr}; give it a value"
    tunes_batch = tune and experiment.target and not (tune.batch and [tune.batch] == list(experiment.batch.values()))
    batch_varies = "strong" in experiment.scaling or experiment.global_batch or tunes_batch
    if (batch_varies or max(map(len, experiment.batch.values()), default=0) > 1) and not used & {
        "batch_per_device",
        "global_batch",
    }:
        yield "batch: its list, `scaling`, `global_batch` or `tune` varies it; pass it on with {batch_per_device}"
    elif "batch" not in given and not used & {"batch_per_device", "global_batch"}:
        yield "batch: say what batch the program gives each device, or pass it on with {batch_per_device}"


def _metrics_problems(experiment: Experiment) -> Iterator[str]:
    try:
        groups = metrics.groups_of(experiment.metrics)
    except re.error as error:
        yield f"metrics: {error.pattern!r} is no regular expression ({error}); write it in single quotation marks"
        return
    if not experiment.metrics:
        yield "metrics: required; give a pattern such as 'speed (?P<samples_per_second>[0-9.]+)', or mlperf"
        return
    yield from (f"metrics: {unknown('group', name, metrics.GROUPS)}" for name in sorted(groups - {*metrics.GROUPS}))
    for pattern in experiment.metrics:
        if pattern != MLPERF and not metrics.groups_of([pattern]):
            yield f"metrics: '{pattern}' has no named group, such as (?P<{SPEED}>[0-9.]+)"
    if SPEED in groups and experiment.metrics_scope is None:
        yield "metrics_scope: required, as a guess would be wrong by a factor of N; write `job` or `device`"
    if experiment.unit == "tokens" and "step" in groups and SPEED not in groups and not experiment.tokens_per_sample:
        yield "tokens_per_sample: required, to get from steps to tokens"
    told = placeholders.used_in(experiment.command or []) & {"devices", "devices_per_node", "global_batch"}
    if experiment.processes == "per_node" and "step" in groups and SPEED not in groups and not told:
        yield "command: a step's samples grow with the devices, so tell a `per_node` program {devices_per_node}"
    if experiment.tokens_per_sample and experiment.unit != "tokens":
        yield "tokens_per_sample: only for `unit: tokens`"
    wanted = {SPEED, "step"} if experiment.measure == "throughput" else {"val_accuracy", "val_loss"}
    if experiment.target and experiment.measure == "convergence":
        wanted = set(experiment.target.model_dump(exclude_none=True))
    elif experiment.measure == "convergence" and not experiment.tune:
        wanted.add("test_accuracy")
    if MLPERF not in experiment.metrics and wanted and not groups & wanted:
        yield f"metrics: this experiment needs a group named {' or '.join(sorted(wanted))}"
