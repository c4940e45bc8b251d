"""What one training job is: a frozen record, its JSON and its name."""

import hashlib
import json
import re
from dataclasses import MISSING, dataclass, fields
from functools import cached_property
from typing import Any

from scalestudy.core.engines import ENGINES, EngineSpec
from scalestudy.core.measures import Measure

# Raise by hand when a change to training or timing makes stored results incomparable with new ones.
PROTOCOL = 1

SYNTHETIC = "synthetic"
NO_SYNC = "none"
SERVER_SYNCS = ("ps", "ps-async", "ps-2bit")
NETWORK = "network"  # In place of a model's name, in a cell that times only the sync's path.
TUNABLE = ("lr", "augmentation", "warmup_epochs")  # The fields that tuning chooses.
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
    classes: int
    dataset_digest: str
    hardware_label: str
    device: str
    cpus_per_device: int
    layout: tuple[int, ...]  # The number of devices on each node.
    sync: str
    global_batch: int
    seed: int
    lr: float  # The peak learning rate, after `lr_rule`.
    untimed_steps: int
    worker_per_node: bool = False
    steps: int = 0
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
    def batch_per_device(self) -> int:
        return self.global_batch // (self.devices * self.passes)

    @property
    def needs_whole_machine(self) -> bool:
        """A simulation has no timings to protect, so on one CPU device it can run beside others."""
        return not self.simulated_devices or self.device == "gpu" or self.devices > 1

    @property
    def worker_devices(self) -> list[range]:
        """For each worker process, the devices that it drives, numbered across the whole cell."""
        counts = self.layout if self.worker_per_node else (1,) * self.devices
        return [range(sum(counts[:worker]), sum(counts[: worker + 1])) for worker in range(len(counts))]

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
