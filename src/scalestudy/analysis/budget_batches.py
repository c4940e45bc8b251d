"""Whether a full run's global batch is too large to learn as much from each sample."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scalestudy.analysis.batches import BatchLimits, batch_in_words
from scalestudy.core.words import counted
from scalestudy.results.doubts import Doubt, DoubtKind
from scalestudy.results.setup import Setup
from scalestudy.results.workload import DataKind


class _Bound(NamedTuple):
    most: int  # A larger batch is doubted.
    words: str
    advised: int  # Between the last batch that held and the first that failed, nothing is known.


def limits_for(setup: Setup, all_limits: Sequence[BatchLimits]) -> list[BatchLimits]:
    """Those that were measured for its model, and if it trains on real data, for that data."""

    def applies(limits: BatchLimits) -> bool:
        are_both_real = setup.data.kind is limits.setup.data.kind is DataKind.REAL
        has_other_data = are_both_real and limits.setup.dataset != setup.dataset
        return limits.setup.model.lower() == setup.model.lower() and not has_other_data

    return list(filter(applies, all_limits))


def batch_doubts(setup: Setup, devices: int, global_batch: int, limits: Sequence[BatchLimits]) -> Iterator[Doubt]:
    """A doubt for the lowest of the limits, if the batch is beyond it."""
    passed = [bound for each in limits for bound in _bounds(each, setup) if global_batch > bound.most]
    if passed:
        words, most = min(passed).words, min(bound.advised for bound in passed)
        batch = batch_in_words(global_batch, setup)
        text = (
            f"on {counted(devices, 'device')} the global batch of {batch} is beyond {words}, so the same data would "
            "teach the model less"
        )
        settling = f"it at a global batch of at most {batch_in_words(most, setup)}"
        wanted = (("devices", devices), ("global_batch", most))
        yield Doubt(DoubtKind.BEYOND_CRITICAL_BATCH, text, settling, setup, wanted)


def _bounds(limits: BatchLimits, setup: Setup) -> Iterator[_Bound]:
    """The largest sound batches, in the samples of `setup`, each with its name. The noise scale is too rough."""
    measured_length, own_length = limits.setup.sequence_length, setup.sequence_length
    scale = measured_length / own_length if measured_length and own_length else 1  # Batches compare in tokens.

    def bound(samples: float, name: str, advised: float | None = None) -> _Bound:
        most, to_advise = (max(1, math.floor(batch * scale)) for batch in (samples, advised or samples))
        return _Bound(most, name.format(batch_in_words(most, setup)), to_advise)

    critical = limits.critical_batch
    if 0 < critical.value < math.inf:
        yield bound(critical.value, "the critical batch of about {}")
    elif critical.value == 0 and critical.high < math.inf:
        yield bound(critical.high, "the critical batch, which is below {}")
    bracket = limits.widest_bracket
    if bracket.holds and bracket.fails:
        fails = batch_in_words(round(bracket.fails * scale), setup)
        yield bound(bracket.fails - 1, f"what keeps parity, which failed at {fails}", advised=bracket.holds)
