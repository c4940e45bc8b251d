"""How large can the batch grow, and what keeps it converging?"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from scalestudy.analysis.advice import for_questions
from scalestudy.analysis.batches import BatchLimits, Bracket, batch_in_words
from scalestudy.analysis.critical_batch import LEAST_BATCHES
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import ABSENT, is_known, rounded
from scalestudy.report.plots import Plot
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sections.batch_plot import batch_figure
from scalestudy.report.sentences import score_noun
from scalestudy.results.setup import Basis


def _count_known(limits: BatchLimits) -> int:
    unchanged, any_recipe = limits.unchanged, limits.any_recipe
    figures = unchanged.holds, unchanged.fails, any_recipe.holds, any_recipe.fails, limits.critical_batch.value
    return sum(map(is_known, figures))


def best_known(findings: Findings) -> BatchLimits | None:
    """The limits of the family of which most is known."""
    limits = max(findings.batch, key=lambda family: (_count_known(family), family.any_recipe.holds or 0), default=None)
    return limits if limits and _count_known(limits) else None


def headline(findings: Findings) -> Headline:
    limits = best_known(findings)
    if limits is None:
        return not_measured(for_questions.for_batch_limits)
    simulated = ", on simulated devices" if limits.setup.basis is Basis.SIMULATED else ""
    sentences = [f"This is for {limits.setup.model}{simulated}.", *_both_brackets(limits)]
    if limits.y_helped:
        sentences.append(f"What helped: {limits.y_helped}.")
    if limits.critical_batch.is_known:
        sentences.append(f"The critical batch, beyond which a larger one saves few steps, is {_critical(limits)}.")
    measured = Headline(" ".join(sentences), doubts=limits.doubts)
    if limits.unchanged.fails:
        return measured
    family = (point.setup for point in findings.convergence if point.setup.family == limits.setup.family)
    largest = max(setup.global_batch or 0 for setup in family)
    advise = partial(for_questions.for_batch_limits, name=limits.setup.experiment, largest_batch=largest)
    return measured._replace(advise=advise, gap="The batch at which an unchanged recipe fails")


def _both_brackets(limits: BatchLimits) -> list[str]:
    unchanged, any_recipe = _bracket(limits.unchanged, limits), _bracket(limits.any_recipe, limits)
    if unchanged and unchanged == any_recipe:
        return [f"With the recipe unchanged or tuned, {unchanged}."]
    recipes = {"With the recipe unchanged": unchanged, "With the best recipe that was tried": any_recipe}
    return [f"{recipe}, {bracket}." for recipe, bracket in recipes.items() if bracket]


def _bracket(bracket: Bracket, limits: BatchLimits) -> str:
    """A bracket in words, or nothing if no batch was tried."""
    if bracket.holds is None:
        return ""
    score = score_noun(limits.points[-1])
    holds, fails = (batch_in_words(batch or 0, limits.setup) for batch in (bracket.holds, bracket.fails))
    if bracket.holds > limits.baseline_batch:
        if bracket.fails is None:
            return f"{score} holds up to a batch of {holds}, and no batch is shown to harm it"
        return f"{score} holds up to a batch of {holds}, and is worse at {fails}"
    if bracket.fails is None:
        return f"batches above {holds} were not tested enough to tell whether {score} holds"
    return f"no batch above {holds} is shown to keep the {score}, which is worse at {fails}"


def _critical(limits: BatchLimits) -> str:
    batch, unit = limits.critical_batch, ""
    if limits.setup.is_language_model:
        batch, unit = limits.critical_batch_tokens, " tokens"
    if not batch.is_known:
        return ABSENT
    if batch.low == 0 and math.isinf(batch.high):
        return "not bounded by these batches"
    if math.isinf(batch.value):
        return f"above {rounded(batch.low)}{unit}"
    if batch.value == 0:
        return f"below {rounded(batch.high)}{unit}"
    return f"about {rounded(batch.value)}{unit} ({rounded(batch.low)} to {rounded(batch.high)})"


class Row(NamedTuple):
    limits: BatchLimits
    figures: list[str]
    remarks: list[str]


def _rows(findings: Findings) -> list[Row]:
    return [_row(limits, findings) for limits in findings.batch if _count_known(limits)]


def _row(limits: BatchLimits, findings: Findings) -> Row:
    setup, unchanged, any_recipe = limits.setup, limits.unchanged, limits.any_recipe
    batches = (limits.baseline_batch, unchanged.holds, unchanged.fails, any_recipe.holds, any_recipe.fails)
    noise = f"{rounded(limits.noise_scale_tokens)} tokens" if setup.is_language_model else rounded(limits.noise_scale)
    figures = [batch_in_words(batch, setup) if batch else ABSENT for batch in batches]
    figures += [limits.y_helped or ABSENT, _critical(limits), noise if is_known(limits.noise_scale) else ABSENT]
    return Row(limits, figures, [*limits.remarks, *(_how_to_fill(limits) if findings.study else ())])


def _how_to_fill(limits: BatchLimits) -> Iterator[str]:
    if limits.unchanged.holds is None:
        how = "`tune: {unchanged: true}`" if limits.has_trials else "`lr_rule: [none, linear]`"
        yield f"the limit with the recipe unchanged takes {how}"
    if limits.any_recipe.holds is None:
        yield "the limit with the best recipe takes `tune`"
    if not limits.critical_batch.is_known:
        yield f"the critical batch takes the steps to target of {LEAST_BATCHES} batches"


def plots(findings: Findings) -> Iterator[Plot]:
    for limits in findings.batch:
        measured = [point for point in limits.points if point.device_model == limits.device_model]
        if len({point.setup.global_batch for point in measured}) >= LEAST_BATCHES:
            title = f"{limits.setup.family}, {limits.setup.basis} batch study"
            yield Plot(title, partial(batch_figure, limits, measured))


SECTION = Section(
    "How large can the batch grow, and what keeps it converging?",
    plots=plots,
    headline=headline,
    rows=_rows,
    topic="How large the batch can grow",
)
