"""What each candidate's trials gave."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from scalestudy.analysis.convergence import NOT_MEASURED, NOT_REACHED, REACHED
from scalestudy.core.cell import COMMAND, TUNABLE, Cell
from scalestudy.plan.tuning import Candidate, Searches
from scalestudy.study.axes import UNKNOWN

_COLUMNS = (
    *TUNABLE,
    *("status", "val_accuracy", "val_loss", "target_status", "samples_to_target", "seconds_to_target"),
    *("winner", "note", "cells", "family"),
)


def recipe_of(cell: Cell) -> dict[str, Any]:
    if cell.engine == COMMAND:
        return {"lr": cell.lr or None, "augmentation": UNKNOWN, "warmup_epochs": cell.warmup_epochs or None}
    return {key: getattr(cell, key) for key in TUNABLE}


def tuning_table(tuning: Searches, axes: Sequence[str], statuses: dict[str, str]) -> pd.DataFrame:
    """A row for each candidate at each point."""
    shown = [axis for axis in axes if axis not in ("recipe", "base_lr", "lr_rule")]
    rows = []
    for search in tuning.searches.values():
        for candidate in search.candidates:
            first, names = candidate.trials[0], [trial.cell.name for trial in candidate.trials]
            rows.append(
                {axis: (first.params | first.axes).get(axis) for axis in shown}
                | recipe_of(first.cell)
                | {figure: candidate.at_end(figure) for figure in ("val_accuracy", "val_loss")}
                | {
                    "status": next((statuses[name] for name in names if statuses[name] != "done"), "done"),
                    "target_status": _target_status(candidate),
                    "samples_to_target": candidate.to_target("samples"),
                    "seconds_to_target": candidate.to_target("train_seconds"),
                    "winner": candidate is search.winner,
                    "note": "; ".join(search.notes(candidate)) if candidate is search.winner else "",
                    "cells": " ".join(names),
                    "family": str(first.family),
                }
            )
    return pd.DataFrame(rows, columns=list(dict.fromkeys([*shown, *_COLUMNS])))


def _target_status(candidate: Candidate) -> str:
    if not (candidate.experiment.target and set(candidate.statuses) <= {"done", "diverged"}):
        return NOT_MEASURED
    return REACHED if candidate.has_reached else NOT_REACHED
