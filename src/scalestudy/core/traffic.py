"""How many bytes a sync must send."""

FLOAT_BYTES = 4


def all_reduce_bytes(size_bytes: float, workers: int) -> float:
    """The least that each worker sends, as in a ring."""
    return 2 * size_bytes * (workers - 1) / workers
