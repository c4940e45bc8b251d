"""The verdict's two sentences: what to run, and how sure that is."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scalestudy.analysis.batches import batch_in_words
from scalestudy.analysis.choice.counts import Count
from scalestudy.analysis.choice.records import Choice, Drawback, Grounds, PassedOver
from scalestudy.core.grouping import by_key
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import (
    factor,
    factor_ends,
    is_a_time,
    is_known,
    percent,
    speed,
    three_digits,
    wall_time,
)
from scalestudy.report.plots import shortened
from scalestudy.report.sentences import in_a_list, series_words, target_in_words
from scalestudy.results.doubts import Doubt, DoubtKind, each_once

_MOST_KINDS = 2  # Of doubt, that the verdict names.
MAY_CHANGE = "That may change, as the study is not finished"
MOST_LETTERS = 40  # Of a model's name.

# Those that are not about efficiency.
_DRAWBACKS = {
    Drawback.MISSES_TARGET: "misses the target",
    Drawback.NO_FIGURE: "has no figure to compare",
    Drawback.NO_SOONER: "is not clearly sooner, once start-up and validation count",
    Drawback.LEARNS_WORSE: "learns less from the same data",
    Drawback.NO_FASTER: "is no faster",
    Drawback.UNBELIEVABLE: "is too fast to be believed",
}


class Verdict(NamedTuple):
    what_to_run: str
    how_sure: str
    doubts: tuple[Doubt, ...] = ()  # Those of the figures that it rests on.

    def __str__(self) -> str:
        return f"{self.what_to_run} {self.how_sure}"


def verdict_on_choices(choices: Sequence[Choice], findings: Findings) -> Verdict:
    wording = _Wording(choices, findings)
    doubts = each_once(*(choice.doubts for choice in choices))
    if not any(choice.has_alternatives for choice in choices):
        how_sure = f"No other number of {findings.device_noun}s has a reliable speed, so nothing shows how many to use"
        return Verdict(f"{wording.on_one_count()}.", with_doubts(how_sure, doubts, but=DoubtKind.ONE_REPEAT), doubts)
    what_to_run = wording.for_one_model() if len(choices) == 1 else wording.for_several_models()
    return Verdict(f"{what_to_run}.", wording.how_sure(doubts), doubts)


def with_doubts(how_sure: str, doubts: Iterable[Doubt], but: DoubtKind | None = None) -> str:
    """No verdict rests on a doubted figure without saying so. The sentence itself already tells of the kind `but`."""
    kinds = list(dict.fromkeys(doubt.kind.words for doubt in doubts if doubt.kind is not but))
    if not kinds:
        return f"{how_sure}."
    named = [*kinds[:_MOST_KINDS], *(["others"] if kinds[_MOST_KINDS:] else [])]
    return f"{how_sure}; some figures are in doubt ({', '.join(named)})."


def model_name(choice: Choice, among: Sequence[Choice]) -> str:
    """With whatever tells it from another subject of the same model."""

    def details(other: Choice) -> list[str]:
        setup = other.chosen.setup
        return [
            f"at {setup.computation.image_size} px" if setup.computation.image_size else "",
            f"at {setup.sequence_length:,.0f} tokens" if setup.sequence_length else "",
            f"({other.chosen.device_model})",
        ]

    model = choice.chosen.setup.model
    of_namesakes = [details(other) for other in among if other.chosen.setup.model == model]
    telling = [detail for place, detail in enumerate(details(choice)) if len({of[place] for of in of_namesakes}) > 1]
    short = shortened(model, MOST_LETTERS)
    namesakes = {
        other.chosen.setup.model for other in among if shortened(other.chosen.setup.model, MOST_LETTERS) == short
    }
    return " ".join(filter(None, [short if len(namesakes) == 1 else model, *telling]))


class _Wording:
    def __init__(self, choices: Sequence[Choice], findings: Findings) -> None:
        self._choices, self._findings = choices, findings
        self._least = findings.least_efficiency

    def _devices(self, count: int) -> str:
        return counted(count, self._findings.device_noun)

    def _name(self, choice: Choice) -> str:
        return model_name(choice, self._choices)

    def _name_and_set_up(self, choice: Choice) -> str:
        """With the words that tell its series from the model's others, if they are few."""
        chosen = choice.chosen
        of_rivals = [series_words(rival.setup) for rival in choice.rivals]
        telling = [word for word in series_words(chosen.setup) if any(word not in words for words in of_rivals)]
        if chosen.devices == 1:
            telling = [
                word for word in telling if word not in (str(chosen.setup.algorithm), f"{chosen.setup.scaling} scaling")
            ]
        set_up = ", ".join(telling)
        return f"{self._name(choice)} ({set_up})" if 0 < len(set_up) <= MOST_LETTERS else self._name(choice)

    def on_one_count(self) -> str:
        choice = self._choices[0]
        chosen = choice.chosen
        subject = f"On {self._devices(chosen.devices)}, {self._name_and_set_up(choice)}"
        if choice.grounds is Grounds.GOAL:
            return f"{subject} takes {self._full_run(choice)}"
        best = f", in the fastest of {len(choice.rivals) + 1:,} set-ups" if choice.rivals else ""
        return f"{subject} {_does(chosen)}{best}"

    def for_one_model(self) -> str:
        choice = self._choices[0]
        chosen = choice.chosen
        run = f"Run {self._name_and_set_up(choice)} on {self._devices(chosen.devices)}"
        if choice.grounds is Grounds.GOAL:
            return f"{run}: it takes {self._full_run(choice)}"
        if choice.grounds is Grounds.TARGET and chosen.global_batch:
            run += f" at a global batch of {batch_in_words(chosen.global_batch, chosen.setup)}"
        reasons = [self._gain(choice, chosen)] if chosen.is_scaled_up else []
        reasons += [f"on {larger.at.devices:,} it {self._why_not(choice, larger)}" for larger in choice.passed_over[:1]]
        return f"{run}: {', while '.join(reasons)}" if reasons else run

    def _full_run(self, choice: Choice) -> str:
        assert choice.budget_row is not None
        bill = choice.chosen.bill
        text = f"about {wall_time(bill.days.value)} for {choice.budget_row.full_run}"
        if bill.cost.is_known:
            return f"{text}, and costs {three_digits(bill.cost.value)}"
        return f"{text}, or {three_digits(bill.device_hours.value)} {self._findings.device_noun}-hours"

    def _gain(self, choice: Choice, count: Count) -> str:
        baseline = f"on {count.baseline_devices:,}"
        if choice.grounds is Grounds.TARGET:
            target = target_in_words(count.setup)
            return f"it reaches {target} {factor(count.to_target.value)} times as fast as {baseline}"
        if not count.speedup.is_known:
            return f"it {_does(count)}"
        return f"it {_does(count)}, {factor(count.speedup.value)} times as fast as {baseline}"

    def _why_not(self, choice: Choice, larger: PassedOver) -> str:
        if larger.drawback in _DRAWBACKS:
            return _DRAWBACKS[larger.drawback]
        gain, least = choice.gain(larger.at).value, percent(self._least)
        is_open = larger.drawback is Drawback.NOT_CLEARLY_EFFICIENT
        if choice.chosen.is_scaled_up or not is_known(gain):
            in_that = " at that" if choice.grounds is Grounds.TARGET else ""
            return f"is {'not clearly' if is_open else 'less than'} {least} efficient{in_that}"
        verb = f"reaches {target_in_words(larger.at.setup)}" if choice.grounds is Grounds.TARGET else "is"
        if is_open:
            return f"{verb} {factor(gain)} times as fast, which is not clearly {least} efficient"
        return f"{verb} only {factor(gain)} times as fast"

    def for_several_models(self) -> str:
        by_count = by_key(sorted(self._choices, key=lambda choice: -choice.chosen.devices), lambda c: c.chosen.devices)
        phrases: list[str] = []
        for count, choices in by_count.items():
            devices = f"{count:,}" if phrases else self._devices(count)
            phrases.append(f"{in_a_list(map(self._name, choices))} on {devices}")
        run = f"Run {phrases[0]}" if len(phrases) == 1 else f"Run {', '.join(phrases[:-1])}, and {phrases[-1]}"
        drawbacks = {larger.drawback for choice in self._choices for larger in choice.passed_over[:1]}
        if not drawbacks:
            return f"{run}, the most that were measured" if all(map(self._is_largest_measured, self._choices)) else run
        if drawbacks & _DRAWBACKS.keys():
            return f"{run}: more are not clearly worth it"
        bound = f" (up to {self._findings.focus_devices:,})" if self._findings.focus_devices else ""
        return f"{run}, as more{bound} are not shown to be {percent(self._least)} efficient"

    def _is_largest_measured(self, choice: Choice) -> bool:
        of_model = (point for point in self._findings.timed if point.setup.model == choice.chosen.setup.model)
        return choice.chosen.devices == max((point.setup.devices for point in of_model), default=0)

    @property
    def _is_predicted(self) -> bool:
        return any(choice.chosen.is_predicted for choice in self._choices)

    def how_sure(self, doubts: Sequence[Doubt]) -> str:
        if self._findings.is_unfinished:
            return with_doubts(MAY_CHANGE, doubts, but=DoubtKind.UNFINISHED)
        if self._is_predicted:
            return with_doubts(f"That is a prediction, not a measurement{self._range()}", doubts)
        gains = [
            choice.gain(count)
            for choice in self._choices
            for count in (choice.chosen, *(larger.at for larger in choice.passed_over))
            if count.is_scaled_up and choice.gain(count).is_known
        ]
        if not all(gain.has_interval for gain in gains):
            return with_doubts(
                "That is not certain, as a single run cannot show the noise", doubts, DoubtKind.ONE_REPEAT
            )
        for choice in self._choices:
            for count, drawback in choice.passed_over:
                if drawback is Drawback.NOT_CLEARLY_EFFICIENT:
                    whose = f"{self._name(choice)}'s" if self._choices[1:] else "the"
                    return with_doubts(f"More repeats may change that, as {_between(whose, choice, count)}", doubts)
        if (imported := self._findings.imported) and imported.unread:
            return with_doubts(f"That may change, as {counted(len(imported.unread), 'run')} could not be read", doubts)
        if doubts or not gains:
            return with_doubts("That is not certain", doubts)
        if tied := sum(len(choice.tied_rivals) for choice in self._choices):
            others = "another set-up is" if tied == 1 else f"{tied:,} other set-ups are"
            return f"Repeats confirm the count, but {others} as fast within the noise, and the best may just be lucky."
        return f"Repeats confirm the timings{self._range()}."

    def _range(self) -> str:
        """Of the one figure that the first sentence gives."""
        if self._choices[1:]:
            return ""
        choice = self._choices[0]
        count = choice.chosen
        if choice.grounds is Grounds.GOAL:
            days = count.bill.days
            low, high = (wall_time(end, like=days.value) for end in (days.low, days.high))
            return f": it should take from {low} to {high}" if days.low < days.high and low != high else ""
        if not count.is_scaled_up and choice.passed_over:
            count = choice.passed_over[0].at
        gain = choice.gain(count)
        return (
            f": {_between('the', choice, count)}" if gain.low < gain.high and len(set(factor_ends(gain))) == 2 else ""
        )


def _does(count: Count) -> str:
    said = count.setup.as_said(count.speed)
    return f"takes {speed(said)}" if is_a_time(said.unit) else f"processes {speed(said)}"


def _between(whose: str, choice: Choice, count: Count) -> str:
    low, high = factor_ends(choice.gain(count))
    to_target = " to target" if choice.grounds is Grounds.TARGET else ""
    return f"{whose} speedup{to_target} on {count.devices:,} lies between {low} and {high}"
