"""The keys of a study's config, with their defaults. config/README.md says how to choose their values."""

import re
import shlex
import unicodedata
from collections import Counter
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from scalestudy.core.cell import COMMAND
from scalestudy.core.defaults import LEAST_EFFICIENCY, OWN_DEVICE, PARITY_MARGIN
from scalestudy.tasks.images.dataset import DEFAULT_QUALITY

EVERY_MODEL = "*"
RESERVED_NAMES = ("cells", "data", "logs")  # The other folders under results/.

_OWN_FLAGS = {
    "account partition qos constraint exclusive": "use the key of that name",
    "time": "use an experiment's time_limit_minutes",
    "mem mem-per-cpu mem-per-gpu": "use an experiment's memory_gb",
    "nodes ntasks ntasks-per-node ntasks-per-gpu cpus-per-task cpus-per-gpu": "use `devices` and `hardware`",
    "gres gpus gpus-per-node gpus-per-task": "use `devices` and `gpu_type`",
    "job-name comment output error export chdir parsable clusters array no-requeue wrap": "remove it",
}

T = TypeVar("T")


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"needs a number, but YAML reads this value as {str(value).lower()}")
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _distinct(values: list[Any]) -> list[Any]:
    if not values:
        raise ValueError("the list is empty; give at least one value")
    value, count = Counter(values).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{value} is listed {count} times; list it once, and use `repeats` for more runs")
    return values


def _by_model(value: Any) -> Any:
    return value if isinstance(value, dict) else {EVERY_MODEL: value}


def _by_device(value: Any) -> Any:
    return value if isinstance(value, dict) else {OWN_DEVICE: value}


def _folder_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name)
    if not re.fullmatch(r"\w[\w .-]{0,99}", name) or name.lower() in RESERVED_NAMES:
        raise ValueError(
            "it names a folder under results/: use up to 100 letters, digits, spaces, dots, dashes and underscores, "
            f"and none of the names {', '.join(RESERVED_NAMES)}"
        )
    return name


def _word(text: str) -> str:
    if text.split() != [text]:
        raise ValueError(f'"{text}" must be one word, without spaces')
    return text


def _shell_words(text: str) -> str:
    shlex.split(text)  # Raises if a quotation mark is not closed.
    return text


def _words(value: Any) -> Any:
    return (
        shlex.split(value)
        if isinstance(value, str)
        else list(map(_as_typed, value))
        if isinstance(value, list)
        else value
    )


