"""The learning curve of a cell's result."""

from scalestudy.store.attempts import StoredCell
from scalestudy.store.trace import CurvePoint, read_curve


def learning_curve(stored: StoredCell) -> list[CurvePoint]:
    if stored.result is None or stored.result.outcome["status"] == "out_of_memory":
        return []
    return read_curve(stored.result.trace)
