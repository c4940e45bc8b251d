"""The figures that a user's pattern finds in one line."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scalestudy.core.cell import AUTO
from scalestudy.core.errors import StudyError
from scalestudy.engines.command.formats import FORMATS
from scalestudy.engines.command.formats.names import as_fraction
from scalestudy.engines.command.reading.clues import names_a_record
from scalestudy.engines.command.reading.names import MARKS, SAMPLES, SCORES, SPEEDS, STEP_MS, TOKENS

# What a pattern such as [0-9.]+ leaves of 1,234.5, of 1e-3 or of 12k. Its start alone would be wrong by far.
_GOES_ON = re.compile(r"(,\d{3})+(?!\d)|\.\d|[eE][-+]?\d")
# What it leaves in front, where nothing ties it to the number's start. A comma may also part two numbers.
_BEGAN_EARLIER = re.compile(r"(?<![\w.])\d[\d,.]*(?:[eE][-+]?|[_'])?$")
_LONGEST_NUMBER = 40
_THOUSANDS = re.compile(r" ?[kKM](\b|tok|sam|im|it|seq)")
_NOT_FINITE = re.compile(r"(?i)-?\b(nan|inf)\b")
_ABSURD = 1e100  # No speed or count is this far from 1, and sums and ratios of such numbers would overflow.
_STAND_IN = "7654321098"  # Digits that take the place of a nan or an inf, for a pattern that matches only digits.


class Capture(NamedTuple):
    """A group's number, with the text of its line on either side."""

    value: float
    before: str
    after: str


def patterns_among(metrics: Iterable[str]) -> list[str]:
    """An experiment's `metrics`, without `auto` and the names of formats."""
    return [entry for entry in metrics if entry != AUTO and entry not in FORMATS]


def groups_of(patterns: Sequence[str]) -> set[str]:
    return {name for pattern in patterns for name in re.compile(pattern).groupindex}


def captures_in(line: str, pattern: re.Pattern[str], in_percent: bool) -> dict[str, Capture] | None:
    """What the pattern's groups take from the line, with accuracies as fractions; or None if it does not match."""
    match = _search(pattern, line)
    if match is None:
        return None
    captures = {}
    for name, text in match.groupdict().items():
        if text is None:
            continue
        before, after = match.string[: match.start(name)], match.string[match.end(name) :]
        if name in MARKS:
            value = 0.0
        elif _STAND_IN in text:
            value = math.nan
        else:
            ends_a_column = after.startswith(",") and match.end(name) + 1 in map(match.start, pattern.groupindex)
            value = _number(name, text, "" if ends_a_column else after, line)
            if name in (*SPEEDS, STEP_MS, *SCORES) and _is_end_of_a_number(before, text, pattern):
                raise StudyError(f'the group {name} took only "{text}" of the number in: {line}')
        if name in SCORES:
            if name.endswith("accuracy"):
                has_percent_sign = (text + after).lstrip("0123456789., ").startswith("%")
                value = as_fraction(value, in_percent or has_percent_sign, origin=f"The line is: {line}")
        elif value and not 1 / _ABSURD < abs(value) < _ABSURD:
            value = 0.0 if abs(value) < 1 else math.nan
        captures[name] = Capture(value, before, after)
    return captures


def _search(pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
    """The first match. In `best_val_loss: 0.4, val_loss: 0.5`, that of the score itself wins over that of its record.

    A pattern for digits would pass over the very lines that show a divergence, so those are also tried as digits.
    """
    spellings = [line]
    if "nan" in line.lower() or "inf" in line.lower():
        spellings += [_NOT_FINITE.sub(f"{_STAND_IN}.0", line), _NOT_FINITE.sub(_STAND_IN, line)]
    first = None
    for spelling in spellings:
        for match in pattern.finditer(spelling):
            starts = [match.start(name) for name in SCORES if name in pattern.groupindex and match[name] is not None]
            if not any(names_a_record(spelling[:start]) for start in starts):
                return match
            first = first or match
    return first


def _is_end_of_a_number(before: str, text: str, pattern: re.Pattern[str]) -> bool:
    """As the 345.6 of 12,345.6, the 04 of 1.2e+04, or the one digit that a greedy `.*` leaves."""
    start = _BEGAN_EARLIER.search(before[-_LONGEST_NUMBER:])
    if not start or not text.lstrip(".")[:1].isdigit():
        return False
    if not start[0].endswith(","):
        return True
    is_one_number = re.fullmatch(r"\d{1,3}(,\d{3})+(\.\d*)?|\d+,\d+", start[0] + text.rstrip(".,"))
    names_the_comma = "," in re.sub(r"\[(?!\^)[^]]*]|\{[\d,]*}", "", pattern.pattern)
    return bool(is_one_number) and not names_the_comma


def _number(name: str, text: str, after: str, line: str) -> float:
    """The number in the `text` that a group took. `after` is the rest of the line."""
    text = text.strip().removesuffix("%").rstrip(".,")
    goes_on = _GOES_ON.match(after) or (name in (SAMPLES, TOKENS) and _THOUSANDS.match(after))
    if goes_on and text[-1:].isdigit():
        raise StudyError(f'the group {name} took only "{text}" of the number in: {line}')
    has_thousands_commas = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text)
    try:
        return float(text.replace(",", "") if has_thousands_commas else text)
    except ValueError:
        raise StudyError(f'the group {name} took "{text}", which is no number, from: {line}') from None
