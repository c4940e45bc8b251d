"""Turns what is wrong with a config into lines that name the key and the mend."""

import difflib
import reprlib
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from scalestudy.config import schema

_EXAMPLES = {
    "name": "name: my-study",
    "experiments": "experiments: {speed: {measure: throughput, model: alexnet}}",
    "measure": "measure: throughput (or convergence, or network)",
    "command": "command: python train.py --batch {batch_per_device}",
    "source": "source: mnist-5k",
    "lr": "lr: [0.01, 0.03, 0.1]",
}
# What other tools call these keys.
_SYNONYMS = {
    **{"learning_rate": "lr", "batch_size": "batch", "gpus": "devices", "kvstore": "sync", "wd": "weight_decay"},
    **{"nag": "nesterov", "amp": "precision", "dtype": "precision", "eval_every": "validations_per_epoch"},
    **{
        "milestones": "decay_epochs",
        "warmup": "warmup_epochs",
        "poly": "polynomial",
        "tuning": "tune",
        "pytorch": "torch",
    },
}


def unknown(kind: str, value: str, known: Iterable[str], where: str = "") -> str:
    choices = sorted(known)
    word = value.lower()
    close = difflib.get_close_matches(_SYNONYMS.get(word, word), choices, n=1, cutoff=0.7)
    if close:
        mend = f'did you mean "{close[0]}"?'
    elif len(choices) <= 30:
        mend = f"choose from {', '.join(choices)}"
    else:
        mend = f"the nearest are {', '.join(difflib.get_close_matches(word, choices, n=5, cutoff=0))}"
    return f'unknown {kind} "{value}"{where}; {mend}'


def describe(error: ErrorDetails) -> str:
    path = [str(part) for part in error["loc"] if not isinstance(part, int) and part != schema.EVERY_MODEL]
    return f"{'.'.join(part for part in path if part != '[key]')}: {_problem(error, path)}"


def _problem(error: ErrorDetails, path: list[str]) -> str:
    value = error["input"]
    context: dict[str, Any] = error.get("ctx", {})
    match error["type"]:
        case "extra_forbidden":
            return _unknown_key(path)
        case "missing" | "too_short":
            return f"required; add a line such as `{_EXAMPLES[path[-1]]}`"
        case "value_error":
            return str(context["error"])
        case "literal_error" if isinstance(value, str):
            return unknown("value", value, context["expected"].replace(" or ", ", ").replace("'", "").split(", "))
        case _ if value is None:
            return "has no value; give one, or remove the key"
        case "model_type" | "dict_type":
            return f"needs `key: value` lines indented below it, not {reprlib.repr(value)}"
    problem = f"{error['msg'].replace('Input should', 'should')}, not {reprlib.repr(value)}"
    if isinstance(value, list):
        return f"{problem}; it takes one value here"
    if isinstance(value, str) and "," in value:
        return f"{problem}; write a list as [1, 2], and a number without commas"
    if path[-1] in ("val_accuracy", "parity_margin", "val_fraction", "test_fraction", "least_efficiency"):
        return f"{problem}; write a fraction, such as 0.95 for 95%"
    return problem


def _unknown_key(path: list[str]) -> str:
    sections: dict[str, type[BaseModel]] = {
        "hardware": schema.Hardware,
        "slurm": schema.Slurm,
        "engines": schema.Engine,
        "datasets": schema.Dataset,
        "experiments": schema.Experiment,
        "what_if": schema.WhatIf,
    }
    if len(path) == 4:
        return unknown("key", path[-1], (schema.Tune if path[2] == "tune" else schema.Target).model_fields)
    section = schema.Study if len(path) == 1 else sections[path[0]]
    for home, other in sections.items():
        if path[-1] in other.model_fields:
            return f"unknown key here; it belongs under `{home}`" + (
                "" if home in ("hardware", "slurm", "what_if") else ", in an entry"
            )
    return unknown("key", path[-1], section.model_fields)
