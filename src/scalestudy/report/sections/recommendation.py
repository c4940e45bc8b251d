"""What should I run?"""

from scalestudy.analysis.forecast.scenarios import SAME_HARDWARE
from scalestudy.analysis.parity import Parity
from scalestudy.analysis.recommendation import Option
from scalestudy.core.grouping import grouped
from scalestudy.core.keys import UNKNOWN
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import duration, number, on_basis
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import Answer
from scalestudy.results.setup import Basis


def _choices(findings: Findings) -> list[list[Option]]:
    """The options of each race and scenario. One device count is no choice."""
    races = grouped(findings.recommendation, lambda option: (option.setup.race, option.device_model, option.scenario))
    return [options for options in races if len(options) > 1]


def _is_predicted(option: Option) -> bool:
    return option.basis is Basis.PREDICTED


def _chosen(options: list[Option]) -> tuple[Option, Option, Option]:
    """The fastest, the cheapest, and the largest that is efficient."""
    return (
        next(option for option in options if option.is_fastest),
        next(option for option in options if option.is_cheapest),
        next(option for option in options if option.is_largest_efficient),
    )


def headline(findings: Findings) -> Headline:
    """The advice for the race with the most measured options, on the same hardware."""
    as_measured = [options for options in _choices(findings) if options[0].scenario == SAME_HARDWARE]
    if not as_measured:
        return not_measured(
            "target: {val_accuracy: 0.95}, what_if: {price_per_device_hour: 2}",
            "it takes the time to a target on two device counts",
        )
    options = max(as_measured, key=lambda race: (sum(not _is_predicted(option) for option in race), len(race)))
    setup = options[0].setup
    text = f"For {setup.model} to {setup.target}: {_advice(options, findings.least_efficiency)}"
    return Headline(text, is_predicted=any(map(_is_predicted, _chosen(options))))


def answers(findings: Findings) -> list[Answer]:
    return [
        Answer(f"{options[0].setup.race}; {options[0].scenario}", _advice(options, findings.least_efficiency))
        for options in _choices(findings)
    ]


def _advice(options: list[Option], least_efficiency: float) -> str:
    fastest, cheapest, largest = chosen = _chosen(options)
    if_predicted = " (predicted)" if _is_predicted(largest) else ""
    sentences = [
        _of_fastest(fastest, options),
        f"The cheapest is {'the same' if cheapest is fastest else _described(cheapest)}, at {_cost(cheapest)}.",
        f"The largest that is {least_efficiency:.0%} efficient has {counted(largest.devices, 'device')}{if_predicted}.",
    ]
    failing = dict.fromkeys(f"{option.setup.global_batch:,}" for option in chosen if option.parity is Parity.FAILS)
    if failing:
        sentences.append(f"At a batch of {' or '.join(failing)} it meets the target, but fails parity.")
    return " ".join(sentences)


def _of_fastest(fastest: Option, options: list[Option]) -> str:
    text = f"the fastest is {_described(fastest)}, in {_time(fastest)}"
    _, at_its_slowest = _span(fastest)
    if rivals := [option for option in options if option is not fastest and _span(option)[0] <= at_its_slowest]:
        text += f", though not clearly ahead of {', '.join(str(rival.devices) for rival in rivals)}"
    measured = [option for option in options if not _is_predicted(option)]
    if _is_predicted(fastest) and measured:
        best = min(measured, key=lambda option: option.seconds_to_target.value)
        text += f"; of those measured, {counted(best.devices, 'device')}, in {_time(best)}"
    return f"{text}."


def _span(option: Option) -> tuple[float, float]:
    """The least and the most that its time may be, as far as is known."""
    seconds = option.seconds_to_target
    return (seconds.low, seconds.high) if seconds.has_interval else (seconds.value, seconds.value)


def _time(option: Option) -> str:
    return on_basis(option.seconds_to_target, duration, option.basis)


def _cost(option: Option) -> str:
    if option.cost.is_known:
        return f"a cost of {on_basis(option.cost, number, option.basis)}"
    sign = "~" if _is_predicted(option) else ""
    return f"{sign}{number(option.device_hours)} device-hours"


def _described(option: Option) -> str:
    text = counted(option.devices, "device")
    if option.devices > 1 and option.algorithm.sync != UNKNOWN:
        text += f" with {option.algorithm}"
    return f"{text} at a global batch of {option.setup.global_batch:,} ({option.basis})"


SECTION = Section("What should I run?", answers, headline=headline)
