"""The flags that state the full run, and its price."""

import argparse

from scalestudy.cli.argument_types import between, up_to
from scalestudy.core.errors import StudyError
from scalestudy.core.full_run import LEAST_EPOCHS, LENGTH_UNITS, MOST_EPOCHS, MOST_RUNS, FullRun, parse_amount


def _amount(text: str) -> float:
    try:
        return parse_amount(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_goal(command: argparse.ArgumentParser) -> None:
    about = "Its length gives the days, device-hours, cost and energy. N may be written as 3e11, 300B or 1.5T."
    group = command.add_argument_group("the full run", about)
    length = group.add_mutually_exclusive_group()
    length.add_argument("--tokens", metavar="N", type=_amount, help="the tokens that it trains on")
    length.add_argument("--samples", metavar="N", type=_amount, help="the images or sequences that it trains on")
    length.add_argument(
        "--epochs", metavar="X", type=between(LEAST_EPOCHS, MOST_EPOCHS), help="its passes over the dataset"
    )
    size = group.add_mutually_exclusive_group()
    size.add_argument("--dataset-samples", metavar="N", type=_amount, help="the samples of one epoch")
    size.add_argument("--dataset-tokens", metavar="N", type=_amount, help="the tokens of one epoch")
    group.add_argument("--runs", metavar="N", type=up_to(MOST_RUNS), help="how many such runs to ask for; by default 1")
    group.add_argument("--price", metavar="X", type=between(1e-9, 1e9), help="of one device for one hour")


def full_run_from(arguments: argparse.Namespace) -> FullRun | None:
    """None if no length is given. The price is `arguments.price`, which may be None."""
    for flag in ("dataset_samples", "dataset_tokens"):
        if getattr(arguments, flag) and not arguments.epochs:
            raise StudyError(f"--{flag.replace('_', '-')} is the size of an epoch; give --epochs too")
    for unit in LENGTH_UNITS:
        if amount := getattr(arguments, unit):
            return FullRun(amount, unit, arguments.runs or 1, arguments.dataset_samples, arguments.dataset_tokens)
    if arguments.runs:
        raise StudyError("--runs counts full runs; give their length with --tokens, --samples or --epochs")
    return None


def check_price(arguments: argparse.Namespace, has_goal: bool) -> None:
    if arguments.price and not has_goal:
        raise StudyError("--price needs the length of the full run; give --tokens, --samples or --epochs")


def full_run_without_dataset(arguments: argparse.Namespace, are_epochs_timed: bool = False) -> FullRun | None:
    """For a command that has no study to take a goal from, and no dataset to take the size of an epoch from."""
    full_run = full_run_from(arguments)
    check_price(arguments, has_goal=full_run is not None)
    if full_run is None or full_run.unit != "epochs" or are_epochs_timed:
        return full_run
    if not (full_run.dataset_samples or full_run.dataset_tokens):
        raise StudyError("--epochs needs the size of an epoch; give --dataset-samples or --dataset-tokens")
    return full_run
