"""The `scalestudy` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from scalestudy.cli.arguments import parser_for_all
from scalestudy.core.errors import StudyError


def _run(arguments: argparse.Namespace) -> None:
    if arguments.command == "init":
        from scalestudy.cli.init import init

        return init(arguments.folder)
    if arguments.command == "pack":
        from scalestudy.cli.pack import pack

        return pack(arguments)
    if arguments.command in ("audit", "predict"):
        from scalestudy.cli import published

        return published.audit(arguments) if arguments.command == "audit" else published.predict(arguments)

    from scalestudy.cli import commands
    from scalestudy.config.load import load_study
    from scalestudy.plan.state import Plan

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
    arguments = parser_for_all().parse_args(argv)
    try:
        if arguments.command == "compare":
            from scalestudy.cli.compare import compare

            return compare(arguments)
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
