"""Does the speedup hold for a model that is heavy on communication?"""

import re

import pandas as pd

from scalestudy.analysis.intervals import difference, logs_behind
from scalestudy.analysis.points import Row, grouped
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import percent, with_interval
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import Answers, capital, largest_of, speedups

_PLACE = ("experiment", "engine", "algorithm", "scaling", "devices", "device_model", "data_kind")


def is_heavy(row: Row) -> bool:
    """These have many weights for their arithmetic, most of them in dense layers."""
    return bool(re.search(r"alex[ _-]?net|vgg|caffenet|overfeat", row["model"], re.IGNORECASE))


def _pairs(findings: Findings) -> list[tuple[Row, Row | None]]:
    """Each heavy series, with the flattering one that ran beside it: Inception, or else the most efficient."""
    usable = speedups(findings)
    lighter = {_place(rows[0]): rows for rows in grouped((row for row in usable if not is_heavy(row)), *_PLACE)}
    pairs: list[tuple[Row, Row | None]] = []
    for rows in grouped(filter(is_heavy, usable), "series", "device_model"):
        row = largest_of([row for row in rows if _place(row) in lighter] or rows, findings.focus_devices)
        light = max(
            lighter.get(_place(row), []),
            key=lambda one: ("inception" in one["model"].lower(), one["efficiency"]),
            default=None,
        )
        pairs.append((row, light))
    return pairs


def _place(row: Row) -> tuple[object, ...]:
    return tuple(row[key] for key in _PLACE)


def _compared(heavy: Row, light: Row | None) -> str:
    how = ", ".join(word for word in (f"{heavy['scaling']} scaling", heavy["algorithm"]) if word != "unknown")
    text = f"on {counted(heavy['devices'], 'device')} ({how}), {heavy['model']} has an efficiency of "
    text += with_interval(heavy, "efficiency", percent)
    if light is None:
        return f"{text}, and no lighter model ran beside it."
    text += f", against {with_interval(light, 'efficiency', percent)} for {light['model']}"
    logs = (logs_behind(row["efficiency"], row["efficiency_high"], row["repeats"]) for row in (heavy, light))
    _, low, high = difference(*logs)
    if pd.isna(low):
        return f"{text}."
    return f"{text}: {'lower beyond' if high < 0 else 'higher beyond' if low > 0 else 'a difference within'} the noise."


def answers(findings: Findings) -> Answers:
    return [(heavy["series"], _compared(heavy, light)) for heavy, light in _pairs(findings)]


def headline(findings: Findings) -> Headline:
    if not (pairs := _pairs(findings)):
        return not_measured("model: [alexnet, inceptionv3]", "there is no speedup for AlexNet or VGG")
    pair = max(
        pairs,
        key=lambda pair: (bool(pair[1]), pair[0]["scaling"] == "weak", pair[0]["devices"], -pair[0]["efficiency"]),
    )
    return Headline(capital(_compared(*pair)))


SECTION = Section("Does that hold for a communication-heavy model?", answers, headline=headline)
