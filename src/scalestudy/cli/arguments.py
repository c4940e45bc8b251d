"""The arguments of the `scalestudy` command. It imports little, so that `--help` is quick."""

import argparse
import contextlib
from collections.abc import Callable
from pathlib import Path

from scalestudy import __version__
from scalestudy.core.defaults import PARITY_MARGIN
from scalestudy.tasks.images.dataset import DEFAULT_QUALITY


def _up_to(most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and 1 <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text} is not a whole number from 1 to {most}")
        return int(text)

    return parse


def _between(low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if low <= float(text) <= high:
                return float(text)
        raise argparse.ArgumentTypeError(f"{text} is not a number from {low:g} to {high:g}")

    return parse


def _several(parse: Callable[[str], object]) -> Callable[[str], list[object]]:
    def parse_list(text: str) -> list[object]:
        values = [parse(part.strip()) for part in text.split(",")]
        return list(dict.fromkeys(values))

    return parse_list


def _count_or_fewest(text: str) -> int | None:
    return None if text == "fewest" else _up_to(10**5)(text)


def _add_what_if(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("what if", "Each of the first six takes a list with commas, as in 64,128.")
    factor = _between(1e-4, 1e4)
    for flag, metavar, parse, text in (
        ("--devices", "N", _up_to(10**5), "by default the measured counts, and twice and four times the largest"),
        ("--compute-speedup", "X", factor, "devices that compute X times as fast"),
        ("--device", "NAME", str, "K80, P40, P100, V100, A100, H100, H200, or one of your own"),
        ("--network-speedup", "X", factor, "a network between nodes that is X times as fast"),
        ("--network-gbits", "X", factor, "a network of this rate; needs a study's network cell"),
        ("--batch", "N", _up_to(10**9), "another batch for each device of the baseline"),
    ):
        group.add_argument(flag, metavar=metavar, type=_several(parse), action="extend", default=[], help=text)
    group.add_argument("--devices-per-node", metavar="N", type=_up_to(10**5), help="by default the most on one node")
    group.add_argument("--measured-on", metavar="NAME", help="the measured device, if the figures do not name it")
    group.add_argument("--devices-file", metavar="FILE", type=Path, help="more devices, if not in config/devices.yaml")
    command.add_argument("--decimal", choices=[".", ","], metavar="MARK", help=". or , where the numbers leave it open")
    command.add_argument(
        "--baseline-devices",
        metavar="N",
        type=_count_or_fewest,
        default=1,
        help="the count that a table's speedups are over: 1, another, or `fewest` for each series' own",
    )


def _add_audit(audit: argparse.ArgumentParser) -> None:
    audit.add_argument("tables", metavar="TABLE", nargs="+", type=Path, help="CSV, of speeds or of accuracies by batch")
    audit.add_argument("--out", metavar="DIR", type=Path, required=True)
    audit.add_argument("--baseline-batch", metavar="N", type=_up_to(10**9), help="for parity; by default the smallest")
    audit.add_argument(
        "--parity-margin",
        metavar="X",
        type=_between(1e-6, 0.2),
        default=PARITY_MARGIN,
        help="a fraction; by default %(default)s",
    )
    _add_what_if(audit)


def _add_compare(compare: argparse.ArgumentParser) -> None:
    compare.add_argument(
        "a", metavar="A", help="a report's folder or study.h5, a study's name or config, or a hardware label"
    )
    compare.add_argument("b", metavar="B", help="the same, for what may be slower")
    compare.add_argument(
        "--tolerance", metavar="X", type=_between(0, 0.99), default=0, help="a slowdown to let pass, as a fraction"
    )
    compare.add_argument("--out", metavar="DIR", type=Path, help="for comparison.csv and comparison.html")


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


def parser_for_all() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scalestudy",
        description="Measure how training scales over devices. In a study folder, `snakemake --cores all` runs it.",
    )
    parser.add_argument("--version", action="version", version=f"scalestudy {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, handler: str, text: str, reads_study: bool = False) -> argparse.ArgumentParser:
        """`handler` is MODULE:FUNCTION in this package. It is imported only when its command is run."""
        command = commands.add_parser(name, help=text, description=text)
        command.set_defaults(handler=handler)
        if reads_study:
            command.add_argument(
                "--configfile", type=Path, action="append", default=[], help="the study, if not config/config.yaml"
            )
        return command

    init = add_command("init", "init:run", "make a study folder")
    init.add_argument("folder", metavar="DIR", type=Path)

    pack = add_command("pack", "pack:pack", "write any dataset as RecordIO: OUT/<split>.rec, .idx and classes.txt")
    _add_pack(pack)

    text = "check the config, and list the cells that would run and what they can cost"
    plan = add_command("plan", "commands:show_plan", text, reads_study=True)
    plan.add_argument(
        "--profile", choices=["local", "slurm"], help="what to check them against; by default SLURM, if it answers"
    )

    status = add_command("status", "commands:status", "list every cell and how it stands", reads_study=True)
    status.add_argument("--summary", action="store_true", help="only the counts and the report's path")

    rerun = add_command("rerun", "commands:rerun", "mark cells to be run again by the next snakemake", reads_study=True)
    rerun.add_argument(
        "cells",
        metavar="CELL",
        nargs="+",
        help="a name, the start of one, or axis=value; values for different axes must all match",
    )
    rerun.add_argument("--cancel", action="store_true", help="take the marks back")

    text = "write the tables and the report from the cells that have finished"
    add_command("report", "commands:report", text, reads_study=True)

    text = "print as CSV what more or faster devices, or another network or batch, would do"
    predict = add_command("predict", "published:predict", text, reads_study=True)
    predict.add_argument(
        "tables", metavar="TABLE", nargs="*", type=Path, help="CSV of speeds; by default the study here"
    )
    _add_what_if(predict)

    audit = add_command("audit", "published:audit", "analyse someone else's table, and say what its claim leaves out")
    _add_audit(audit)

    text = "set two studies side by side; the exit status is 3 if B is slower beyond the noise"
    compare = add_command("compare", "compare:compare", text, reads_study=True)
    _add_compare(compare)
    return parser
