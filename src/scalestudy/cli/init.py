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


def run(arguments: argparse.Namespace) -> None:
    init(arguments.folder)


def init(folder: Path) -> None:
    """Write the files that the folder lacks. None that it has is changed."""
    files = {"Snakefile": _SNAKEFILE, ".gitignore": "results/\n.snakemake/\nscalestudy-driver-*.log\n"}
    files |= {name: (WORKFLOW / name).read_text(encoding="utf-8") for name in _COPIED}
    snakefile = folder / "Snakefile"
    if snakefile.is_file() and b"scalestudy" not in snakefile.read_bytes():
        raise StudyError(f"{folder} has the Snakefile of another workflow; choose another folder")
    missing = {name: text for name, text in files.items() if not (folder / name).exists()}
    if not missing:
        raise StudyError(f"{folder} is a study folder already, and was left as it is")
    for name, text in files.items():
        if name in missing:
            write_text(folder / name, text)
            print(f"wrote {folder / name}")
        else:
            print(f"kept  {folder / name}")
    our_snakemake = str(Path(sys.executable).with_name("snakemake"))
    snakemake = "snakemake" if shutil.which("snakemake") == our_snakemake else shlex.quote(our_snakemake)
    print(f"Edit config/config.yaml, then: cd {shlex.quote(str(folder))} && {snakemake} --cores all")
