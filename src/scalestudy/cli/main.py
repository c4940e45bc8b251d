"""The `scalestudy` command."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from scalestudy import __version__
from scalestudy.data.dataset import DEFAULT_QUALITY
from scalestudy.errors import StudyError


def _up_to(most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and 1 <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text} is not a whole number from 1 to {most}")
        return int(text)

    return parse


def _add_pack(pack: argparse.ArgumentParser) -> None:
    pack.add_argument("source", metavar="SOURCE", help="a folder, a manifest, an archive, arrays, a .rec, or a name")
    pack.add_argument("out", metavar="OUT", type=Path)
    pack.add_argument("--resize", metavar="N", type=_up_to(8192), help="the shorter side; by default each image's own")
    pack.add_argument(
        "--quality", metavar="Q", type=_up_to(100), default=DEFAULT_QUALITY, help="of the JPEGs that it writes"
    )
    pack.add_argument("--skip-bad", action="store_true", help="leave out and count the images that cannot be read")
    pack.add_argument("--root", metavar="DIR", type=Path, help="where a manifest's paths start; by default its folder")
    pack.add_argument("--threads", metavar="N", type=_up_to(1024), help="by default one for each core")
    pack.add_argument("--mirror", metavar="URL", help="another address to download a named dataset from")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scalestudy",
        description="Measure how training scales over devices. In a study folder, `snakemake --cores all` runs it.",
    )
    parser.add_argument("--version", action="version", version=f"scalestudy {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("init", help="make a study folder").add_argument("folder", metavar="DIR", type=Path)
    _add_pack(commands.add_parser("pack", help="write any dataset as RecordIO: OUT/<split>.rec, .idx and classes.txt"))

    def study_command(name: str, text: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=text, description=text)
        command.add_argument(
            "--configfile", type=Path, action="append", default=[], help="the study, if not config/config.yaml"
        )
        return command

    study_command("plan", "check the config, and list the cells that would run and what they can cost").add_argument(
        "--profile", choices=["local", "slurm"], help="what to check them against; by default SLURM, if it answers"
    )
    status = study_command("status", "list every cell and how it stands")
    status.add_argument("--summary", action="store_true", help="only the counts and the report's path")
    rerun = study_command("rerun", "mark cells to be run again by the next snakemake")
    rerun.add_argument(
        "cells",
        metavar="CELL",
        nargs="+",
        help="a name, the start of one, or axis=value; values for different axes must all match",
    )
    rerun.add_argument("--cancel", action="store_true", help="take the marks back")
    study_command("report", "write the tables and the report from the cells that have finished")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    if arguments.command == "init":
        from scalestudy.cli.init import init

        return init(arguments.folder)
    if arguments.command == "pack":
        from scalestudy.cli.pack import pack

        return pack(arguments)

    from scalestudy.cli import commands
    from scalestudy.plan.state import Plan
    from scalestudy.study.load import load_study

    study = Plan(load_study(arguments.configfile))
    match arguments.command:
        case "plan":
            commands.plan(study, arguments.profile)
        case "status":
            commands.status(study, arguments.summary)
        case "rerun":
            commands.rerun(study, arguments.cells, arguments.cancel)
        case "report":
            commands.report(study)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        _run(arguments)
    except BrokenPipeError:  # As under `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except (StudyError, OSError) as error:
        print(f"scalestudy: {error}", file=sys.stderr)
        return 1
    except UnicodeEncodeError as error:
        print(f"scalestudy: this locale cannot write {error.object!a}; set LC_ALL=C.UTF-8", file=sys.stderr)
        return 1
    return 0
