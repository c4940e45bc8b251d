"""The `scalestudy` command."""

import gc
import os
import pkgutil
import sys
from collections.abc import Sequence

from scalestudy.cli.arguments import parser_for_all
from scalestudy.core.errors import StudyError


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(100_000)  # A large study's records live to the end, and the usual 700 would search them often.
    parser = parser_for_all()
    arguments, unknown = parser.parse_known_args(argv)
    if "passed_on" in arguments:
        arguments.passed_on = unknown
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        handler = pkgutil.resolve_name(f"scalestudy.cli.{arguments.handler}")
        exit_status: int | None = handler(arguments)
    except BrokenPipeError:  # As under `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    except (StudyError, OSError) as error:
        print(f"scalestudy: {error}", file=sys.stderr)
        return 1
    except UnicodeEncodeError as error:
        print(f"scalestudy: this locale cannot write {error.object!a}; set LC_ALL=C.UTF-8", file=sys.stderr)
        return 1
    return exit_status or 0
