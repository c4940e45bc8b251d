"""`scalestudy measure`: makes a study of one command, and runs it."""

import argparse
import hashlib
import math
import os
import shlex
from pathlib import Path
from typing import Any

import yaml

from scalestudy.cli.found_hardware import hardware_for
from scalestudy.cli.goal_arguments import full_run_without_dataset
from scalestudy.cli.init import missing_files
from scalestudy.cli.run import run_study
from scalestudy.config.load import DEFAULT_CONFIG, SITE_FILE, validate
from scalestudy.config.yaml_files import read_yaml
from scalestudy.core.errors import StudyError
from scalestudy.core.files import write_text
from scalestudy.core.words import counted

NAME = "measure"
_PASSED_ON = (
    *("repeats", "seconds", "steps", "metrics", "processes"),
    *("batch", "accumulation", "sequence_length", "tensor_parallel"),
)
_CODE_SUFFIXES = (".py", ".sh", ".yaml", ".yml", ".toml")  # Other files that a command names may be its data or output.
_WRITTEN = Path(".measured")  # Has the digest of the config as it was written here.
_HEADER = """\
# yaml-language-server: $schema=config.schema.json
# Made by `scalestudy measure`. README.md here lists every key.
# Edit it, and use `scalestudy run` in the study folder: the cells that have finished are kept.
"""


def run(arguments: argparse.Namespace) -> int:
    folder: Path = arguments.out
    if folder.exists() and not folder.is_dir():
        raise StudyError(f"{folder} is a file; give --out a folder for the study")
    study = study_of(arguments)
    validate(study)
    _write_folder(folder, _HEADER + yaml.safe_dump(study, sort_keys=False, width=math.inf, allow_unicode=True))
    hardware, counts = study["hardware"], ", ".join(map(str, sorted(arguments.devices)))
    device = "a GPU" if hardware["device"] == "gpu" else f"{counted(hardware['cpus_per_device'], 'CPU core')}"
    print(f"Devices: {counts}, each {device}. The study is in {folder / DEFAULT_CONFIG}.", flush=True)
    return run_study(folder, arguments.profile, flags=[], start_in=folder)


def study_of(arguments: argparse.Namespace) -> dict[str, Any]:
    words: list[str] = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not words:
        raise StudyError("give the command at the end, as in `scalestudy measure --devices 1,2 -- python train.py`")
    folder = arguments.out.resolve()
    code = [Path(word) for word in words if word.endswith(_CODE_SUFFIXES) and os.path.isfile(word)]  # noqa: PTH113
    experiment = {
        "measure": "throughput",
        "engine": "command",
        "model": _label(words, code),
        "command": shlex.join(words),
        "workdir": os.path.relpath(Path.cwd(), folder),
        "code": [os.path.relpath(path.resolve(), folder) for path in code],
        "devices": sorted(arguments.devices),
        "baseline_devices": min(arguments.devices),
    }
    experiment |= {name: getattr(arguments, name) for name in _PASSED_ON if getattr(arguments, name)}
    if arguments.trace:
        experiment["profile"] = True
    slurm = {name: getattr(arguments, name) for name in ("partition", "account") if getattr(arguments, name)}
    site = read_yaml(folder / SITE_FILE) if (folder / SITE_FILE).exists() else None
    site = site if isinstance(site, dict) else {}
    return {
        "name": NAME,
        "hardware": hardware_for(arguments, arguments.partition or site.get("partition"), site.get("cluster")),
        **({"slurm": slurm} if slurm else {}),
        "experiments": {"speed": experiment},
        "what_if": {"price_per_device_hour": arguments.price} if arguments.price else {},
        **_goal(arguments),
    }


def _goal(arguments: argparse.Namespace) -> dict[str, Any]:
    """The config's `goal`, if the flags give one."""
    full_run = full_run_without_dataset(arguments)
    if full_run is None:
        return {}
    names = (full_run.unit, "dataset_samples", "dataset_tokens", "runs")
    given = {name: getattr(arguments, name) for name in names if getattr(arguments, name)}
    return {"goal": {name: int(value) if value % 1 == 0 else value for name, value in given.items()}}


def _label(words: list[str], code: list[Path]) -> str:
    """The name of its script, or of its module, or else of its program."""
    scripts = [path.stem for path in code if path.suffix in (".py", ".sh")]
    modules = words[words.index("-m") + 1 :] if "-m" in words else []
    return next(filter(None, [*scripts, *modules, Path(words[0]).name]), "command")


def _write_folder(folder: Path, config: str) -> None:
    """A config is replaced only if this command wrote it, and nobody has edited it since."""
    path, written = folder / DEFAULT_CONFIG, folder / _WRITTEN
    if path.exists() and path.read_bytes() != config.encode():
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        if not written.exists() or written.read_text() != digest:
            raise StudyError(
                f"{path} is a study of your own, which this would replace; use `scalestudy run` in {folder}, or give "
                "--out another folder"
            )
    for name, text in missing_files(folder).items():
        if Path(name) != DEFAULT_CONFIG:
            write_text(folder / name, text)
    write_text(path, config)
    write_text(written, hashlib.sha256(config.encode()).hexdigest())
