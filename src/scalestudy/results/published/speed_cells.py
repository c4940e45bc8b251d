"""A cell of a column of speeds: `1,078 img/s`, `22.59M`, `1h 40min`, `20:39`, or the word for a run that failed."""

import re
from collections.abc import Callable
from dataclasses import replace

from scalestudy.results.published.paces import TIME_UNIT, Pace, Scope, pace_in, seconds_in

_NUMBER = r"[.,]?\d(?:[\d.,]|[ '\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d)))*(?:[eE][-+]?\d+)?"
_DEVIATION = re.compile(rf"\s*(?:\N{{PLUS-MINUS SIGN}}|\+/?-)\s*{_NUMBER}\s*%?")
_BEFORE = re.compile(r"^(?:[~\N{ALMOST EQUAL TO}']|about |approx\.? )\s*")
_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?(\d+):([0-5]\d)(?::([0-5]\d))?(\.\d+)?")
_SPAN = re.compile(rf"({_NUMBER}) ?({TIME_UNIT}|m|d)(?![a-z])\.?(?:,? and|,)? ?", re.IGNORECASE)
_FIGURE = re.compile(
    rf"(?P<number>\+?{_NUMBER}(?: ?[kKMGB](?![A-Za-z]))?)(?: ?[*x] ?(?P<times>[1-9]\d*))? ?(?P<unit>.*)"
)
RANGE = re.compile(rf"({_NUMBER}) ?(?:[-~\N{{EN DASH}}]|to) ?(?=\d)")
_SHORT_UNITS = {"m": "min", "d": "day"}


def _bare(cell: str) -> str:
    """Without its deviation, its marks, and what follows in brackets, unless that is its unit."""
    text = _BEFORE.sub("", _DEVIATION.sub("", cell)).rstrip(" *\N{DAGGER}\N{DOUBLE DAGGER}")
    figure, *brackets = re.split(r"[(\[]", text, maxsplit=1)
    if brackets and text.endswith((")", "]")):
        unit = brackets[0][:-1]
        is_unit = re.fullmatch(_NUMBER, figure.strip()) and (re.fullmatch(TIME_UNIT, unit) or _pace_of_unit(unit))
        text = f"{figure} {unit}" if is_unit and not re.search(r"\d", unit) else figure
    return re.sub(r"(?<=\d)h ?([0-5]\d)$", r"h \1min", " ".join(text.split()))


def _spans(text: str, is_time: bool) -> list[tuple[str, float]]:
    """The number and the seconds of each part of `1h 40min`. A lone `350M` or `3d` is a time only among times."""
    spans = _SPAN.findall(text)
    if not spans or _SPAN.sub("", text) or not (is_time or spans[1:] or spans[0][1].lower() not in _SHORT_UNITS):
        return []
    return [(number, seconds_in(_SHORT_UNITS.get(unit.lower(), unit))) for number, unit in spans]


def _pace_of_unit(unit: str) -> Pace | None:
    if re.fullmatch(r"/ ?s(?:ec)?", unit):
        return Pace(is_time=False, seconds=1.0)
    pace, phrase = pace_in(unit)
    return None if phrase.words else pace


def pace_of_cell(cell: str) -> Pace | None:
    """None unless the cell has a speed's unit, or is a time."""
    text = _bare(cell)
    if _CLOCK.fullmatch(text) or _spans(text, is_time=False):
        return Pace(is_time=True)
    figure = _FIGURE.fullmatch(text)
    return _pace_of_unit(figure["unit"]) if figure and figure["unit"] else None


def is_no_speed(cell: str) -> bool:
    """Whether it is a word, a zero or a percentage, and so stands for a run that failed or for no run at all."""
    text = _bare(cell)
    is_word = not re.search(r"\d", text) or re.match(r"(?i)#|error|fail|crash|oom|out of|time ?out|timed|n/a|nan", text)
    return bool(is_word or re.fullmatch(r"0(?:[.,]0*)?|[-+]?[\d.,]+ ?[%x]", text))


def read_cell(cell: str, pace: Pace, number: Callable[[str], float]) -> tuple[float, Pace]:
    """Its figure, and its column's pace with what the cell itself states. `number` reads one, or refuses it."""
    text = _bare(cell)
    if clock := _CLOCK.fullmatch(text):
        days, first, second, third = (int(part or 0) for part in clock.groups()[:4])
        starts_with_hours = clock[1] or clock[4] or pace.seconds == 3600
        seconds = 3600 * (24 * days + first) + 60 * second + third if starts_with_hours else 60 * first + second
        return seconds + float(clock[5] or 0), Pace(is_time=True, seconds=1.0).over(pace)
    if low := RANGE.match(text):
        (least, _), (most, own_pace) = (read_cell(end, pace, number) for end in (low[1], text[low.end() :]))
        if least < most <= 2 * least:  # Its middle stands for a narrow range. Any other is refused below.
            return (least + most) / 2, own_pace
    if spans := _spans(text, bool(pace.is_time)):
        return sum(number(part) * seconds for part, seconds in spans), Pace(is_time=True, seconds=1.0).over(pace)
    figure = _FIGURE.fullmatch(text)
    own = _pace_of_unit(figure["unit"]) if figure and figure["unit"] else Pace()
    if figure is None or own is None:
        return number(text), pace
    if figure["times"]:  # As in 62.6*4, a device's speed times the devices.
        return number(figure["number"]) * int(figure["times"]), replace(own.over(pace), scope=Scope.JOB)
    return number(figure["number"]), own.over(pace)
