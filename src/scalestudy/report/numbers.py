"""How figures are written."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeGuard

from scalestudy.results.setup import Basis
from scalestudy.results.speed import SAMPLES, Speed, Unit
from scalestudy.stats.estimate import Estimate

Format = Callable[[float], str]
ABSENT = "\N{EN DASH}"
UNBOUNDED = "no bound"  # The end of an interval that the data leave open.
_TIMED_ONE_BY_ONE = {"runs": "a run", "epochs": "an epoch"}
LEAST_DAYS = 2  # A shorter time is given in hours.


def is_known(value: float | None) -> TypeGuard[float]:
    return value is not None and not math.isnan(value)


def number(value: float | None) -> str:
    """Three significant digits, and never an exponent."""
    if not is_known(value):
        return ABSENT
    if math.isinf(value):
        return UNBOUNDED
    digits = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(0, digits)}f}"


def is_a_time(unit: Unit) -> bool:
    """Whether people give its speed as the time of one. Nobody counts runs a second."""
    return unit.name in _TIMED_ONE_BY_ONE


def speed(value: Speed) -> str:
    if is_a_time(value.unit):
        return f"{duration(1 / value.per_second.value)} {_TIMED_ONE_BY_ONE[value.unit.name]}"
    return f"{number(value.per_second.value)} {value.unit}/s"


def speed_heading(units: Iterable[Unit]) -> str:
    names = {unit.name for unit in units} or {SAMPLES.name}
    return f"{names.pop().capitalize()}/s" if len(names) == 1 else "Speed (per s)"


def unusual_unit(value: Speed, heading: str) -> str:
    """What follows a speed in a column whose heading does not name its unit."""
    return f" {value.unit}" if value.is_known and not heading.endswith("/s") else ""


def megabytes(size_bytes: float | None) -> str:
    return number(size_bytes / 1e6) if is_known(size_bytes) else ABSENT


def memory(size_bytes: float | None) -> str:
    """In the powers of two by which devices are sold."""
    if not is_known(size_bytes):
        return ABSENT
    return f"{number(size_bytes / 2**30)} GiB" if size_bytes >= 2**30 else f"{number(size_bytes / 2**20)} MiB"


def milliseconds(seconds: float) -> str:
    return number(1000 * seconds)


def duration(seconds: float, like: float | None = None) -> str:
    """In the unit that suits it, or that suits the seconds `like`."""
    if not is_known(seconds):
        return ABSENT
    size = seconds if like is None else like
    if size < 600:
        return f"{number(seconds)} s"
    if size < 7200:
        return f"{number(seconds / 60)} min"
    return f"{number(seconds / 3600)} h"


def wall_time(days: float, like: float | None = None) -> str:
    """In the unit that suits it, or that suits the days `like`."""
    size = days if like is None else like
    return f"{three_digits(days)} days" if size >= LEAST_DAYS else duration(days * 86_400, size * 86_400)


def three_digits(value: float) -> str:
    """Writes 34,012 as 34,000."""
    return number(float(f"{value:.3g}"))


def _ends(estimate: Estimate, write: Callable[..., str]) -> str:
    """Those of a time are in the unit of its value."""
    if write in (duration, wall_time):
        write = partial(write, like=estimate.value)
    return f"{write(estimate.low)} to {write(estimate.high)}"


def whole(value: float | None) -> str:
    if not is_known(value):
        return ABSENT
    return UNBOUNDED if math.isinf(value) else f"{value:,.0f}"


def rounded(value: float) -> str:
    """A count that is known to two digits at best."""
    return whole(float(f"{value:.2g}"))


def setting(value: float | str | None) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.3g}" if is_known(value) else ABSENT


def amount(epochs: float | None, tokens: float | None, names_tokens: bool) -> str:
    """A length or a warm-up, in whichever unit it has. A column that also has epochs `names_tokens`."""
    if not is_known(tokens):
        return setting(epochs)
    return f"{whole(tokens)} tokens" if names_tokens else whole(tokens)


def times(value: float) -> str:
    if not is_known(value):
        return ABSENT
    if math.isinf(value):
        return UNBOUNDED
    return f"{value:.2f}x" if value < 10 else f"{value:,.1f}x"


def factor(value: float) -> str:
    """A speedup in a sentence, with no more digits than a reader takes in."""
    if math.isinf(value):
        return UNBOUNDED
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 1.15 else f"{value:.2f}"


def factor_ends(speedup: Estimate) -> tuple[str, str]:
    """The ends of its interval, with as many digits as it takes to tell them apart."""
    width = speedup.high - speedup.low
    digits = 0 if width >= 8 and speedup.low >= 3 else 1 if width >= 0.5 else 2
    low, high = (UNBOUNDED if math.isinf(end) else f"{end:,.{digits}f}" for end in (speedup.low, speedup.high))
    return low, high


def exactly(estimate: Estimate, unit: str = "") -> str:
    """What shows on hover."""
    if not estimate.is_known:
        return ""
    value, low, high = (f"{float(f'{each:.6g}'):,.12g}" for each in (estimate.value, estimate.low, estimate.high))
    return f"{value}{unit} ({low} to {high})" if estimate.low < estimate.high else f"{value}{unit}"


def percent(value: float) -> str:
    return f"{value:.0%}" if is_known(value) else ABSENT


def share(value: float) -> str:
    """A percentage that may be small."""
    return f"{number(100 * value)}%" if is_known(value) else ABSENT


def accuracy(value: float) -> str:
    return f"{value:.2%}" if is_known(value) else ABSENT


def points(value: float) -> str:
    """A difference of accuracies, in percentage points."""
    return f"{100 * value:+.2f}" if is_known(value) else ABSENT


def signed(value: float) -> str:
    """A difference of losses."""
    return f"{value:+.3g}" if is_known(value) else ABSENT


def layout(devices_by_node: Sequence[int]) -> str:
    """Writes 8, 8, 8 and 4 as 3 x 8 + 4."""
    terms = []
    for devices, equal_nodes in itertools.groupby(devices_by_node):
        nodes = len(list(equal_nodes))
        terms.append(f"{nodes} x {devices}" if nodes > 1 else str(devices))
    return " + ".join(terms) or ABSENT


def interval(estimate: Estimate, write: Format) -> str:
    """What follows a measured figure. Empty for one that is exact or absent."""
    if not estimate.is_known or estimate.low == estimate.high:
        return ""
    return f"({_ends(estimate, write)})" if estimate.has_interval else "(no interval)"


def with_interval(estimate: Estimate, write: Format, is_baseline: bool = False) -> str:
    """A measurement. That a baseline of one run has no interval is said elsewhere."""
    if is_baseline and not estimate.has_interval:
        return write(estimate.value)
    return f"{write(estimate.value)} {interval(estimate, write)}".strip()


def with_range(estimate: Estimate, write: Format) -> str:
    """A prediction. It has a sign and brackets of its own, so that it never looks like a measurement."""
    if not estimate.is_known:
        return ABSENT
    if estimate.low < estimate.high:
        return f"~{write(estimate.value)} [{_ends(estimate, write)}]"
    return f"~{write(estimate.value)}"


def on_basis(estimate: Estimate, write: Format, basis: Basis) -> str:
    return with_range(estimate, write) if basis is Basis.PREDICTED else with_interval(estimate, write)
