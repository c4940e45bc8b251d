"""All the doubts of a study, each once, with what would settle them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Protocol

from scalestudy.analysis.advice.changes import Advice
from scalestudy.analysis.advice.for_doubts import advice_for
from scalestudy.config.schema import Study
from scalestudy.core.grouping import by_key
from scalestudy.results.doubts import Doubt, DoubtKind


class Doubted(Protocol):
    @property
    def doubts(self) -> tuple[Doubt, ...]: ...


@dataclass(frozen=True)
class OpenDoubt:
    """The doubts of one kind, in one experiment or in several. One change settles them all."""

    kind: DoubtKind
    doubts: tuple[Doubt, ...]
    advice: Advice

    @property
    def experiment(self) -> str:
        return ", ".join(dict.fromkeys(doubt.experiment for doubt in self.doubts))

    @cached_property
    def texts(self) -> list[str]:
        """Each with its model, where they are of several."""
        if len({doubt.model for doubt in self.doubts}) > 1:
            return list(dict.fromkeys(f"for {doubt.model}, {doubt.text}" for doubt in self.doubts))
        return list(dict.fromkeys(doubt.text for doubt in self.doubts))

    @property
    def note(self) -> str:
        return "; ".join(self.texts)

    @property
    def in_brief(self) -> str:
        first, *others = self.texts
        return f"{first}; and {len(others):,} more like it" if others else first


def open_doubts(findings: Iterable[Doubted], study: Study | None, config_files: tuple[str, ...]) -> list[OpenDoubt]:
    """One for each kind and experiment, in the order of `DoubtKind`, which ends with those about predictions."""
    distinct = {(doubt, doubt.experiment, doubt.model): doubt for finding in findings for doubt in finding.doubts}
    by_kind = by_key(distinct.values(), lambda doubt: doubt.kind)
    return [
        OpenDoubt(kind, tuple(doubts), replace(advice_for(by_kind[kind], experiment, study), config_files=config_files))
        for kind in DoubtKind
        for experiment, doubts in by_key(by_kind.get(kind, []), lambda doubt: doubt.experiment).items()
    ]


def by_kind_alone(doubts: Iterable[OpenDoubt]) -> list[OpenDoubt]:
    """The same, with each kind's experiments taken together."""
    return [
        OpenDoubt(
            kind,
            tuple(doubt for part in parts for doubt in part.doubts),
            reduce(Advice.joined, (part.advice for part in parts)),
        )
        for kind, parts in by_key(doubts, lambda doubt: doubt.kind).items()
    ]
