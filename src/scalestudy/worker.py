"""One worker process. It needs only this package on its path and its cell's JSON:

python -m scalestudy.worker train SPEC ATTEMPT_FOLDER [--data PACKED_FOLDER]
"""

import argparse
import faulthandler
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from scalestudy.core.cell import NETWORK, Cell
from scalestudy.core.errors import StudyError
from scalestudy.engines.imports import without_collecting, without_extras
from scalestudy.store import live
from scalestudy.store.attempts import Attempt, read_spec
from scalestudy.training import work
from scalestudy.training.interfaces import Engine
from scalestudy.training.message_timing import time_messages


def _open_engine(cell: Cell, workers: int, model_file: Path | None) -> Engine:
    try:
        if cell.engine == "torch":
            with without_collecting():
                from scalestudy.engines.torch.engine import TorchEngine

            opener: Callable[[Cell, int, Path | None], Engine] = TorchEngine
        else:
            with without_collecting(), without_extras():
                from scalestudy.engines.mxnet.engine import MXNetEngine

            opener = MXNetEngine
    except (ImportError, OSError) as error:
        hint = "; `hardware.device: gpu` needs NVIDIA's driver on this machine" if "libcuda" in str(error) else ""
        raise StudyError(f"{sys.executable} cannot load {cell.engine}: {error}{hint}") from error
    return opener(cell, workers, model_file)


def _device_numbers(cell: Cell, rank: int) -> list[int]:
    """Which of its node's devices a worker drives: what its launcher says, else the cell's own numbers."""
    given = os.environ.get("SCALESTUDY_DEVICES") or os.environ.get("LOCAL_RANK")
    return [int(number) for number in given.split(",")] if given else list(cell.worker_devices[rank])


def main() -> None:
    started = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["train", "evaluate"])
    parser.add_argument("spec", type=Path)
    parser.add_argument("attempt", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--model-file", type=Path, help="of a model of your own")
    parser.add_argument("--sync-file", type=Path, help="of a sync of your own")
    parser.add_argument("--stage", help="a folder on this node to copy the data to")
    parser.add_argument("--checkpoint-seconds", type=float, default=math.inf)
    arguments = parser.parse_args()
    faulthandler.register(signal.SIGUSR2)  # The launcher asks a stalled worker where it stands.
    attempt = Attempt(arguments.attempt)
    engine = None
    try:
        cell = read_spec(arguments.spec)
        if arguments.task == "evaluate":
            work.evaluate(cell, _open_engine(cell, 1, arguments.model_file), arguments.data, attempt)
            return
        attempt.live.mkdir(parents=True, exist_ok=True)
        engine = _open_engine(cell, len(cell.worker_devices), arguments.model_file)
        numbers = _device_numbers(cell, engine.world.rank)
        task = work.Task(
            attempt,
            arguments.data,
            arguments.stage,
            numbers,
            arguments.checkpoint_seconds,
            started,
            arguments.sync_file,
        )
        whole = True
        if cell.measure == NETWORK:
            time_messages(cell, engine, numbers, attempt)
        else:
            whole = work.train(cell, engine, task)
        if engine.world.rank == 0:
            live.post(attempt.live, "rank-0", "finished", whole=whole)
        engine.world.gather(None)  # No worker leaves before that is said.
        engine.close()
    except StudyError as error:
        print(error, file=sys.stderr)
        _leave(1)
    except BaseException as error:
        traceback.print_exc()
        _leave(live.OUT_OF_MEMORY_EXIT if engine and engine.is_out_of_memory(error) else 1)


def _leave(status: int) -> NoReturn:
    """At once. Freeing a parameter store, like a normal exit under MPI, would wait for peers that never come."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    main()
