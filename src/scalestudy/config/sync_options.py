"""A sync's options, and what an experiment must satisfy to run it."""

import ast
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scalestudy.config.command_validation import is_free
from scalestudy.config.refusals import unknown
from scalestudy.config.schema import Experiment
from scalestudy.core.errors import StudyError
from scalestudy.sync.catalogue import SYNCS, kind_of
from scalestudy.tasks.images.model_names import own_file

_MAY_BE_ZERO = ("penalty",)


def options_of(experiment: Experiment, sync: str) -> dict[str, list[Any]]:
    """The values of those `params` that the sync names. One of the project's has its defaults too."""
    if own_file(sync):
        names, _, takes_any = _signature(sync)
        return {key: list(map(_parsed, texts)) for key, texts in experiment.params.items() if takes_any or key in names}
    return {
        key: [type(default)(_parsed(text)) for text in experiment.params.get(key, [])] or [default]
        for key, default in kind_of(sync).options.items()
    }


def _parsed(text: str) -> Any:
    for kind in (int, float):
        try:
            return number if math.isfinite(number := kind(text)) else text
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text, text)


def _signature(sync: str) -> tuple[list[str], list[str], bool]:
    """The options of a user's class, those without a default, and whether it may take any other.

    The file is only parsed, as it may import what the driver lacks.
    """
    path, _, name = sync.rpartition(":")
    try:
        body = ast.parse(Path(path).expanduser().read_bytes()).body
    except OSError as error:
        raise StudyError(f"{path} cannot be read: {error.strerror}") from error
    except (SyntaxError, ValueError) as error:
        raise StudyError(f"{path} is not valid Python: {error}") from error
    classes = {node.name: node for node in body if isinstance(node, ast.ClassDef)}
    if name not in classes:
        raise StudyError(unknown("class", name, classes, f" in {path}") if classes else f"{path} defines no class")
    line = [classes.pop(name)]
    for found in line:  # It and its bases in this file.
        for node in found.body:
            if isinstance(node, ast.FunctionDef) and node.name == "__init__":
                return _options(node.args, sync)
        line += [classes.pop(base) for base in map(ast.unparse, found.bases) if base in classes]
    return [], [], True


def _options(arguments: ast.arguments, sync: str) -> tuple[list[str], list[str], bool]:
    plain = [one.arg for one in arguments.posonlyargs + arguments.args]
    if len(plain) < 2 and not arguments.vararg:
        raise StudyError(f"{sync} must take the worker first: `def __init__(self, worker, ...)`")
    keywords = dict(zip((one.arg for one in arguments.kwonlyargs), arguments.kw_defaults, strict=True))
    required = plain[2 : len(plain) - len(arguments.defaults)] + [key for key, value in keywords.items() if not value]
    return [*plain[2:], *keywords], required, bool(arguments.kwarg)


def sync_problems(experiment: Experiment) -> Iterator[str]:
    taken: set[str] = set()
    for sync in experiment.sync:
        if own_file(sync):
            try:
                names, required, takes_any = _signature(sync)
            except StudyError as error:
                yield f"sync: {error}"
                names, required, takes_any = [], [], True
            yield from (f"params: {sync} needs `{key}`" for key in required if key not in experiment.params)
            taken |= {*names, *(experiment.params if takes_any else ())}
        elif ".py" in sync or ":" in sync:
            yield f'sync: write a sync of your own as FILE.py:CLASS, not as "{sync}"'
        elif sync not in SYNCS:
            yield f"sync: {unknown('value', sync, SYNCS)}"
        else:
            taken |= SYNCS[sync].options.keys()
            yield from _option_problems(experiment, sync)
        yield from _pair_problems(experiment, sync)
    for key, texts in experiment.params.items():
        if key not in taken:
            yield "params: " + (unknown("option", key, taken) if taken else f"no sync here has options; remove `{key}`")
        elif not is_free(key):
            yield f"params.{key}: a column of the tables has this name; call the option something else"
        elif len(set(map(_parsed, texts))) < len(texts):
            yield f"params.{key}: a value is listed twice; list it once"


def _option_problems(experiment: Experiment, sync: str) -> Iterator[str]:
    for key, default in SYNCS[sync].options.items():
        whole = isinstance(default, int)
        for value in map(_parsed, experiment.params.get(key, [str(default)])):
            if type(value) not in (int, type(default)) or value < 0 or (value == 0 and key not in _MAY_BE_ZERO):
                least = "of 0 or more" if key in _MAY_BE_ZERO else "above 0"
                yield f"params.{key}: {sync} needs a {'whole ' * whole}number {least}, not {value}"
            elif key == "k" and experiment.measure == "throughput" and experiment.steps % value:
                yield (
                    f"steps: {sync} sends once in {value} steps, so {experiment.steps} would misjudge its speed; "
                    f"time a multiple of {value}"
                )


def _pair_problems(experiment: Experiment, sync: str) -> Iterator[str]:
    kind, apart = kind_of(sync), "give it an experiment of its own"
    for engine in experiment.engine:
        if engine not in kind.engines:
            yield f"sync: {sync} runs only on {' and '.join(kind.engines)}, not on {engine}; {apart}"
    for model in experiment.model:
        if not re.fullmatch(kind.models, model) or (own_file(model) and kind.models != ".*"):
            yield f"sync: {sync} is for AlexNet, VGG and lenet, not for {model}; {apart}"
    for optimizer in experiment.optimizer:
        if optimizer not in kind.optimizers:
            yield f"sync: {sync} takes the optimizer {' or '.join(kind.optimizers)}, not {optimizer}; {apart}"
    if "fp16" in experiment.precision and not kind.scales_loss:
        yield f"sync: {sync} has no loss scaling, which `precision: fp16` needs; use fp32, or bf16 on torch"
    if any(experiment.compile) and sync == "hybrid":
        yield f"sync: {sync} cannot be compiled; {apart}"
    if experiment.simulate and sync not in ("allreduce", "ps"):
        yield f"sync: a simulation sums its devices' gradients, which is not what {sync} does; use real devices"
