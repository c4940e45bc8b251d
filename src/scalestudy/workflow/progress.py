"""How a run stands. Its driver posts this whenever a job starts or ends, and any other process may read it."""

from contextlib import suppress
from pathlib import Path

import msgspec

from scalestudy.store.root import Store


class Job(msgspec.Struct, frozen=True):
    rule: str
    subject: str  # A cell, a dataset, an environment or the study.
    seconds: float | None = None  # How long it should take, if finished cells tell.
    share: float = 1.0  # The part of this machine that it keeps from other jobs. On a cluster it is 1.


class Failure(msgspec.Struct, frozen=True):
    job: Job
    reason: str
    output: str  # The last lines that it printed.
    log: str


class Progress(msgspec.Struct, frozen=True, kw_only=True):
    driver_pid: int
    study: str
    has_jobs: bool = False  # False until the first job starts, and so to the end of a run that has nothing to do.
    is_on_cluster: bool = False
    cells_kept: int = 0  # Those that earlier runs have finished.
    cells_finished: int = 0
    cells_failed: int = 0
    cells_left: int = 0  # With those that run now, and the repeats that wait for a winner.
    cells_possible: int = 0  # The most that results may add to those.
    seconds_left: float = 0.0  # Of the jobs that are left and have an estimate, each whole and times its share.
    seconds_possible: float = 0.0  # The same, of the cells that results may add.
    longest_seconds: float = 0.0  # Of any one job that is left.
    has_unknown_jobs: bool = False  # Whether a job that is left has no estimate.
    started: tuple[Job, ...] = ()  # On a cluster these may still wait for the queue.
    failures: tuple[Failure, ...] = ()  # The first ones, each with another cause.
    warnings: tuple[str, ...] = ()

    @property
    def cells_ended(self) -> int:
        return self.cells_finished + self.cells_failed

    @property
    def cells(self) -> int:
        return self.cells_ended + self.cells_left


def _path(store: Store) -> Path:
    return store.driver_lock.with_name("scalestudy-progress.json")


def post(store: Store, progress: Progress) -> None:
    """No result needs it, so it is not flushed to the disk, and a full disk passes in silence."""
    scratch = _path(store).with_suffix(".partial")
    with suppress(OSError):
        scratch.write_bytes(msgspec.json.encode(progress))
        scratch.replace(_path(store))


def withdraw(store: Store) -> None:
    _path(store).unlink(missing_ok=True)


def read(store: Store) -> Progress | None:
    try:
        return msgspec.json.decode(_path(store).read_bytes(), type=Progress)
    except (OSError, msgspec.DecodeError):  # It is not there yet; or, on NFS, it was replaced during the read.
        return None
