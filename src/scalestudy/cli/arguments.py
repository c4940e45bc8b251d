"""The arguments of the `scalestudy` command. It imports little, so that `--help` is quick."""

import argparse
import re
from pathlib import Path

from scalestudy import __version__
from scalestudy.cli.argument_types import add_column, between, several, up_to
from scalestudy.cli.goal_arguments import add_goal
from scalestudy.cli.layout_arguments import add_advise, add_wanted
from scalestudy.core.defaults import ONE_OR_FEWEST, PARITY_MARGIN, PLACEMENT_NOISE
from scalestudy.tasks.images.choices import LABEL_ORIGINS
from scalestudy.tasks.images.dataset import DEFAULT_QUALITY


def _count_or_fewest(text: str) -> int | None:
    return None if text == "fewest" else up_to(10**5)(text)


def _target(text: str) -> dict[str, float]:
    match = re.fullmatch(r"(val_accuracy) *>?= *(.+)|(val_loss) *<?= *(.+)", text)
    if match is None:
        raise argparse.ArgumentTypeError(f"{text} is no target such as val_accuracy=0.75 or val_loss=2.2")
    if match[1]:
        return {match[1]: between(1e-9, 1)(match[2])}
    return {match[3]: between(1e-9, 1e9)(match[4])}


def _add_what_if(command: argparse.ArgumentParser, baseline_devices: int | None = ONE_OR_FEWEST) -> None:
    group = command.add_argument_group("what if", "Each of the first six takes a list with commas, as in 64,128.")
    factor = between(1e-4, 1e4)
    for flag, metavar, parse, text in (
        ("--devices", "N", up_to(10**5), "by default the measured counts, and twice and four times the largest"),
        ("--compute-speedup", "X", factor, "devices that compute X times as fast"),
        ("--device", "NAME", str, "another GPU, such as V100, A100-80GB or H100, or one of your own"),
        ("--network-speedup", "X", factor, "a network between nodes that is X times as fast"),
        ("--network-gbits", "X", factor, "a network of this rate; needs a study's network cell"),
        ("--batch", "N", up_to(10**9), "another batch for each device of the baseline"),
    ):
        group.add_argument(flag, metavar=metavar, type=several(parse), action="extend", default=[], help=text)
    group.add_argument("--devices-per-node", metavar="N", type=up_to(10**5), help="by default the most on one node")
    group.add_argument("--measured-on", metavar="NAME", help="the measured device, if the figures do not name it")
    group.add_argument("--devices-file", metavar="FILE", type=Path, help="more devices, if not in config/devices.yaml")
    command.add_argument("--decimal", choices=[".", ","], metavar="MARK", help=". or , where the numbers leave it open")
    command.add_argument(
        "--baseline-devices",
        metavar="N",
        type=_count_or_fewest,
        default=baseline_devices,
        help="the count that speedups are over, or `fewest`, the default, for each series' own",
    )
    add_goal(command)


def _add_audit(audit: argparse.ArgumentParser) -> None:
    audit.add_argument(
        "tables", metavar="TABLE", nargs="+", type=Path, help="of speeds or scores: CSV, Markdown, HTML or .xlsx"
    )
    audit.add_argument("--out", metavar="DIR", type=Path, required=True)
    audit.add_argument("--baseline-batch", metavar="N", type=up_to(10**9), help="for parity; by default the smallest")
    _add_parity_margin(audit)
    add_column(audit)
    _add_what_if(audit)


def _add_parity_margin(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--parity-margin",
        metavar="X",
        type=between(1e-6, 0.2),
        default=PARITY_MARGIN,
        help="a fraction; by default %(default)s",
    )


def _add_import(command: argparse.ArgumentParser) -> None:
    about = "RUNS.csv, with the columns path and devices; or with --devices-from, each run's log, file or folder"
    command.add_argument("paths", metavar="PATH", nargs="+", type=Path, help=about)
    command.add_argument("--out", metavar="DIR", type=Path, required=True)
    about = r"where a path has its device count, as in 'run-(\d+)gpu'; a named group gives the column of its name"
    command.add_argument("--devices-from", metavar="PATTERN", help=about)
    command.add_argument("--target", metavar="SCORE=X", type=_target, help="such as val_accuracy=0.75 or val_loss=2.2")
    _add_parity_margin(command)

    group = command.add_argument_group("each run", "Each is also a column of RUNS.csv, and fills its empty cells.")
    about = "a format's name, or a pattern with named groups; give it again for more; by default any known format"
    group.add_argument("--metrics", metavar="NAME_OR_PATTERN", action="append", default=[], help=about)
    group.add_argument("--metrics-scope", choices=["job", "device"], help="whose speed a pattern finds")
    group.add_argument(
        "--unit", choices=["samples", "tokens"], help="what the speeds count, where a log leaves it open"
    )
    group.add_argument("--accuracy-unit", choices=["fraction", "percent"], help="of accuracies that no %% follows")
    group.add_argument("--log-rank", metavar="N", help="whose lines to read where they have labels; or `last`")
    group.add_argument("--model", metavar="NAME", help="a label")
    group.add_argument("--scaling", choices=["weak", "strong"], help="where the batches are not known")
    for flag, text in (
        ("--untimed-steps", "the first steps, which are left out of a speed; by default 3"),
        ("--batch-per-device", "the micro-batch"),
        ("--global-batch", "the samples of a step on all devices together"),
        ("--accumulation", "the passes of a step"),
        ("--sequence-length", "the tokens of one sample"),
        ("--tensor-parallel", "the devices that share one batch"),
    ):
        group.add_argument(flag, metavar="N", type=up_to(10**9), help=text)
    _add_what_if(command, baseline_devices=None)


