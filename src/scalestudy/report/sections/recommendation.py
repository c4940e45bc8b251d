"""What should I run?"""

from functools import partial

from scalestudy.analysis.advice import for_questions
from scalestudy.analysis.batches import batch_in_words
from scalestudy.analysis.forecast.options import Option
from scalestudy.analysis.forecast.scenarios import SAME_HARDWARE
from scalestudy.analysis.parity import Parity
from scalestudy.core.grouping import grouped
from scalestudy.core.keys import UNKNOWN
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import duration, number, on_basis
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sections import budget
from scalestudy.report.sentences import in_a_list, target_in_words
from scalestudy.results.doubts import each_once
from scalestudy.results.setup import Basis


def _choices(findings: Findings) -> list[list[Option]]:
    """The options of each race and scenario. One device count is no choice."""
    races = grouped(findings.recommendation, lambda option: (option.setup.race, option.device_model, option.scenario))
    return [options for options in races if len(options) > 1 and _named(options)]


def _is_predicted(option: Option) -> bool:
    return option.basis is Basis.PREDICTED


def _named(options: list[Option]) -> list[Option]:
    """The fastest, the cheapest and the largest that pays off, as far as there are such."""
    return [option for option in options if option.is_fastest or option.is_cheapest or option.is_largest_efficient]


def headline(findings: Findings) -> Headline:
    """The full run, if there is a goal; and then the way to the target, if that was measured."""
    to_target = _to_target(findings)
    if findings.terms is None:
        return to_target
    of_goal = budget.headline(findings)
    if not any(options[0].scenario == SAME_HARDWARE for options in _choices(findings)):
        return of_goal
    return Headline(
        f"{of_goal.text}\n{to_target.text}",
        is_predicted=of_goal.is_predicted or to_target.is_predicted,
        doubts=each_once(of_goal.doubts, to_target.doubts),
    )


def _to_target(findings: Findings) -> Headline:
    """The advice for the race with the most measured options, on the same hardware."""
    as_measured = [options for options in _choices(findings) if options[0].scenario == SAME_HARDWARE]
    if not as_measured:
        doubts = each_once(*(option.doubts for option in findings.recommendation if option.scenario == SAME_HARDWARE))
        return not_measured(
            partial(for_questions.for_target, points=findings.convergence),
            "it takes a goal such as 300B tokens, or the time to a target on two device counts",
        )._replace(doubts=doubts)
    options = max(as_measured, key=lambda race: (sum(not _is_predicted(option) for option in race), len(race)))
    setup = options[0].setup
    subject = setup.model
    if setup.is_language_model and len({point.setup.sequence_length for point in findings.convergence}) > 1:
        subject += f" on sequences of {setup.tokens_per_sample:,.0f} tokens"
    text = f"To take {subject} to {target_in_words(setup)}: {_advice(options, findings.least_efficiency)}"
    # A winner also rests on each measured time that it was set against.
    compared = [*_named(options), *(option for option in options if not _is_predicted(option))]
    doubts = each_once(*(option.doubts for option in compared))
    return Headline(text, is_predicted=any(map(_is_predicted, _named(options))), doubts=doubts)


def _rows(findings: Findings) -> list[Option]:
    return [option for options in _choices(findings) for option in options]


def _advice(options: list[Option], least_payoff: float) -> str:
    sentences = [_of_fastest(options)]
    if any(option.is_cheapest for option in options):
        sentences += [_of_cheapest(options), _of_payoff(options, least_payoff)]
    else:
        sentences.append("Without the baseline's time, the cheapest is not known.")
    if ruled_out := [option for option in options if option.is_ruled_out]:
        sentences.append(f"The data do not support a recommendation of {_counts(ruled_out, 'or')}.")
    failing = [option for option in _named(options) if option.parity is Parity.FAILS]
    if batches := [
        batch_in_words(option.setup.global_batch, option.setup) for option in failing if option.setup.global_batch
    ]:
        sentences.append(f"At a batch of {' or '.join(dict.fromkeys(batches))} it meets the target, but ends up worse.")
    elif failing:
        sentences.append(f"On {_counts(failing, 'or')} it meets the target, but ends up worse.")
    return " ".join(sentences)


def _counts(options: list[Option], joined_by: str = "and") -> str:
    """Writes `1, 2 and 4 devices`."""
    if len(options) == 1:
        return counted(options[0].devices, "device")
    return f"{in_a_list((str(option.devices) for option in options), joined_by)} devices"


def _of_fastest(options: list[Option]) -> str:
    fastest = next(option for option in options if option.is_fastest)
    text = f"{_described(fastest)}, in {_time(fastest)} with start-up and validation"
    if tied := [option for option in options if option.ties_for_fastest]:
        text = f"{_counts(tied)} tie for the soonest, and the cheapest of those is {text}"
    else:
        text = f"the fastest is {text}"
    measured = [option for option in options if not _is_predicted(option)]
    if _is_predicted(fastest) and measured:
        best = min(measured, key=lambda option: option.wall_seconds.value)
        text += f"; the least time that was measured is {_time(best)}, on {counted(best.devices, 'device')}"
    return f"{text}."


def _of_cheapest(options: list[Option]) -> str:
    cheapest = next(option for option in options if option.is_cheapest)
    which = "That is also the cheapest" if cheapest.is_fastest else f"The cheapest is {_described(cheapest)}"
    text = f"{which}, at {_cost(cheapest)}"
    if rivals := [option for option in options if option.ties_for_cheapest and option is not cheapest]:
        text += f", though it ties with {_counts(rivals)}"
    return f"{text}."


def _of_payoff(options: list[Option], least_payoff: float) -> str:
    largest = next(option for option in options if option.is_largest_efficient)
    if largest.devices == largest.baseline_devices:
        text = f"No count above {largest.devices} is clearly {least_payoff:.0%} efficient in reaching the target"
    else:
        text = f"Up to {largest.devices} devices are clearly {least_payoff:.0%} efficient in reaching the target"
        if _is_predicted(largest):
            text += " (predicted)"
    if possible := [option for option in options if option.may_be_efficient]:
        text += f"; {_counts(possible, 'or')} may be"
    return f"{text}."


def _time(option: Option) -> str:
    return on_basis(option.wall_seconds, duration, option.basis)


def _cost(option: Option) -> str:
    if option.cost.is_known:
        return f"a cost of {on_basis(option.cost, number, option.basis)}"
    sign = "~" if _is_predicted(option) else ""
    return f"{sign}{number(option.device_hours.value)} billed device-hours"


def _described(option: Option) -> str:
    text = counted(option.devices, "device")
    if option.devices > 1 and option.algorithm.sync != UNKNOWN:
        text += f" with {option.algorithm}"
    if layout := option.layout_words:
        text += f" {'and' if option.devices > 1 else 'with'} {' and '.join(layout)}"
    if option.setup.global_batch:
        text += f" at a global batch of {batch_in_words(option.setup.global_batch, option.setup)}"
    return f"{text} ({option.basis})"


SECTION = Section("What should I run?", headline=headline, rows=_rows, topic="The time and the cost of a full run")
