"""The unit of a column of speeds: work in a time or time for some work, and whether it is a device's or the job's."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum

from scalestudy.results.published.multiples import MULTIPLES, unit_and_multiple
from scalestudy.results.published.phrases import DEVICE, NODE, Phrase

SAMPLES, TOKENS, TFLOP, STEPS, EPOCHS, RUNS = "samples", "tokens", "TFLOP", "steps", "epochs", "runs"

_WORK = {
    SAMPLES: "(?:sample|image|img|im|example|ex|frame|sequence|seq|sentence|item|picture)s?",
    TOKENS: "(?:token|tok)s?",
    "words": "words?",
    STEPS: "(?:step|it|iter|iteration|update)s?|(?:mini ?)?batch(?:es)?",
    EPOCHS: "epochs?",
}
_ANY_WORK = "|".join(_WORK.values())
_SECONDS = {
    "us|\N{GREEK SMALL LETTER MU}s|microseconds?": 1e-6,
    "ms|msecs?|milliseconds?": 1e-3,
    "s|secs?|seconds?": 1.0,
    "mins?|minutes?": 60.0,
    "h|hrs?|hours?": 3600.0,
    "days?": 86400.0,
    "weeks?": 604800.0,
}
TIME_UNIT = "|".join(_SECONDS)
_TIME_NAMES = dict(
    zip(
        _SECONDS.values(), ("microseconds", "milliseconds", "seconds", "minutes", "hours", "days", "weeks"), strict=True
    )
)
_A_TIME = "(?:wall ?(?:clock ?)?|run ?|elapsed )?time|duration|elapsed|latency|wall ?clock"
_A_SPEED = "throughput|speed"
_ABBREVIATIONS = {"fps|ips|sps|s per s": SAMPLES, "tps|tgs|t per s": TOKENS, "wps": "words", "ups": STEPS}
_TFLOPS = {"g": 1e-3, "t": 1.0, "p": 1e3, "e": 1e6}
_NO_WORK = rf"{_A_TIME}|{_A_SPEED}|{TIME_UNIT}|[a-z]"
_BYTES = "[kmgt]i?b|[kmgt]?(?:byte|bit)s?"


class Scope(StrEnum):
    """Its values are those of the flag `--column`."""

    JOB = "total"
    DEVICE = "per_device"
    NODE = "per_node"


@dataclass(frozen=True, kw_only=True)
class Pace:
    """What is not stated is None, or empty."""

    is_time: bool | None = None  # A time for some work, and not work in a time.
    unit: str = ""  # Of the work.
    amount: float = 1.0  # It is 1,000 for `k tokens/s`, and 500 for `minutes per 500 steps`.
    seconds: float | None = None  # In its unit of time.
    scope: Scope | None = None

    def over(self, other: "Pace | None") -> "Pace":
        """With what only the other states, unless one is a time and the other a rate."""
        if other is None or {self.is_time, other.is_time} == {True, False}:
            return self
        return Pace(
            is_time=other.is_time if self.is_time is None else self.is_time,
            unit=self.unit or other.unit,
            amount=other.amount if self.amount == 1 else self.amount,
            seconds=self.seconds or other.seconds,
            scope=self.scope or other.scope,
        )

    @property
    def work(self) -> str:
        """The unit of its work, or else what it is taken to be."""
        return self.unit or (RUNS if self.is_time else SAMPLES)

    def per_second(self, figure: float) -> float:
        return self.amount * (1 / figure if self.is_time else figure) / (self.seconds or 1)

    def __str__(self) -> str:
        time = _TIME_NAMES[self.seconds or 1.0]
        if self.is_time:
            work = f"each {self.work.removesuffix('s')}" if self.amount == 1 else f"{self.amount:,.10g} {self.work}"
            return f"the time of {work}, in {time}" if self.seconds else f"the time of {work}"
        scope = {Scope.DEVICE: "of each device", Scope.NODE: "of each node"}.get(self.scope or Scope.JOB)
        multiple = "" if self.amount == 1 else f"{self.amount:,.10g} x "
        return f"{multiple}{self.work} per {time.removesuffix('s')} {scope or 'of all devices together'}"


def seconds_in(unit: str) -> float:
    return next(seconds for pattern, seconds in _SECONDS.items() if re.fullmatch(pattern, unit.lower()))


def pace_in(text: str) -> tuple[Pace | None, Phrase]:
    """The pace that a text states, if it states one, and its other words."""
    text = re.sub(r"\b([km])(?=tok|im[ag]|sampl|word)", r"\1 ", text, flags=re.IGNORECASE)
    others, multiple = unit_and_multiple(text)
    rate, phrase = _pace_in(others)
    if rate and not rate.is_time:
        return replace(rate, amount=rate.amount * multiple), phrase
    return _pace_in(text)


def _pace_in(text: str) -> tuple[Pace | None, Phrase]:
    phrase = Phrase(text)
    # Such words describe the run. Their `per GPU` and `batch` say nothing of the unit.
    phrase.take(rf"(?:batch(?: ?size)?|bs) ?(?:of )?\d+(?: per {DEVICE})?", keeps_text=True)
    phrase.take(rf"\d+ (?:(?:{_WORK[SAMPLES]}) )?per {DEVICE}|per {DEVICE} batch(?: size)?", keeps_text=True)
    scope = _take_scope(phrase)
    pace = _take_flops(phrase, scope) or _take_rate(phrase) or _take_time(phrase)
    if speed := phrase.take(_A_SPEED):
        pace = pace or Pace(is_time=None if speed[0] == "speed" else False)
    if pace is None:
        return None, Phrase(text)
    if pace.is_time is False and pace.unit and phrase.words and re.fullmatch(DEVICE, phrase.words):
        scope = Scope.DEVICE  # As in `tokens_per_sec_gpu`.
        phrase.take(DEVICE)
    if pace.is_time and scope is Scope.JOB:  # A total time is that of a whole run, however much work each device has.
        scope = None
    return pace.over(Pace(scope=scope)), phrase


def _take_scope(phrase: Phrase) -> Scope | None:
    is_total = phrase.take(rf"(?:in )?total|aggregated?|overall|global|combined|(?:of )?all {DEVICE}s")
    if phrase.take(rf"(?:per|(?:of |on )?each) (?:single )?{DEVICE}|{DEVICE} each"):
        return Scope.DEVICE
    if phrase.take(rf"(?:per|(?:of |on )?each) {NODE}"):
        return Scope.NODE
    return Scope.JOB if is_total else None


def _unit_named(noun: str) -> str:
    return next((unit for unit, pattern in _WORK.items() if re.fullmatch(pattern, noun)), noun)


def _take_flops(phrase: Phrase, scope: Scope | None) -> Pace | None:
    """Without a time, GFLOPs are a model's size and total TFLOP a run's work. Any others stand for a rate."""
    flops = phrase.has(r"([gtpe])(?:era ?|eta ?|xa ?)?flops?( per s(?:ec|econd)?)?|([gt])f( per s(?:ec)?)")
    if flops is None:
        return None
    is_rate = flops[2] or flops[4] or "FLOPS" in phrase.text or not (flops[1] == "g" or scope is Scope.JOB)
    if not (is_rate or phrase.has(_A_SPEED)):
        return None
    phrase.take(flops[0])
    return Pace(is_time=False, unit=TFLOP, amount=_TFLOPS[flops[1] or flops[3]], seconds=1.0)


def _take_rate(phrase: Phrase) -> Pace | None:
    for pattern, unit in _ABBREVIATIONS.items():
        if short := phrase.take(pattern):
            return Pace(is_time=False, unit=unit, seconds=1.0, scope=Scope.DEVICE if short[0] == "tgs" else None)
    if phrase.has(rf"(?:{_A_TIME}) (?:\S+ )*per (?:{TIME_UNIT})"):  # As in `time per step / s`.
        return None
    no_work = _NO_WORK if phrase.has(_A_SPEED) else f"{_NO_WORK}|{_BYTES}"
    rate = phrase.take(rf"(?!(?:{no_work}) )([a-z]+) (?:processed )?(?:per|an?) ({TIME_UNIT})")
    if not (rate or phrase.has(rf"{_A_TIME}|per \S+ \S+ s(?:ec|econd)?")):  # As in `samples_sec`.
        rate = phrase.take(rf"({_WORK[SAMPLES]}|{_WORK[TOKENS]}|steps|iters) ?(?:per)?(sec|second|(?<= )s)")
    return Pace(is_time=False, unit=_unit_named(rate[1]), seconds=seconds_in(rate[2])) if rate else None


def _take_time(phrase: Phrase) -> Pace | None:
    if phrase.has(rf"(?:{DEVICE}|{NODE}|core) (?:h|hrs?|hours?|days?)"):  # That is a cost.
        return None
    amount = r"(?:(?P<amount>\d+[kmb]?|[km]) )?"
    work = rf"(?P<work>{_ANY_WORK})"
    is_time = (
        phrase.has(_A_TIME)
        or phrase.has(
            rf"(?:{TIME_UNIT}) (?:per|every|for|an?) {amount}{work}|(?:step|iter|iteration|epoch) (?:{TIME_UNIT})"
        )
        or re.search(
            rf"\s[(\[](?:in )?(?:{TIME_UNIT})[)\]]|(?<![a-z])(?:seconds|minutes|hours|days|weeks)(?![a-z])",
            phrase.text,
            re.I,
        )
    )
    if not is_time:
        return None
    of = (
        phrase.take(rf"(?:per|every|over|for|of|an?) (?:one )?{amount}{work}")
        or phrase.take(rf"{amount}{work}(?= (?:{_A_TIME}|{TIME_UNIT})(?!\S))")
        or phrase.take(rf"(?P<amount>\d+[kmb]?) {work}")
    )
    said = phrase.take(_A_TIME)
    unit = _unit_named(of["work"]) if of else STEPS if said and said[0] == "latency" else ""
    return Pace(is_time=True, unit=unit, amount=_amount(of["amount"] if of else None), seconds=_take_time_unit(phrase))


def _take_time_unit(phrase: Phrase) -> float | None:
    """Of a clock's form such as hh:mm, it is that of the first part."""
    if clock := phrase.take("hh? mm(?: ss)?|mm? ss"):
        return 3600.0 if clock[0].startswith("h") else 60.0
    if re.search(r"[(\[]m[)\]]", phrase.text) and phrase.take("m"):
        return 60.0
    # In `min time (s)` and `ViT-S time (ms)`, the unit is the last of the words that could be one.
    unit = phrase.take(rf"(?:per |in )?({TIME_UNIT})(?!(?: \S+)* (?:{TIME_UNIT})(?!\S))")
    return seconds_in(unit[1]) if unit else None


def _amount(text: str | None) -> float:
    if not text:
        return 1.0
    return float(text.rstrip("kmb") or 1) * MULTIPLES.get(text[-1], 1) or 1.0
