"""The commands that the Snakemake rules run. Each imports only what it needs, as there may be thousands."""

import argparse
import json
import logging
import signal
import sys
from pathlib import Path

from scalestudy.errors import StudyError

log = logging.getLogger("scalestudy")


def environment(name: str) -> None:
    from scalestudy.launch.environments import Environment

    Environment(name).ensure()


def pack(job_file: str) -> None:
    from scalestudy.data.pack import ensure_packed
    from scalestudy.launch.job import Job

    job = Job.read(Path(job_file))
    assert job.dataset is not None
    assert job.data_folder is not None
    ensure_packed(job.dataset, job.data_folder)


def train(cell: str) -> None:
    from scalestudy.launch import run

    run.train(cell)


def evaluate(cell: str) -> None:
    from scalestudy.launch import run

    run.evaluate(cell)


def report(study_json: str) -> None:
    from scalestudy.plan.publish import publish
    from scalestudy.plan.state import Plan
    from scalestudy.study.load import validate

    log.info("%s", publish(Plan(validate(json.loads(study_json))), driver_running=False))


JOBS = {job.__name__: job for job in (environment, pack, train, evaluate, report)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, required=True, help="gets a copy of what is shown")
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("subject")
    arguments = parser.parse_args()
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    log.addHandler(logging.FileHandler(arguments.log, mode="w", encoding="utf-8"))
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)
    try:
        JOBS[arguments.job](arguments.subject)
    except StudyError as error:
        log.error("%s", error)
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception:
        log.exception("the %s job met an unexpected error", arguments.job)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
