"""A network cell: times the sync's path over message sizes, with no model."""

import time

from scalestudy.core.cell import Cell
from scalestudy.core.traffic import FLOAT_BYTES
from scalestudy.store.live import Heartbeat
from scalestudy.store.rank_trace import RankRecorder
from scalestudy.training.host_description import describe_host
from scalestudy.training.interfaces import Engine
from scalestudy.training.transport import describe_traffic

# A size is timed `steps` times, or until it has had both of these. With fewer, a pause of the machine moves the median.
_ENOUGH_TIMES = 7
_ENOUGH_SECONDS = 1.0


def time_messages(
    cell: Cell, engine: Engine, device_numbers: list[int], heartbeat: Heartbeat, recorder: RankRecorder
) -> None:
    """Record how long every message takes this rank. Each size counts as one step."""
    world = engine.world

    def record_worker() -> None:
        description = describe_host() | describe_traffic() | engine.describe_device() | {"devices": device_numbers}
        recorder.record("worker", description=description)

    heartbeat.expect(len(cell.message_bytes))
    sends = engine.open_messages(cell.device, device_numbers, [size // FLOAT_BYTES for size in cell.message_bytes])
    record_worker()
    for step, (send, size_bytes) in enumerate(zip(sends, cell.message_bytes, strict=True)):
        spent_seconds = 0.0
        for count in range(1, cell.untimed_steps + cell.steps + 1):
            world.gather(None)
            start = time.perf_counter()
            send()
            seconds = time.perf_counter() - start
            slowest_seconds = max(world.gather(seconds))  # All ranks must stop after the same message.
            spent_seconds += slowest_seconds
            recorder.record("message", step=step, bytes=size_bytes, seconds=seconds)
            heartbeat.stepped(step + 1, slowest_seconds)
            heartbeat.beat()
            if count >= cell.untimed_steps + _ENOUGH_TIMES and spent_seconds > _ENOUGH_SECONDS:
                break
    record_worker()
    recorder.record("end")
