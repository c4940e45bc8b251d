"""The phrases that the sections' answers share."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from scalestudy.analysis.batches import batch_in_words
from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.core.words import counted
from scalestudy.results.doubts import Doubt
from scalestudy.results.setup import Basis, Setup

Item = TypeVar("Item")

SCORE_NAMES = {
    "test_accuracy": "test accuracy",
    "val_accuracy": "validation accuracy",
    "test_loss": "test loss",
    "val_loss": "validation loss",
}


class Answer(NamedTuple):
    subject: str  # Such as a series.
    text: str


class OnDevice(Protocol):
    """A measured point, or a prediction from one."""

    @property
    def setup(self) -> Setup: ...

    @property
    def device_model(self) -> str: ...


def spanned(items: Sequence[Item], merit: Callable[[Item], float], write: Callable[[Item], str]) -> str:
    """A sentence for each of up to three items; of more, the two ends, so that the best never stands alone."""
    ordered = sorted(items, key=merit)
    if len(ordered) <= 3:
        return " ".join(f"{capital(write(item))}." for item in ordered)
    return f"In the worst of {len(ordered):,} series, {write(ordered[0])}. In the best, {write(ordered[-1])}."


def in_a_list(words: Iterable[str], joined_by: str = "and") -> str:
    *others, last = words
    return f"{', '.join(others)} {joined_by} {last}" if others else last


def target_in_words(setup: Setup) -> str:
    """Such as `95% validation accuracy`."""
    assert setup.target is not None
    name, value = SCORE_NAMES.get(setup.target.metric, setup.target.metric), setup.target.value
    return f"{100 * value:g}% {name}" if setup.target.higher_is_better else f"a {name} of {value:g}"


def series_words(setup: Setup) -> list[str]:
    """The parts of its series' name, without the experiment."""
    words = str(setup.series).removeprefix(f"{setup.experiment}: ").split(", ")
    return [f"{word} scaling" if word == setup.scaling else word for word in dict.fromkeys(words)]


def score_noun(point: ConvergencePoint) -> str:
    return "loss" if point.main_score is point.loss else "accuracy"


def short_name(point: OnDevice, among: Sequence[OnDevice]) -> str:
    """The model and what tells it from the others; or, where that is not enough, the whole series."""

    def phrases(other: OnDevice) -> tuple[str, ...]:
        setup = other.setup
        language = setup.computation.language
        layout = " and ".join([str(setup.algorithm), *(language.layout_words if language else [])])
        return setup.model, f"on {setup.engine}", f"with {layout}", f"on {other.device_model}"

    of_all = [phrases(other) for other in among]
    if of_all.count(phrases(point)) > 1:
        return f"\N{LEFT DOUBLE QUOTATION MARK}{point.setup.series}\N{RIGHT DOUBLE QUOTATION MARK}"
    model, *details = phrases(point)
    telling = [detail for place, detail in enumerate(details, start=1) if len({other[place] for other in of_all}) > 1]
    work = point.setup.computation.language
    if work and work.tensor_parallel > 1 and not any("tensor_parallel=" in detail for detail in telling):
        telling.append(f"with tensor_parallel={work.tensor_parallel}")  # Its devices share batches.
    return " ".join([model, *telling])


def in_doubt(doubts: Iterable[Doubt]) -> str:
    """A sentence to append to an answer, if it has doubts. The page's list of doubts says more."""
    kinds = ", ".join(dict.fromkeys(doubt.kind.words for doubt in doubts))
    return f" In doubt: {kinds}." if kinds else ""


def where(setup: Setup) -> str:
    """The devices and the global batch. A published table may state only one of the two."""
    phrases = []
    if setup.devices:
        phrases.append(f"on {counted(setup.devices, device_noun(setup))}")
    if setup.global_batch:
        phrases.append(f"at a global batch of {batch_in_words(setup.global_batch, setup)}")
    return " ".join(phrases)


def device_noun(setup: Setup) -> str:
    return "simulated device" if setup.basis is Basis.SIMULATED else "device"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
