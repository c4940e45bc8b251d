"""How does it compare with published runs?"""

from scalestudy.analysis.like_runs import Beside, Result, beside_published
from scalestudy.core.grouping import grouped
from scalestudy.report.budget_words import layout_in_prose
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import is_known, number, share, times
from scalestudy.report.section import Section
from scalestudy.report.sentences import Answer, in_doubt
from scalestudy.results.doubts import DoubtKind


class Comparison(Answer):
    """An answer that brings its runs along, for the section's table."""

    beside: Beside

    @classmethod
    def of(cls, beside: Beside) -> "Comparison":
        answer = cls(_task(beside.result), _compared(beside))
        answer.beside = beside
        return answer


def answers(findings: Findings) -> list[Answer]:
    """Each model's answer on the most devices comes first. A reason that no run is like it is given once."""
    audited = [run for run in findings.runs if run.per_second > 0] if findings.claim else []
    compared = beside_published(findings.timed, [(run.setup.devices, run.per_second) for run in audited])
    compared.sort(key=lambda beside: (not beside.like, -beside.result.devices))
    by_model = grouped(compared, lambda beside: beside.result.model)
    in_order = [of_model[0] for of_model in by_model] + [beside for of_model in by_model for beside in of_model[1:]]
    with_like = [beside for beside in in_order if beside.like]
    by_reason = grouped((beside for beside in in_order if not beside.like), lambda beside: beside.why_none)
    return [Comparison.of(beside) for beside in (*with_like, *(first for first, *_ in by_reason))]


def _task(result: Result) -> str:
    where = f"{result.devices:,} x {result.device}"
    return f"{result.model} on {where}, {result.precision}, sequences of {result.sequence_length:,.0f}"


def _work(result: Result) -> str:
    text = f"{number(result.tflops)} TFLOP/s a device"
    return f"{text} (MFU {share(result.mfu)})" if is_known(result.mfu) else text


def _compared(beside: Beside) -> str:
    subject = f"the fastest of its {beside.best_of:,} set-ups" if beside.best_of > 1 else "it"
    text = f"{subject} does {_work(beside.result)}"
    if beside.like:
        fastest, slowest_tflops = beside.fastest, min(like.result.tflops for like in beside.all_like)
        text += (
            f". That is {times(beside.result.tflops / fastest.result.tflops)} the {_work(fastest.result)} of the "
            f"fastest run like it, which {fastest.origin.source.name} published for {_task(fastest.result)}, with "
            f"{layout_in_prose(fastest.origin.run.layout)}."
        )
        if len(beside.all_like) > 1:
            span = f"{number(slowest_tflops)} to {number(fastest.result.tflops)}"
            text += f" The {len(beside.all_like):,} runs like it do {span} TFLOP/s a device."
    else:
        text += f". No published run is like it: {beside.why_none}."
    return text + in_doubt(doubt for doubt in beside.point.doubts if doubt.kind is not DoubtKind.ONE_REPEAT)


SECTION = Section("How does it compare with published runs?", answers)