def _add_compare(compare: argparse.ArgumentParser) -> None:
    compare.epilog = (
        "The exit status is 3 if B has regressed, or has a faulty node among its `hosts`; 4 if not, but some point or "
        "node cannot be judged; and otherwise 0. Two equal studies get a 3 at most one time in twenty."
    )
    compare.add_argument(
        "a", metavar="A", help="a report's folder or study.h5, a study's name or config, or a hardware label"
    )
    compare.add_argument("b", metavar="B", help="the same, for what may have regressed")
    compare.add_argument(
        "--tolerance", metavar="X", type=between(0, 0.99), default=0, help="a slowdown to let pass, as a fraction"
    )
    compare.add_argument(
        "--placement-noise",
        metavar="X",
        type=between(0, 0.5),
        default=PLACEMENT_NOISE,
        help="how much other nodes or another day change a timing, as a fraction; by default %(default)s, and 0 suits "
        "two studies that ran in turn on one machine",
    )
    compare.add_argument("--out", metavar="DIR", type=Path, help="for comparison.csv and comparison.html")


def _add_measure(measure: argparse.ArgumentParser) -> None:
    count = up_to(10**9)
    measure.usage = "%(prog)s --devices N,N [options] -- COMMAND..."
    measure.epilog = "For example: scalestudy measure --devices 1,2 -- python train.py"
    measure.add_argument("words", metavar="COMMAND", nargs=argparse.REMAINDER, help="as you would run it here")
    measure.add_argument(
        "--devices", metavar="N,N", type=several(up_to(10**5)), required=True, help="the fewest are the baseline"
    )
    measure.add_argument(
        "--out", metavar="DIR", type=Path, default=Path("scaling-study"), help="by default %(default)s"
    )
    measure.add_argument("--repeats", metavar="N", type=count, help="runs of each count; by default 3")
    window = measure.add_mutually_exclusive_group()
    window.add_argument("--seconds", metavar="X", type=between(0.01, 1e6), help="to time in each run; by default 10")
    window.add_argument("--steps", metavar="N", type=count, help="to time in each run, in place of --seconds")
    measure.add_argument("--metrics", metavar="NAME", action="append", help="auto, or a format; may be given again")
    measure.add_argument("--trace", action="store_true", help="also keep a trace from PyTorch's profiler, for Perfetto")

    measure.add_argument(
        "--processes",
        choices=["per_device", "per_node"],
        help="how often it is started; per_node is for a script that starts its own ranks, as by mp.spawn",
    )

    hardware = measure.add_argument_group("where it runs", "What is not given is found out.")
    hardware.add_argument("--profile", choices=["local", "slurm"], help="by default this machine")
    hardware.add_argument("--partition", metavar="NAME")
    hardware.add_argument("--account", metavar="NAME")
    hardware.add_argument("--device", choices=["cpu", "gpu"], dest="hardware_device")
    hardware.add_argument("--devices-per-node", metavar="N", type=up_to(10**5))
    hardware.add_argument("--cpus-per-device", metavar="N", type=count)
    hardware.add_argument("--label", metavar="TEXT", help="names the hardware; a new one measures everything afresh")

    declared = measure.add_argument_group("what a step holds", "Needed only where the report asks for it.")
    declared.add_argument("--batch", metavar="N", type=count, help="the samples of a device in one pass")
    declared.add_argument("--accumulation", metavar="N", type=count, help="the passes of a step")
    declared.add_argument("--sequence-length", metavar="N", type=count, help="the tokens of a sample")
    declared.add_argument("--tensor-parallel", metavar="N", type=up_to(10**5), help="the devices that share a batch")
    add_goal(measure)


def _add_run(run: argparse.ArgumentParser) -> None:
    run.usage = "%(prog)s [--profile slurm] [--configfile FILE] [SNAKEMAKE'S FLAGS]"
    run.epilog = (
        "Any other flag or target is passed on to Snakemake, such as --cores, --config, --dry-run, --force or --sdm. "
        "The exit status is 1 if the config is refused or a job fails, and 128 plus the signal's number if one ends "
        "the run."
    )
    run.allow_abbrev = False  # Snakemake's --config is not short for --configfile.
    run.set_defaults(passed_on=[])
    run.add_argument("--profile", metavar="NAME", help="slurm, or another of Snakemake's; by default this machine")
    about = "the study, if not config/config.yaml; further files are laid over it"
    run.add_argument("--configfile", metavar="FILE", nargs="+", action="extend", help=about)
    run.add_argument("--directory", "-d", help=argparse.SUPPRESS)  # These two are Snakemake's, and say where to look.
    run.add_argument("--snakefile", "-s", help=argparse.SUPPRESS)


