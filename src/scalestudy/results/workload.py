"""What one fit of step times explains. Runs with equal keys differ only in their devices and their batch."""

import hashlib
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from scalestudy.core.budgets import IN_EPOCHS, IN_TOKENS
from scalestudy.core.cell import Cell
from scalestudy.core.keys import Algorithm
from scalestudy.results.speed import Unit

# Every field of a cell parts workloads, a new one too, unless it is listed here.
_VARIED_BY_THE_FIT = ("layout", "global_batch", "simulated_devices", "accumulation", "tensor_parallel")
_HOW_LONG_IT_RAN = ("measure", "seed", "steps", "seconds", "untimed_steps", *IN_EPOCHS, *IN_TOKENS)
_COSTING_NO_TIME = (
    *("lr", "momentum", "beta2", "weight_decay", "weight_decay_on", "label_smoothing"),
    *("schedule", "decay_factor", "decay_power", "hosts"),
)
_HOW_OUTPUT_IS_READ = ("metrics", "metrics_scope", "accuracy_unit", "log_rank")
_ELSEWHERE_IN_THE_KEY = (
    *("sync", "worker_per_node", "code_digest", "tokens_per_sample"),
    *("dataset_digest", "augmentation", "classes", "channels"),
)
_LEFT_OUT = {*_VARIED_BY_THE_FIT, *_HOW_LONG_IT_RAN, *_COSTING_NO_TIME, *_HOW_OUTPUT_IS_READ, *_ELSEWHERE_IN_THE_KEY}


class LanguageWork(NamedTuple):
    """What a series of a built-in engine's language model computes, and how it divides each layer."""

    sequence_length: int
    tensor_parallel: int  # The series' own, also on a baseline that runs without it.
    recomputes: bool

    @property
    def layout_words(self) -> list[str]:
        words = [f"tensor_parallel={self.tensor_parallel}"] if self.tensor_parallel > 1 else []
        return [*words, "recompute=full"] if self.recomputes else words


@dataclass(frozen=True)
class Computation:
    """All that decides one device's speed at a batch, apart from its data and its device model."""

    settings: Hashable
    label: str = field(default="", compare=False)
    # Two of the settings, which published speeds must share to compare. A command or a table need not state them.
    precision: str = field(default="", compare=False)
    image_size: int | None = field(default=None, compare=False)
    # Only a built-in engine's language model has this.
    language: LanguageWork | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return self.label

    @classmethod
    def of_cell(cls, cell: Cell, model_digest: str, tensor_parallel: int = 0) -> "Computation":
        """`model_digest` is that of the user's code without the sync's file, which one device does not run.

        `tensor_parallel` is that of the cell's series. No fit explains it in a built-in engine, so it parts workloads.
        """
        settings = {name: value for name, value in cell.to_json().items() if name not in _LEFT_OUT}
        language = None
        if cell.engine_spec.is_built_in:
            settings.pop("params", None)  # They are the sync's options.
            switches = [name for name in cell.engine_spec.switches if getattr(cell, name)]
            size = f"{cell.sequence_length} tokens" if cell.sequence_length else f"{cell.image_size}px"
            words = [cell.engine, cell.model, size, cell.precision, cell.optimizer, *switches]
            if cell.clip_norm:
                words.append(f"clip_norm={cell.clip_norm:g}")
            stated = {"precision": cell.precision, "image_size": "" if cell.sequence_length else str(cell.image_size)}
            if cell.sequence_length:
                language = LanguageWork(cell.sequence_length, tensor_parallel or 1, cell.recompute != "none")
                settings["tensor_parallel"] = language.tensor_parallel
                words += language.layout_words
        else:
            words = [cell.model, *cell.env, *cell.command, *cell.params]
            if cell.sequence_length:
                words.append(f"sequence_length={cell.sequence_length}")
            stated = dict(param.split("=", 1) for param in cell.params)
        return replace(cls.stating((*settings.items(), model_digest), " ".join(words), stated), language=language)

    @classmethod
    def stating(cls, settings: Hashable, label: str, stated: Mapping[str, str]) -> "Computation":
        """`stated` may have a `precision` and an `image_size`, as they were typed."""
        size = re.match(r"\d+", stated.get("image_size", ""))
        return cls(settings, label, stated.get("precision", ""), int(size[0]) if size else None)


class DataKind(StrEnum):
    SYNTHETIC = "synthetic data"
    REAL = "real data"
    PROGRAMS_OWN = "the program's own data"
    UNSTATED = "unstated data"


@dataclass(frozen=True)
class Data:
    kind: DataKind
    which: str = ""  # The dataset's name; a text's vocabulary; and where that is timed, the augmentation.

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
