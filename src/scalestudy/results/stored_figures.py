"""Stored attempts, read back as table rows."""

from collections import Counter
from typing import Any

from scalestudy.store.attempts import StoredCell
from scalestudy.store.trace import CurvePoint, read_curve

_FROM_OUTCOME = (
    *("samples_per_second", "step_seconds", "input_seconds", "sync_seconds", "bytes_per_step"),
    *("median_step_seconds", "p95_step_seconds", "longest_step_seconds"),
    *("slowest_rank", "slowest_node", "slowest_factor"),
    *("latency_seconds", "bytes_per_second", "link_gbits"),
)
_FROM_EVALUATION = ("test_accuracy", "test_top5_accuracy", "test_loss", "test_images")
_CLOCKS = ("startup_seconds", "train_seconds", "validation_seconds")


def result_row(stored: StoredCell | None, failure: str) -> dict[str, Any]:
    """The figures of the cell's result. All are None where there is none, or no cell yet."""
    result = stored.result if stored else None
    outcome, evaluation, provenance = (result.outcome, result.evaluation, result.provenance) if result else ({}, {}, {})
    parts = result.parts if result else []
    workers = [worker for part in parts for worker in part["workers"]]
    layout = Counter(worker["node"] for worker in outcome.get("workers", []) for _ in worker["devices"])
    return {
        **{key: outcome.get(key) for key in _FROM_OUTCOME},
        **{key: evaluation.get(key) for key in _FROM_EVALUATION},
        **{key: outcome.get(key) for key in _CLOCKS},
        **{
            key: max((worker[key] for worker in workers if key in worker), default=None)
            for key in ("parameters", "peak_host_bytes", "peak_device_bytes")
        },
        "clock": outcome.get("clock", ""),
        "device_model": " + ".join(sorted({worker["device_model"] for worker in workers})),
        "hosts": " ".join(dict.fromkeys(worker["host"] for worker in workers)),
        "layout": "+".join(map(str, layout.values())),
        "transport": " + ".join(sorted({part["transport"] for part in parts})),
        "rdma_available": any(worker["rdma_devices"] for worker in workers),
        "job_id": result.job_id if result else "",
        "exclusive": provenance.get("slurm", {}).get("exclusive"),
        "unreliable": bool(stored and stored.unreliable),
        "attempt": result.number if result else None,
        "note": stored.note(failure) if stored else "",
    }
