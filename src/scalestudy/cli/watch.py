"""`scalestudy status --watch`: follows a run that another process drives."""

import time

from scalestudy.cli.display import Display
from scalestudy.cli.standing import Observer, has_driver_job
from scalestudy.core.locks import is_held
from scalestudy.store.root import Store
from scalestudy.workflow import progress

LOOK_SECONDS = 1.0
STARTING_SECONDS = 10.0  # A Snakemake that was started just now takes some seconds to read the study.


def watch(store: Store) -> bool:
    """Go on until the folder has no driver and no job in a cluster's queue. Return whether a driver was seen."""
    with Display() as display:
        observer = Observer(store)
        deadline = time.monotonic() + STARTING_SECONDS
        last, has_seen_driver, awaits_driver_job = None, False, False
        while True:
            has_driver = is_held(store.driver_lock)
            if has_driver or last:  # What an earlier run has left is of no interest, and this one's last post is.
                last = progress.read(store) or last
            if last and not has_driver:
                display.say_news(last)
                last, has_seen_driver = None, True
                observer = Observer(store)  # A new one asks the queue at once for jobs that the driver has left.
            standing = observer.look(last)
            if has_driver or standing.running or standing.queued:
                deadline = 0.0
            elif deadline and has_driver_job(store):
                if not awaits_driver_job:
                    display.say("Waiting for the driver's job to start.")
                awaits_driver_job = True
                time.sleep(STARTING_SECONDS)
                deadline = time.monotonic() + STARTING_SECONDS
            elif time.monotonic() >= deadline:
                return has_seen_driver
            display.show(standing)
            time.sleep(LOOK_SECONDS)
