"""A network cell: times the sync's path over message sizes, with no model."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from scalestudy.core.cell import Cell
from scalestudy.core.traffic import FLOAT_BYTES, all_reduce_bytes
from scalestudy.store.attempts import Attempt, in_brief
from scalestudy.store.live import Heartbeat
from scalestudy.store.trace import Progress, StepLog, write_trace
from scalestudy.training.host import describe_host
from scalestudy.training.interfaces import Engine
from scalestudy.training.transport import describe_traffic, transport

# A size is timed `steps` times, or until it has had both of these. With fewer, a pause of the machine moves the median.
_ENOUGH_TIMES, _ENOUGH_SECONDS = 7, 1.0


def time_messages(cell: Cell, engine: Engine, numbers: list[int], attempt: Attempt) -> None:
    """The trace has a step for each size, with its median time."""
    world, heartbeat = engine.world, Heartbeat()
    heartbeat.start_posting(attempt.live, world.rank)
    heartbeat.expect(len(cell.message_bytes))
    sends = engine.open_messages(cell.device, numbers, [size // FLOAT_BYTES for size in cell.message_bytes])
    log, total_bytes = StepLog.empty(len(sends)), 0.0
    for step, (send, size) in enumerate(zip(sends, cell.message_bytes, strict=True)):
        times: list[float] = []
        for _ in range(cell.untimed_steps + cell.steps):
            world.gather(None)
            start = time.perf_counter()
            send()
            times.append(max(world.gather(time.perf_counter() - start)))
            heartbeat.stepped(step + 1, times[-1])
            heartbeat.beat()
            if len(times) >= cell.untimed_steps + _ENOUGH_TIMES and sum(times) > _ENOUGH_SECONDS:
                break
        log.step_seconds[step], log.sent_bytes[step] = np.median(times[cell.untimed_steps :]), size
        total_bytes += size * len(times)
    own = describe_host() | describe_traffic() | engine.describe_device() | {"devices": numbers}
    workers = world.gather(own)
    if world.rank == 0:
        result = {"status": "done", "workers": workers, "transport": transport(workers, total_bytes, cell.has_servers)}
        result |= figures(cell, log.step_seconds.tolist())
        write_trace(attempt.trace, Progress(steps=len(sends)), [log], [0.0] * len(sends), result)
        print(in_brief(result))


def figures(cell: Cell, seconds: Sequence[float]) -> dict[str, Any]:
    """Of seconds = latency + size / bandwidth, through the quickest message and the largest one."""
    latency = min(seconds[:-1])
    spent = seconds[-1] - latency if seconds[-1] > 1.1 * latency else seconds[-1]  # Else only a bound is known.
    rate, nodes = cell.message_bytes[-1] / spent, len(cell.layout)
    # What a node's link must carry each way: a ring passes it once, and each worker pushes to the others' servers.
    senders = 1 if cell.worker_per_node else cell.layout[0]
    on_link = senders * all_reduce_bytes(rate, nodes) if cell.has_servers else all_reduce_bytes(rate, cell.devices)
    return {"latency_seconds": latency, "bytes_per_second": rate, "link_gbits": 8e-9 * on_link if nodes > 1 else None}
