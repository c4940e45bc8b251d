"""What a part of the report gives. Its template in `sections/` has the module's name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from scalestudy.report.findings import Findings
from scalestudy.report.plots import Plot
from scalestudy.report.sentences import Answer


class Headline(NamedTuple):
    text: str
    config: str = ""  # The lines that would answer what is not measured.
    is_predicted: bool = False


def not_measured(config: str, why: str = "") -> Headline:
    return Headline(f"Not measured: {why}." if why else "Not measured.", config)


@dataclass(frozen=True)
class Section:
    title: str
    answers: Callable[[Findings], list[Answer]] = lambda _: []
    plots: Callable[[Findings], Iterable[Plot]] = lambda _: []
    headline: Callable[[Findings], Headline] | None = None  # Each of the seven questions has one, for the first screen.
