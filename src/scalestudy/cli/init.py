"""`scalestudy init`: makes a study folder."""

import argparse
import shlex
import shutil
import sys
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.core.files import write_text
from scalestudy.installation import WORKFLOW

_SNAKEFILE = """\
# The rules come with the installed scalestudy, and are upgraded with it. The study is in config/config.yaml.
from scalestudy.installation import SNAKEFILE


include: SNAKEFILE


# Snakemake does not take the default target from an included file.
rule study:
    default_target: True
    input:
        rules.all.input,
"""
_MADE = {"Snakefile": _SNAKEFILE, ".gitignore": "results/\n.snakemake/\nscalestudy-driver-*.log\n"}
_COPIED = (
    "config/config.yaml",
    "config/config.schema.json",
    "config/README.md",
    "profiles/default/config.yaml",
    "config/studies/cifar10-large-batch.yaml",
    "config/studies/fashion-mnist.yaml",
    "config/studies/inception-109x.yaml",
    "config/studies/own-command.yaml",
    "config/studies/resnet50-torch.yaml",
    "examples/ddp_train.py",
    "examples/mxnet-2016.csv",
    "examples/top_k.py",
    "slurm/config.yaml",
    "slurm/site.yaml",
    "slurm/driver.sbatch",
)
# A study folder of version 0.1.0 lacks these, and is whole all the same.
_LATER_EXAMPLES = (
    "config/studies/acceptance.yaml",
    "config/studies/gpt.yaml",
    "config/studies/llama3-8b.yaml",
    "config/studies/llm-tiny.yaml",
    "examples/gpt_train.py",
    "examples/trainer_train.py",
    "slurm/allocation/config.yaml",
    "slurm/sites/frontier.yaml",
    "slurm/sites/lumi.yaml",
    "slurm/sites/perlmutter.yaml",
    "slurm/sites/stampede3.yaml",
)


def run(arguments: argparse.Namespace) -> None:
    init(arguments.folder)


def missing_files(folder: Path) -> dict[str, str]:
    """The text of each file of a study folder that this one lacks, by its name."""
    snakefile = folder / "Snakefile"
    if snakefile.is_file() and b"scalestudy" not in snakefile.read_bytes():
        raise StudyError(f"{folder} has the Snakefile of another workflow; choose another folder")
    files = _MADE | {name: (WORKFLOW / name).read_text(encoding="utf-8") for name in (*_COPIED, *_LATER_EXAMPLES)}
    return {name: text for name, text in files.items() if not (folder / name).exists()}


def init(folder: Path) -> None:
    """Write the files that the folder lacks. None that it has is changed."""
    missing = missing_files(folder)
    if missing.keys() <= {*_LATER_EXAMPLES}:
        raise StudyError(f"{folder} is a study folder already, and was left as it is")
    for name in (*_MADE, *_COPIED, *_LATER_EXAMPLES):
        if name in missing:
            write_text(folder / name, missing[name])
            print(f"wrote {folder / name}")
        else:
            print(f"kept  {folder / name}")
    ours = str(Path(sys.executable).with_name("scalestudy"))
    command = "scalestudy" if shutil.which("scalestudy") == ours else shlex.quote(ours)
    print(f"Edit config/config.yaml, then: cd {shlex.quote(str(folder))} && {command} run")
