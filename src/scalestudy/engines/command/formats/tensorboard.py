"""Any program's TensorBoard files: the scores that their tags plainly name, and the wall times of their steps."""

import bisect
import itertools
import math

from scalestudy.engines.command.formats import timeline
from scalestudy.engines.command.formats.event_files import EVENT_FILES, Logged, event_files, read_event_files
from scalestudy.engines.command.formats.interface import Format
from scalestudy.engines.command.formats.names import SPEEDS, has_score, renamed, score_names
from scalestudy.engines.command.output import Figures, Output

_MOST_OTHER_TAGS = 20  # Some programs log a tag for each layer.


def _events(output: Output) -> list[Figures]:
    history = read_event_files(output.files)
    tags = dict.fromkeys(tag for entry in history for tag in entry.values)
    scores = score_names(tags)
    kept = {*scores, *[tag for tag in tags if tag not in scores][:_MOST_OTHER_TAGS]}
    training = _training(history)
    counts_steps = _counts_steps(history, training)
    training_ids = set(map(id, training))
    times = [entry.seconds for entry in training]
    events: list[Figures] = []
    for entry in history:
        event = {"seconds": math.nan, "logged_seconds": entry.seconds}
        values = {tag: value for tag, value in entry.values.items() if tag in kept and not _speed_name(tag)}
        event |= renamed(values, scores, output.in_percent)
        if entry.follows_restart:
            events.append({"pause": 1})
        if entry.split != "train":
            event["pause"] = 1
            if counts_steps and has_score(event):
                event["step"] = _step_of_score(entry, training, bisect.bisect(times, entry.seconds))
        else:
            event |= {name: value for tag, value in entry.values.items() if (name := _speed_name(tag))}
            if counts_steps and id(entry) in training_ids:
                event["step"] = entry.step
        events.append(event)
    start = _start(training)
    return [*([start] if start else []), *timeline.with_pauses(timeline.each_once(events))]


def _speed_name(tag: str) -> str | None:
    """Only these very names are taken for the whole job's. A `throughput` may be one device's, in any unit."""
    return next((name for name in SPEEDS if tag in (name, f"train/{name}", f"perf/{name}")), None)


def _training(history: list[Logged]) -> list[Logged]:
    """The entries with the tag of training that is logged most often. Others may count epochs or samples."""
    by_tag: dict[str, list[Logged]] = {}
    for entry in history:
        if entry.split == "train":
            for tag in entry.values:
                by_tag.setdefault(tag, []).append(entry)
    # Megatron logs many of its tags a second time, against the samples.
    return max((entries for tag, entries in by_tag.items() if " vs " not in tag), key=len, default=[])


def _counts_steps(history: list[Logged], training: list[Logged]) -> bool:
    """Not a count that rises by one between evaluations, which is of epochs; nor one that starts again."""
    counts = [entry.step for entry in training]
    evaluated = {entry.step for entry in history if entry.split != "train"}
    rises = [later - earlier for earlier, later in itertools.pairwise(counts)]
    is_of_epochs = set(rises) <= {1} and len(evaluated & set(counts)) >= max(1, len(counts) - 1)
    is_named_epoch = bool(training) and all("epoch" in tag.lower() for tag in training[0].values)
    return bool(training) and min(rises, default=0) >= 0 and not is_of_epochs and not is_named_epoch


def _step_of_score(score: Logged, training: list[Logged], trained: int) -> int:
    """Its own, if that lies where training was. Many programs log training by the step and scores by the epoch."""
    before = training[trained - 1].step if trained else 0
    after = training[trained].step if trained < len(training) else math.inf
    return score.step if before <= score.step <= after else before


def _start(training: list[Logged]) -> Figures | None:
    """When training began, at the pace of its first entries. A file is opened earlier, during start-up."""
    if len(training) < 2 or not 0 <= training[0].step <= training[1].step - training[0].step:
        return None
    seconds = max(0.0, training[0].seconds - (training[1].seconds - training[0].seconds) * _share(training))
    return {"seconds": math.nan, "logged_seconds": seconds, "start": 0}


def _share(training: list[Logged]) -> float:
    """The work before the first entry, as a share of that between the first two. A count from 0 has done one."""
    return max(training[0].step, 1) / max(training[1].step - training[0].step, 1)


TENSORBOARD = Format(
    name="tensorboard",
    recognises=lambda output: bool(event_files(output.files)),
    events=_events,
    file_patterns=(EVENT_FILES,),
)
