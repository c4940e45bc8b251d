"""The commands that the Snakemake rules run. Each imports only what it needs, as there may be thousands."""

import argparse
import logging
import os
import signal
import sys
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.installation import PATH_VARIABLE
from scalestudy.store.root import STORE_HERE
from scalestudy.tasks.interfaces import Dataset

log = logging.getLogger("scalestudy")


def environment(name: str) -> None:
    from scalestudy.launch.environments import Environment

    Environment(name).ensure()


def _dataset(name: str) -> Dataset:
    from scalestudy.core.files import read_json
    from scalestudy.tasks.registry import dataset_from_json

    return dataset_from_json(read_json(STORE_HERE.dataset_request(name)))


def fetch(name: str) -> None:
    from scalestudy.launch import job

    job.fetch(_dataset(name))


def pack(name: str) -> None:
    from scalestudy.launch import job
    from scalestudy.report.data_summary import summary_lines

    log.info("%s", "\n".join(summary_lines(job.pack(_dataset(name), STORE_HERE))))


def adopt(target: str) -> None:
    from scalestudy.schedulers.slurm import queue

    cell, marker = target.split("/")
    queue.adopt(STORE_HERE, cell, marker)


def train(cell: str) -> None:
    from scalestudy.launch import attempt
    from scalestudy.schedulers.choice import launcher_for

    attempt.train(STORE_HERE, cell, launcher_for)


def evaluate(cell: str) -> None:
    from scalestudy.launch import attempt
    from scalestudy.schedulers.choice import launcher_for

    attempt.evaluate(STORE_HERE, cell, launcher_for)


def report(study_name: str) -> None:
    from scalestudy.plan.config_files import frozen_plan
    from scalestudy.report.publish import publish

    plan = frozen_plan(STORE_HERE)
    if plan.study.name != study_name:
        raise StudyError(f'the last run here was not of the study "{study_name}"; use `scalestudy report`')
    log.info("%s", publish(plan, driver_running=False))


JOBS = {job.__name__: job for job in (environment, fetch, pack, adopt, train, evaluate, report)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, required=True, help="gets a copy of what is shown")
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("subject")
    arguments = parser.parse_args()
    arguments.log.parent.mkdir(parents=True, exist_ok=True)
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    arguments.log.write_text("")  # And then append, or a job from an earlier run could write over this one's lines.
    log.addHandler(logging.FileHandler(arguments.log, encoding="utf-8"))
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)
    if PATH_VARIABLE in os.environ:  # A user's command must find the user's Python. conda's is for building engines.
        os.environ["PATH"] = os.pathsep.join([os.environ.pop(PATH_VARIABLE), os.environ["PATH"]])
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
