"""`scalestudy status --watch`: follows a run that another process drives."""

import time

from scalestudy.cli.display import Display
from scalestudy.cli.standing import LOOK_SECONDS, Observer, Standing, has_driver_job
from scalestudy.core.locks import is_held
from scalestudy.store.root import Store
from scalestudy.workflow import progress

STARTING_SECONDS = 10.0  # A Snakemake that was started just now takes some seconds to reach the study.


def watch(store: Store) -> bool:
    """Go on until the folder has no driver, and no job in a cluster's queue. Return whether a driver was followed."""
    has_followed_driver = False
    with Display() as display:
        if not _await_run(store, display):
            display.say("No run is going on in this folder.")
            return False
        while True:
            has_followed_driver |= _follow_driver(store, display)
            _follow_queue(store, display)
            if not is_held(store.driver_lock):  # Else a new driver has taken over the jobs.
                return has_followed_driver


def _await_run(store: Store, display: Display) -> bool:
    """Wait for a driver that is about to start, also as a job of the cluster. Return whether there is a run."""
    if is_held(store.driver_lock) or Observer(store).look(None).has_jobs:
        return True
    is_queued = has_driver_job(store)
    if is_queued:
        display.say("Waiting for the driver's job to start.")
    while True:
        deadline = time.monotonic() + STARTING_SECONDS
        while time.monotonic() < deadline:
            if is_held(store.driver_lock):
                return True
            display.show(Standing())
            time.sleep(LOOK_SECONDS)
        if not (is_queued and has_driver_job(store)):
            return False


def _follow_driver(store: Store, display: Display) -> bool:
    """Return whether it posted anything, which a dry run does not."""
    observer, last = Observer(store), None
    while is_held(store.driver_lock):
        last = progress.read(store) or last
        display.show(observer.look(last))
        time.sleep(LOOK_SECONDS)
    if last:
        display.say_news(progress.read(store) or last)
    return last is not None


def _follow_queue(store: Store, display: Display) -> None:
    """Follow the jobs that a driver has left behind."""
    observer = Observer(store)
    while not is_held(store.driver_lock) and (standing := observer.look(None)).has_jobs:
        display.show(standing)
        time.sleep(LOOK_SECONDS)