def _add_pack(pack: argparse.ArgumentParser) -> None:
    pack.add_argument(
        "source", metavar="SOURCE", help="a folder, a manifest, an archive, arrays, a .rec, a file of text, or a name"
    )
    pack.add_argument("out", metavar="OUT", type=Path)
    pack.add_argument("--resize", metavar="N", type=up_to(8192), help="the shorter side; by default each image's own")
    pack.add_argument(
        "--quality", metavar="Q", type=up_to(100), default=DEFAULT_QUALITY, help="of the JPEGs that it writes"
    )
    pack.add_argument("--skip-bad", action="store_true", help="leave out and count the images that cannot be read")
    pack.add_argument("--root", metavar="DIR", type=Path, help="where a manifest's paths start; by default its folder")
    pack.add_argument("--threads", metavar="N", type=up_to(1024), help="by default one for each core")
    pack.add_argument("--mirror", metavar="URL", help="another address to download a named dataset from")
    labels = pack.add_argument_group("labels of images", "Needed only where a message asks for it.")
    labels.add_argument(
        "--labels", choices=LABEL_ORIGINS, help="what gives a folder's classes; by default a label file, if it has one"
    )
    for role, content in (("path", "images"), ("label", "labels"), ("split", "splits")):
        labels.add_argument(f"--{role}-column", metavar="NAME", help=f"holds the {content}: a header, or a number")
    labels.add_argument(
        "--keep-untrained", action="store_true", help="accept validation classes that have no training image"
    )
    text = pack.add_argument_group("text")
    text.add_argument(
        "--tokenizer", metavar="NAME", help="reads SOURCE as text: bytes, a tokenizer.json, or a model's name"
    )
    text.add_argument("--column", metavar="NAME", help="holds the text in JSON Lines or Parquet; by default `text`")
    text.add_argument("--end-token", metavar="TOKEN", help="follows each document; by default the tokenizer's own")


def parser_for_all() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scalestudy",
        description="Measure how training scales over devices. In a study folder, `scalestudy run` runs it.",
    )
    parser.add_argument("--version", action="version", version=f"scalestudy {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, handler: str, text: str, reads_study: bool = False) -> argparse.ArgumentParser:
        """`handler` is MODULE:FUNCTION in this package. It is imported only when its command is run."""
        command = commands.add_parser(name, help=text, description=text)
        command.set_defaults(handler=handler)
        if reads_study:
            about = "the study, if not config/config.yaml; give the flag again for each file to lay over it"
            command.add_argument("--configfile", type=Path, action="append", default=[], help=about)
        return command

    _add_measure(add_command("measure", "measure:run", "time a PyTorch program, unchanged, on several device counts"))

    init = add_command("init", "init:run", "make a study folder")
    init.add_argument("folder", metavar="DIR", type=Path)

    _add_run(add_command("run", "run:run", "run the study with Snakemake, and show its progress and the time left"))

    pack = add_command("pack", "pack:pack", "write images as OUT/<split>.rec, or text as tokens in OUT/<split>.bin")
    _add_pack(pack)

    text = "check the config, and list the cells that would run and what they can cost"
    plan = add_command("plan", "commands:show_plan", text, reads_study=True)
    plan.add_argument(
        "--profile", choices=["local", "slurm"], help="what to check them against; by default SLURM, if it answers"
    )

    text = "check in one short job whether the study's engines will run on this machine or cluster"
    doctor = add_command("doctor", "doctor:run", text, reads_study=True)
    doctor.add_argument("--profile", choices=["local", "slurm"], help="what to check; by default this machine")
    doctor.epilog = "The exit status is 1 if a check fails."

    status = add_command("status", "commands:status", "list every cell and how it stands", reads_study=True)
    status.add_argument("--summary", action="store_true", help="only the counts and the report's path")
    status.add_argument("--watch", action="store_true", help="follow the run that is going on, and then summarise")

    rerun = add_command("rerun", "commands:rerun", "mark cells to be run again by the next run", reads_study=True)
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
        "tables",
        metavar="TABLE",
        nargs="*",
        type=Path,
        help="CSV of speeds, or a report's folder; by default the study here",
    )
    add_wanted(predict)
    add_column(predict)
    _add_what_if(predict)

    text = "list the parallel layouts in which a language model fits, the fastest first, with what the run would cost"
    add_advise(add_command("advise", "advise:run", text))

    audit = add_command("audit", "published:audit", "analyse someone else's table, and say what its claim leaves out")
    _add_audit(audit)

    text = "make the tables and the report from the logs and files of runs that have finished"
    _add_import(add_command("import", "importing:run", text))

    text = "set two studies side by side, and tell whether B is slower, learns less or loses more repeats than A"
    compare = add_command("compare", "compare:compare", text, reads_study=True)
    _add_compare(compare)
    return parser