def _as_typed(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _sbatch_flags(text: str) -> str:
    for word in shlex.split(text):
        if not word.startswith("--"):
            raise ValueError(f'"{word}" is not a long flag; write each as --name or --name=value')
        name = word[2:].partition("=")[0]
        if mend := next((mend for flags, mend in _OWN_FLAGS.items() if name in flags.split()), None):
            raise ValueError(f"--{name} is set by scalestudy; {mend}")
    return text


Whole = Annotated[int, BeforeValidator(_no_boolean)]
Real = Annotated[float, BeforeValidator(_no_boolean), Field(allow_inf_nan=False)]
Count = Annotated[Whole, Field(ge=1, le=10**9)]
DeviceCount = Annotated[Whole, Field(ge=1, le=10**5)]
Seed = Annotated[Whole, Field(ge=0, le=10**9)]
Positive = Annotated[Real, Field(gt=0)]
NotNegative = Annotated[Real, Field(ge=0)]
Factor = Annotated[Real, Field(ge=1e-4, le=1e4)]
Fraction = Annotated[Real, Field(gt=0, lt=1)]
Text = Annotated[str, Field(min_length=1)]
Lines = Annotated[list[Text], BeforeValidator(_listed)]
Word = Annotated[str, AfterValidator(_word)]
Share = Annotated[Real, Field(ge=0, lt=1)]
Rule = Literal["none", "sqrt", "linear"]
Augmentation = Literal["none", "light", "medium", "strong", "heavy"]
# An axis takes one value or a list; some also take one of these for each model.
Axis = Annotated[list[T], BeforeValidator(_listed), AfterValidator(_distinct)]
AxisByModel = Annotated[dict[str, Axis[T]], BeforeValidator(_by_model)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Hardware(Section):
    label: Text | None = None  # Part of every cell's name. Required for GPUs.
    device: Literal["cpu", "gpu"] = "cpu"
    devices_per_node: DeviceCount | None = None  # Unset: every cell is on one node.
    cpus_per_device: Count | None = None  # Unset: 1 on CPUs, and 4 to feed a GPU.
    oversubscribe: bool = False  # Allows more devices than the machine has; such timings are marked unreliable.


class Engine(Section):
    python: Text | None = None  # A site's own interpreter, in place of the locked environment.
    version: Text | None = None  # The framework's version in that interpreter, if not the locked one.


class Slurm(Section):
    """A site's settings. Only `gpu_type` and `constraint` choose hardware, so only they are in a cell's name."""

    account: Word | None = None
    partition: Word | None = None
    cpu_partition: Word | None = None  # For packing, if `partition` takes only jobs with a GPU.
    qos: Word | None = None
    constraint: Word | None = None
    gpu_type: Word | None = None
    exclusive: bool | None = None  # Unset: throughput cells take whole nodes, and others share.
    interface: Word | None = None  # Unset: MPI chooses, and a parameter server takes the route between the nodes.
    mpi: Word = "pmi2"  # srun's --mpi.
    sbatch_flags: Annotated[list[Annotated[Text, AfterValidator(_sbatch_flags)]], BeforeValidator(_listed)] = Field(
        default=[]
    )
    setup: Lines = Field(default=[])  # Shell lines, run before each worker.
    container: Annotated[Text, AfterValidator(_shell_words)] | None = None  # Put before each worker's command.


class Dataset(Section):
    source: Text  # A name from the catalogue, or a path.
    root: Text | None = None  # Where a manifest's paths start. Unset: its own folder.
    folder: Text | None = None  # Holds the source's files, so that nothing is downloaded.
    mirror: Text | None = None  # Another address to download them from.
    val_fraction: Fraction = 0.1  # Each only for a source without that split.
    test_fraction: Fraction = 0.2
    split_seed: Seed = 0
    val_as_test: bool | None = None  # Tests on the source's validation split, and carves another. Unset: for ImageNet.
    resize: Annotated[Whole, Field(ge=1, le=8192)] | None = None  # The shorter side, when it is packed.
    quality: Annotated[Whole, Field(ge=1, le=100)] = DEFAULT_QUALITY
    skip_bad: bool = False
    stage: Text | None = None  # A folder on each node's own disk, to train from.
    pack_minutes: Count | None = None  # The time limit of its SLURM job. `plan.requests` has the default.
    classes: Annotated[Whole, Field(ge=2, le=2**24)] | None = None  # Only for synthetic. Unset: the model's own.
    channels: Annotated[Whole, Field(ge=1, le=3)] | None = None  # The same, for a model that takes any.


class Target(Section):
    val_accuracy: Annotated[Real, Field(gt=0, le=1)] | None = None
    val_loss: Positive | None = None

    def is_met(self, accuracy: float, loss: float) -> bool:
        return accuracy >= self.val_accuracy if self.val_accuracy else loss <= (self.val_loss or 0)


class Tune(Section):
    """Every combination of the candidates is tried at every point."""

    lr: Axis[Positive]
    lr_rule: Rule = "none"  # Moves the candidates with the global batch. A winner is used as it is.
    augmentation: Axis[Augmentation] | None = None
    warmup_epochs: Axis[NotNegative] | None = None
    batch: Axis[Count] | None = None  # For the baseline, beside its own. Unset: half and twice that.
    goal: Literal["target", "accuracy"] = "target"  # Without a target, or if none meets it, accuracy decides.
    unchanged: bool | None = None  # Adds a series with the baseline's recipe. Unset: if `global_batch` is set.
    repeats: Count = 1
    seed: Seed = 1_000_000


class Experiment(Section):
    measure: Literal["throughput", "convergence", "network"]

    engine: Axis[Literal["mxnet", "torch", "command"]] = Field(default=["mxnet"])
    model: Axis[Text] = Field(default=[COMMAND])  # Required, except for a command.
    code: Lines = Field(default=[])  # Files and folders whose content is part of each cell's name.
    dataset: Axis[Text] = Field(default=["synthetic"])
    image_size: Axis[Count] | None = None  # Unset: the size that the model was designed for.

    devices: Axis[DeviceCount] = Field(default=[1])
    baseline_devices: DeviceCount = 1
    scaling: Axis[Literal["weak", "strong"]] = Field(default=["weak"])
    batch: AxisByModel[Count] = Field(default={EVERY_MODEL: [32]})  # For each device of the baseline.
    global_batch: Axis[Count] | None = None  # Sets the total outright, in place of `scaling`.
    sync: Axis[Text] = Field(default=["allreduce"])
    ps_workers: Literal["per_device", "per_node"] | None = None  # Unset: per_node on GPUs, per_device on CPUs.

    lr: AxisByModel[Positive] | None = None  # At the baseline's global batch. `matrix` has the defaults.
    lr_rule: Axis[Rule] = Field(default=["linear"])
    optimizer: Axis[Literal["sgd", "nesterov", "lars", "adamw"]] = Field(default=["sgd"])
    momentum: Axis[Share] = Field(default=[0.9])  # AdamW's beta1.
    weight_decay: Axis[NotNegative] = Field(default=[0.0])
    weight_decay_on: Literal["all", "weights"] = "all"  # `weights` spares biases and normalisation's scales.
    label_smoothing: Axis[Share] = Field(default=[0.0])
    augmentation: Axis[Augmentation] = Field(default=["none"])
    precision: Axis[Literal["fp32", "fp16", "bf16"]] = Field(default=["fp32"])
    channels_last: Axis[bool] = Field(default=[False])  # Only for torch.
    compile: Axis[bool] = Field(default=[False])

    command: Annotated[list[str], BeforeValidator(_words), Field(min_length=1)] | None = None
    # A command's placeholders, or a sync's options.
    params: dict[str, Axis[Annotated[str, BeforeValidator(_as_typed)]]] = Field(default={})
    processes: Literal["per_device", "per_node"] = "per_device"
    environment: Literal["mxnet", "torch"] | None = None  # Puts that engine's Python first on the command's PATH.
    metrics: Lines = Field(default=[])
    metrics_scope: Literal["job", "device"] | None = None
    unit: Literal["samples", "tokens"] = "samples"
    accuracy_unit: Literal["fraction", "percent"] = "fraction"  # Of those that no % follows.
    tokens_per_sample: Count | None = None

    steps: Count = 20  # Timed steps of a throughput cell.
    untimed_steps: Count = 3  # The first steps, left out of samples_per_second.
    message_bytes: Axis[Annotated[Whole, Field(ge=4, le=2**30)]] = Field(default=[4**power for power in range(5, 14)])

    epochs: Axis[Positive] | None = None
    schedule: Axis[Literal["constant", "step", "cosine", "polynomial"]] = Field(default=["cosine"])
    decay_epochs: Axis[Positive] | None = None  # Of `step`. Unset: after half and three quarters of the epochs.
    decay_factor: Fraction = 0.1  # Of `step`.
    decay_power: Positive = 2  # Of `polynomial`.
    warmup_epochs: Axis[NotNegative] = Field(default=[0.0])
    target: Target | None = None
    parity_margin: Fraction = PARITY_MARGIN
    validations_per_epoch: Annotated[Whole, Field(ge=1, le=1000)] = 1
    tune: Tune | None = None
    simulate: bool = False
    real_devices: DeviceCount = 1  # The most that a simulation runs on.

    repeats: Count = 3
    seed: Seed = 0
    stall_seconds: Positive | None = (
        None  # A worker silent for this long, and for ten of its slowest steps, has stalled.
    )
    startup_seconds: Positive | None = None  # The same limit until its first step has ended.
    checkpoint_seconds: Positive = 300

    time_limit_minutes: Count | None = None  # Of each SLURM job. `plan.requests` has the defaults.
    memory_gb: Positive | None = None  # For each node.
    continuations: Annotated[Whole, Field(ge=0, le=1000)] = 2  # How often a cell may go on after its time limit.

    @property
    def is_command(self) -> bool:
        return COMMAND in self.engine

    @property
    def devices_follow_batch(self) -> bool:
        """Whether each global batch gets as many simulated devices as it has batches."""
        return self.simulate and self.global_batch is not None and "devices" not in self.model_fields_set


class WhatIf(Section):
    """Each combination is predicted, with and without each change. Nothing here runs a cell."""

    devices: Axis[DeviceCount] = Field(default=[])  # Unset: the measured counts, and twice and four times the largest.
    devices_per_node: DeviceCount | None = None  # Unset: the hardware's, or else the most that ran on one node.
    compute_speedup: Axis[Factor] = Field(default=[])
    device: Axis[Text] = Field(default=[])
    measured_on: Text | None = None  # The study's own device, if its recorded name is not known.
    network_speedup: Axis[Factor] = Field(default=[])
    network_gbits: Axis[Positive] = Field(default=[])  # Needs a network cell between nodes.
    batch: Axis[Count] = Field(default=[])
    price_per_device_hour: Annotated[dict[str, Positive], BeforeValidator(_by_device)] = Field(default={})
    least_efficiency: Annotated[Real, Field(gt=0, le=1)] = LEAST_EFFICIENCY


class Study(Section):
    name: Annotated[str, AfterValidator(_folder_name)]
    hardware: Hardware = Hardware()
    slurm: Slurm = Slurm()
    max_device_hours: Positive | None = None
    engines: dict[Literal["mxnet", "torch"], Engine] = Field(default={})
    datasets: dict[str, Dataset] = Field(default={})
    experiments: Annotated[dict[Text, Experiment], Field(min_length=1)]
    what_if: WhatIf | None = None
