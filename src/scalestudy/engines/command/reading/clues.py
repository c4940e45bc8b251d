"""What the rest of a line says about a figure in it: whose it is, what it counts, and how far the work has come."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from string import ascii_lowercase
from typing import NamedTuple


def _any_word(words: str) -> re.Pattern[str]:
    """Unlike \\b, this also finds a word in a name such as best_val_loss."""
    return re.compile(rf"(?<![a-z])(?:{words})(?![a-z])", re.IGNORECASE)


_EVALUATING = r"eval(?:uat[a-z]+)?|val(?:id(?:at[a-z]+)?)?|test(?:ing)?|sanity|predict(?:ing|ion)?|inference"
_EVALUATION = _any_word(_EVALUATING)
_PAUSE = _any_word(rf"{_EVALUATING}|checkpoint[a-z]*|ckpt|snapshot|sav(?:e|ed|ing)")
_CHORE = _any_word(r"(?:down)?loading|fetching|map|filter|tokeniz[a-z]+|generating|writing|saving|scanning|extracting")
_TRAINING = _any_word(r"train(?:ing)?|epoch")
_RUNNING = _any_word(r"so far|running|cumulative|partial")
_RECORD = re.compile(r"(?<![a-z])(?:(?:best|lowest|highest)(?![a-z])|min_|max_)[^\d,;|]*$", re.IGNORECASE)
_BAR = re.compile(r"%\s*\||\d/\d+ \[[\d=>. :<?]|\bit/s|\bs/it\b|[━█]{2}")
_SAMPLE_WORDS = r"samples?|examples?|ex|images?|imgs?|im|seqs?|sequences?|sentences?"
_UNIT_AFTER = re.compile(
    rf"[\s(]*(?:(?P<tokens>tok[a-z]*|words?)|{_SAMPLE_WORDS})(?:\s*/\s*s|[ _](?:per|a)[ _]s)", re.I
)
_UNIT_BEFORE = re.compile(rf"(?<![a-z])(?:(?P<tokens>tok[a-z]*|[tw]ps)|{_SAMPLE_WORDS})(?![a-z])[^\d,;|]*$", re.I)
_STEPS_A_SECOND = r"(?:it|iters?|steps?|batch(?:es)?)/s(?:ec)?"
_NO_LABEL = r"\b(?!\s*[:=])"  # A word before a colon belongs to the next figure.
_TIME_UNIT = re.compile(
    r"\s?(?:(?P<ms>ms|msecs?|milliseconds?)|(?P<us>[uµ]s)|"
    rf"(?P<per_second>{_STEPS_A_SECOND})|s|secs?|seconds?){_NO_LABEL}"
)
_OF_STEPS = re.compile(rf"\s?(?:{_STEPS_A_SECOND}|s/(?:it|iter|step|batch)){_NO_LABEL}")
_OF_A_DEVICE = r"(?:/|[ _]per[ _])(?:gpu|device|rank|chip)"
# A whole number that is no part of a decimal, a date or a time of day, and the total that may follow it.
_COUNT = re.compile(r"(?<![\d.])(?<!\d[:,/-])(\d+(?:,\d{3})*)(?:\s*(?:/|of)\s*(\d+(?:,\d{3})*))?(?!\d|[.:/-]\d)")
_LONGEST_LABEL = 40
_SAMPLE = 20  # Lines of each rank.
_STEP_WORDS = ("step", "steps", "iter", "iters", "iteration", "it", "batch", "update", "updates")
_RANK_WORDS = ("rank", "gpu", "cuda", "device", "worker", "process", "proc", "pid", "replica", "default")


class Count(NamedTuple):
    """A whole number in a line, such as the 50 of `batch [50/151]`."""

    word: str  # The word just before it, in small letters; or empty.
    value: int
    total: int | None
    before: str  # The line up to it.

    @property
    def is_of_epochs(self) -> bool:
        return self.word in ("epoch", "epochs", "ep")

    @property
    def is_of_steps(self) -> bool:
        return self.word in _STEP_WORDS

    @property
    def is_of_progress(self) -> bool:
        return self.word not in _RANK_WORDS and (self.total is not None or self.is_of_steps or self.is_of_epochs)


def names_evaluation(text: str) -> bool:
    return bool(_EVALUATION.search(text))


def names_training(text: str) -> bool:
    return bool(_TRAINING.search(text))


def names_other_work(text: str) -> bool:
    """Whether it is the label of something else than training, such as `Validation` or `Loading shards`."""
    return bool(_EVALUATION.search(text) or _CHORE.search(text))


def names_a_pause(line: str) -> bool:
    return bool(_PAUSE.search(line))


def names_a_running_mean(line: str) -> bool:
    return bool(_RUNNING.search(line))


def names_a_record(before: str) -> bool:
    """Whether the score after this text is the best so far, and not the latest."""
    return bool(_RECORD.search(before[-_LONGEST_LABEL:]))


def is_a_bar(line: str) -> bool:
    return bool(_BAR.search(line))


def unit_named(before: str, after: str) -> str:
    """`samples` or `tokens`, if the text around a speed says which it counts; else empty."""
    match = _UNIT_AFTER.match(after)
    is_label_of_the_next = match and re.match(r"[a-z]*\s*[:=]", after[match.end() :])
    if not match or is_label_of_the_next:
        match = _UNIT_BEFORE.search(before[-_LONGEST_LABEL:])
    if not match:
        return ""
    return "tokens" if match["tokens"] else "samples"


def seconds_named(value: float, after: str) -> float | None:
    """The time of a step, if a unit follows its value. A bar turns from `s/it` to `it/s` as it gets faster."""
    unit = _TIME_UNIT.match(after)
    if not unit:
        return None
    if unit["per_second"]:
        return 1 / value if value else value
    return value / (1e3 if unit["ms"] else 1e6 if unit["us"] else 1)


def names_steps_a_second(after: str) -> bool:
    return bool(_OF_STEPS.match(after))


def names_one_device(before: str, after: str) -> bool:
    """Whether a speed's unit says that it is one device's, as `img/s/gpu` does."""
    follows = re.match(rf"\s?[a-z]+/s(?:ec)?{_OF_A_DEVICE}\b(?!\)?\s*[:=]|\s+\d)", after, re.IGNORECASE)
    return bool(follows or re.search(rf"{_OF_A_DEVICE}\)?\s*[:=]\s*$", before[-_LONGEST_LABEL:], re.IGNORECASE))


def total_after(after: str) -> int | None:
    """The 151, given what follows the 50 in `50/151`."""
    match = re.match(r"\s*(?:/|of)\s*(\d+)", after)
    return int(match[1]) if match else None


def counts_in(line: str) -> dict[tuple[str, int], Count]:
    """The line's whole numbers. A key is the same in lines of one form: a word, and how often it has come."""
    counts = {}
    seen: Counter[str] = Counter()
    for match in _COUNT.finditer(line):
        if len(match[0]) > _LONGEST_LABEL:
            continue
        before = line[: match.start()]
        label = before[-_LONGEST_LABEL:].lower().rstrip(" \t:=#[('\"")
        word = label[len(label.rstrip(ascii_lowercase)) :]
        value, total = (int(text.replace(",", "")) if text else None for text in match.groups())
        counts[word, seen[word]] = Count(word, value or 0, total, before)
        seen[word] += 1
    return counts


