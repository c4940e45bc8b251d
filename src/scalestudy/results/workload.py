"""What one fit of step times explains. Runs with equal keys differ only in their devices and their batch."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import StrEnum

from scalestudy.core.cell import Cell
from scalestudy.core.keys import Algorithm
from scalestudy.results.estimate import Unit

# Every field of a cell parts workloads, a new one too, unless it is listed here.
_VARIED_BY_THE_FIT = ("layout", "global_batch", "simulated_devices")
_HOW_LONG_IT_RAN = ("measure", "seed", "steps", "untimed_steps", "epochs", "validations_per_epoch")
_COSTING_NO_TIME = (
    *("lr", "momentum", "weight_decay", "weight_decay_on", "label_smoothing"),
    *("schedule", "warmup_epochs", "decay_epochs", "decay_factor", "decay_power"),
)
_HOW_OUTPUT_IS_READ = ("metrics", "metrics_scope", "accuracy_unit")
_ELSEWHERE_IN_THE_KEY = (
    *("sync", "worker_per_node", "code_digest", "tokens_per_sample"),
    *("dataset_digest", "augmentation", "classes", "channels"),
)
_LEFT_OUT = {*_VARIED_BY_THE_FIT, *_HOW_LONG_IT_RAN, *_COSTING_NO_TIME, *_HOW_OUTPUT_IS_READ, *_ELSEWHERE_IN_THE_KEY}


@dataclass(frozen=True)
class Computation:
    """All that decides one device's speed at a batch, apart from its data and its device model."""

    settings: Hashable
    label: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.label

    @classmethod
    def of_cell(cls, cell: Cell, model_digest: str) -> "Computation":
        """`model_digest` is that of the user's code without the sync's file, which one device does not run."""
        settings = {name: value for name, value in cell.to_json().items() if name not in _LEFT_OUT}
        if cell.engine_spec.is_built_in:
            settings.pop("params", None)  # They are the sync's options.
            switches = [name for name in cell.engine_spec.switches if getattr(cell, name)]
            words = [cell.engine, cell.model, f"{cell.image_size}px", cell.precision, cell.optimizer, *switches]
        else:
            words = [cell.model, *cell.command, *cell.params]
        return cls((*settings.items(), model_digest), " ".join(words))


class DataKind(StrEnum):
    SYNTHETIC = "synthetic data"
    REAL = "real data"
    PROGRAMS_OWN = "the program's own data"
    UNSTATED = "unstated data"


@dataclass(frozen=True)
class Data:
    kind: DataKind
    which: str = ""  # The dataset's name; and where that is timed, its augmentation.

    def __str__(self) -> str:
        return f"{self.kind} ({self.which})" if self.which else str(self.kind)


@dataclass(frozen=True)
class WorkloadKey:
    computation: Computation
    algorithm: Algorithm
    data: Data
    unit: Unit

    @property
    def digest(self) -> str:
        """Stands for the key in a table, where a label would not part two models of one name."""
        identity = self.computation.settings, self.algorithm, self.data, self.unit
        return hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]
