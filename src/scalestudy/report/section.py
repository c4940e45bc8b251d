"""What a part of the report gives. Its template in `sections/` has the module's name."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scalestudy.analysis.advice.changes import Advice
from scalestudy.config.schema import Study
from scalestudy.report.findings import Findings
from scalestudy.report.plots import Plot
from scalestudy.report.sentences import Answer
from scalestudy.results.doubts import Doubt


class Headline(NamedTuple):
    """The paragraph with which a section answers its question."""

    text: str
    advise: Callable[[Study], Advice] | None = None  # Gives what would answer the part that is not measured.
    is_predicted: bool = False
    doubts: tuple[Doubt, ...] = ()  # Those of every figure that the text gives, or that its verdict rests on.
    is_measured: bool = True  # If not, the text says why, and stands in the list of what was not measured.
    gap: str = ""  # The part of a measured question that belongs in that list.


def not_measured(advise: Callable[[Study], Advice] | None, why: str = "") -> Headline:
    return Headline(why, advise, is_measured=False)


@dataclass(frozen=True)
class Section:
    """It is on the page if it has a measured headline, an answer or a row."""

    title: str
    answers: Callable[[Findings], list[Answer]] = lambda _: []  # What neither the headline nor the table says.
    plots: Callable[[Findings], Iterable[Plot]] = lambda _: []
    headline: Callable[[Findings], Headline | None] = lambda _: None  # None where the question does not apply.
    rows: Callable[[Findings], Sequence[object]] = lambda _: []  # Those of its table.
    # Fewer plots of the same figures, for the page, or none if they would be no fewer. `plots` keep their files, whose
    # numbers users' documents have.
    shared_plots: Callable[[Findings], Iterable[Plot]] = lambda _: []
    topic: str = ""  # Its name in the list of what was not measured.
    own_title: Callable[[Findings], str] = lambda _: ""  # For findings that the usual title does not suit.

    def title_for(self, findings: Findings) -> str:
        return self.own_title(findings) or self.title