def _columns(lines: Sequence[str]) -> list[list[Count]]:
    """For each number that every line has, its values."""
    rows = [counts_in(line) for line in lines]
    return [[row[key] for row in rows] for key in rows[0] if all(key in row for row in rows)] if rows else []


def _changes(column: Sequence[Count]) -> int:
    return sum(earlier.value != later.value for earlier, later in itertools.pairwise(column))


def progress_in(lines: Sequence[str]) -> list[Count]:
    """For each line, its finest count of the work done. It is empty if they have none that moves."""
    finest = max((column for column in _columns(lines) if column[0].is_of_progress), key=_changes, default=[])
    return finest if _changes(finest) else []


def ranks_in(labels: Sequence[str], devices: int) -> list[int]:
    """For each line, a number that tells the rank that printed it. It is empty unless several ranks are seen."""
    if devices <= 1:
        return []
    if len(labels) > 4 * _SAMPLE * devices:  # A long output is searched whole only if its two ends leave that open.
        ends = [*labels[: _SAMPLE * devices], *labels[-_SAMPLE * devices :]]
        columns = [column for column in _columns(ends) if not column[0].is_of_progress]
        if not any(1 < len({count.value for count in column}) <= devices for column in columns):
            return []
    for column in _columns(labels):
        lines_of_rank = Counter(count.value for count in column)
        is_even = len(lines_of_rank) > 1 and devices % len(lines_of_rank) == 0 and len({*lines_of_rank.values()}) == 1
        take_turns = len(column) > len(lines_of_rank) and _changes(column) >= len(column) / 2
        is_prefix = re.fullmatch(r"\W*", column[0].before) and max(lines_of_rank) < devices
        is_named = column[0].word in _RANK_WORDS
        if is_even and (is_named or (not column[0].is_of_progress and (take_turns or is_prefix))):
            return [count.value for count in column]
    return []
