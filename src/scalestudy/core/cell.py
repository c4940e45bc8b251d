"""What one training job is: a frozen record, its JSON and its name."""

import hashlib
import json
import re
from dataclasses import MISSING, dataclass, fields
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

from scalestudy.core.budgets import IN_EPOCHS, IN_TOKENS, BudgetKeys
from scalestudy.core.engines import ENGINES, EngineSpec
from scalestudy.core.measures import Measure
from scalestudy.core.mesh import Mesh, replicas

# Raise by hand when a change to training or timing makes stored results incomparable with new ones.
PROTOCOL = 1

SYNTHETIC = "synthetic"
NO_SYNC = "none"
AUTO = "auto"  # Among a command's metrics: the probe, and any format that is recognised.
SERVER_SYNCS = ("ps", "ps-async", "ps-2bit")
NETWORK = "network"  # In place of a model's name, in a cell that times only the sync's path.
TUNABLE = ("lr", "augmentation", "warmup_epochs", "warmup_tokens")  # The fields of the recipe that tuning chooses.
NAME_PATTERN = r"[A-Za-z0-9_.-]+-[0-9a-f]{12}"


@dataclass(frozen=True, kw_only=True)
class Cell:
    """All that decides the result of one training job, and nothing else.

    A field's default is its neutral value, which the name leaves out. A new field therefore needs a default that
    means "as before", and a default here never changes. What users get by default is in `config/`.
    """

    protocol: int
    measure: str  # The value of a `Measure`.
    engine: str
    engine_version: str
    model: str
    image_size: int
    channels: int
    classes: int  # For a language model, the size of its vocabulary.
    dataset_digest: str
    hardware_label: str
    device: str
    cpus_per_device: int
    layout: tuple[int, ...]  # The number of devices on each node.
    sync: str
    global_batch: int  # 0 for a command whose batch only the program knows.
    seed: int
    lr: float  # The peak learning rate, after `lr_rule`.
    untimed_steps: int
    worker_per_node: bool = False
    steps: int = 0
    seconds: float = 0.0  # How long a throughput cell is timed, in place of a number of `steps`.
    epochs: float = 0.0
    momentum: float = 0.0
    weight_decay: float = 0.0
    schedule: str = "constant"
    warmup_epochs: float = 0.0
    gpu_type: str = ""
    constraint: str = ""
    optimizer: str = "sgd"
    weight_decay_on: str = "all"
    label_smoothing: float = 0.0
    augmentation: str = "none"
    precision: str = "fp32"
    decay_epochs: tuple[float, ...] = ()
    decay_factor: float = 0.0
    decay_power: float = 0.0
    validations_per_epoch: int = 1
    simulated_devices: int = 0  # If set, the real devices stand in, one pass after another, for this many.
    channels_last: bool = False
    compile: bool = False
    code_digest: str = ""  # The digest of the user's own files.
    command: tuple[str, ...] = ()  # The words of a command, with their placeholders.
    params: tuple[str, ...] = ()  # Each as name=value: a command's as typed, and a sync's options as JSON.
    metrics: tuple[str, ...] = ()
    metrics_scope: str = ""
    tokens_per_sample: int = 0
    accuracy_unit: str = "fraction"
    message_bytes: tuple[int, ...] = ()  # The sizes that a network cell times.
    # These three are 0 unless they are declared.
    accumulation: int = 0
    sequence_length: int = 0
    tensor_parallel: int = 0
    env: tuple[str, ...] = ()  # A command's variables, each as name=value, with their placeholders.
    log_rank: str = ""  # The rank whose output is read: a number, or `last`.
    workdir: str = ""  # Where a command starts, from the study folder.
    architecture: tuple[str, ...] = ()  # The shape of a built-in decoder, each size as name=value in JSON.
    tokens: float = 0.0  # The length of a language model's run, in place of `epochs`.
    warmup_tokens: float = 0.0
    decay_tokens: tuple[float, ...] = ()
    validations: int = 0  # In the whole of a run whose length is in `tokens`.
    recompute: str = "none"
    clip_norm: float = 0.0
    beta2: float = 0.999
    sizing: str = ""  # In a trial of `batch: max`, the measure of the cells that it tries a batch for.
    memory_limit_bytes: int = 0  # What each CPU device of such a trial may hold, or of one of `layout: auto`.
    tries_layout: bool = False  # Whether it is a probe or a trial of `layout: auto`.
    hosts: tuple[str, ...] = ()  # The nodes that it must run on, if it is there to judge them.

    @property
    def engine_spec(self) -> EngineSpec:
        return ENGINES[self.engine]

    @property
    def measures_throughput(self) -> bool:
        return self.measure == Measure.THROUGHPUT

    @property
    def measures_convergence(self) -> bool:
        return self.measure == Measure.CONVERGENCE

    @property
    def measures_network(self) -> bool:
        return self.measure == Measure.NETWORK

    @property
    def budget_keys(self) -> BudgetKeys:
        return IN_TOKENS if self.tokens else IN_EPOCHS

    @property
    def length(self) -> float:
        """How long it trains, in the unit of its `budget_keys`. `warmup` and `decays` are in that unit too."""
        return self.tokens or self.epochs

    @property
    def warmup(self) -> float:
        return self.warmup_tokens or self.warmup_epochs

    @property
    def decays(self) -> tuple[float, ...]:
        return self.decay_tokens or self.decay_epochs

    @property
    def is_probed(self) -> bool:
        return AUTO in self.metrics

    @property
    def trains_language_model(self) -> bool:
        """Whether a built-in engine trains one. A command may have a `sequence_length`, but its model is not known."""
        return self.engine_spec.is_built_in and self.sequence_length > 0

    @property
    def has_own_model(self) -> bool:
        return self.engine_spec.is_built_in and ":" in self.model

    @property
    def has_own_sync(self) -> bool:
        return self.engine_spec.is_built_in and ":" in self.sync

    @property
    def options(self) -> dict[str, Any]:
        """The options of the cell's sync. A command has none, as its params are its own."""
        if not self.engine_spec.is_built_in:
            return {}
        pairs = [param.split("=", 1) for param in self.params]
        return {name: json.loads(value) for name, value in pairs}

    @property
    def keeps_weights(self) -> bool:
        """Whether the cell can be resumed, and is scored by a job of its own. A command does neither."""
        return self.measures_convergence and self.engine_spec.is_built_in

    @property
    def uses_mpi(self) -> bool:
        return self.engine_spec.uses_mpi and len(self.worker_devices) > 1

    @property
    def has_servers(self) -> bool:
        return bool(self.engine_spec.server_module) and self.sync in SERVER_SYNCS

    @property
    def framework(self) -> str:
        """The engine whose Python the cell needs. A command may borrow one, which its `engine_version` then names."""
        return self.engine if self.engine_spec.is_built_in else self.engine_version.partition(" ")[0]

    @property
    def devices(self) -> int:
        """The number of real devices, without simulated ones."""
        return sum(self.layout)

    @property
    def passes(self) -> int:
        """How many simulated devices each real one stands in for."""
        return self.simulated_devices // self.devices or 1

    @property
    def passes_per_step(self) -> int:
        """The micro-batches that a real device takes in a step: those of each device that it stands in for."""
        return self.passes * (self.accumulation or 1)

    @cached_property
    def mesh(self) -> Mesh:
        """How a built-in engine's real devices divide into copies, shards and tensor-parallel ranks."""
        return Mesh.of(self.layout, self.sync, self.tensor_parallel, self.options.get("shards", 0))

    @property
    def divides_model(self) -> bool:
        """Whether each worker of a built-in engine holds only a part of the model."""
        return self.engine_spec.is_built_in and self.mesh.parts > 1

    @property
    def batch_per_device(self) -> int:
        """The micro-batch."""
        return self.global_batch // (replicas(self.devices, self.tensor_parallel) * self.passes_per_step)

    @property
    def needs_whole_machine(self) -> bool:
        """A simulation has no timings to protect, so on one CPU device it can run beside others."""
        return not self.simulated_devices or self.device == "gpu" or self.devices > 1

    @cached_property
    def first_devices(self) -> list[int]:
        """The number of each node's first device, and at the end the number of devices."""
        return list(accumulate(self.layout, initial=0))

    @cached_property
    def worker_devices(self) -> list[range]:
        """For each worker process, the devices that it drives, numbered across the whole cell."""
        bounds = self.first_devices if self.worker_per_node else range(self.devices + 1)
        return [range(start, stop) for start, stop in pairwise(bounds)]

    @cached_property
    def name(self) -> str:
        digest = hashlib.sha256(json.dumps(self.to_json(), sort_keys=True).encode()).hexdigest()
        devices, sync = (self.simulated_devices, "simulated") if self.simulated_devices else (self.devices, self.sync)
        model, sync = (re.sub(r"[^A-Za-z0-9_.-]+", "_", word)[:60] for word in (self.model, sync))
        return f"{model}-d{devices}-b{self.global_batch}-{sync}-s{self.seed}-{digest[:12]}"

    def to_json(self) -> dict[str, Any]:
        """The fields that are not at their neutral values."""
        values = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if field.default is MISSING or value != field.default:
                # 5 and 5.0 are one setting, and must be one name.
                values[field.name] = float(value) if field.type is float else value
        return values

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Cell":
        tuples: dict[str, Any] = {key: tuple(value) for key, value in values.items() if isinstance(value, list)}
        return cls(**values | tuples)
