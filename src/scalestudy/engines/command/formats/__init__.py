"""The logs and files of well-known trainers. Each format turns them into events, whose figures have these names.

seconds, logged_seconds      When the event's line came; and its own time stamp, in seconds since any fixed moment.
start                        With any value: the clock of the time to target starts here.
step, epoch, samples         How far training has come. `step` counts optimiser steps, and goes on across epochs.
samples_per_second, tokens_per_second, step_seconds
                             The speed of the whole job since the event before; never a running mean.
steps_covered                The optimiser steps behind that speed, where events differ in that.
includes_warm_up             With any value: that speed is of the whole run, with its first steps.
pause                        With any value: an evaluation or a checkpoint came since the event before.
has_another_run              With any value: steps came a second time, at another speed or with another batch.
global_batch, batch_per_device, accumulation, sequence_length, devices
                             As the program states them.
val_accuracy, val_loss, test_accuracy, test_loss
                             Of one whole evaluation. An accuracy is a fraction.

Any other name is kept as a column.
"""

from collections.abc import Iterable
from dataclasses import replace

from scalestudy.engines.command.formats.event_files import EVENT_FILES
from scalestudy.engines.command.formats.huggingface import HUGGINGFACE
from scalestudy.engines.command.formats.interface import Format
from scalestudy.engines.command.formats.lightning import LIGHTNING
from scalestudy.engines.command.formats.megatron import MEGATRON
from scalestudy.engines.command.formats.mlperf import MLPERF
from scalestudy.engines.command.formats.names import SCORES, SPEEDS
from scalestudy.engines.command.formats.nanogpt import NANOGPT
from scalestudy.engines.command.formats.tensorboard import TENSORBOARD
from scalestudy.engines.command.formats.timm import TIMM
from scalestudy.engines.command.formats.torchtitan import TORCHTITAN
from scalestudy.engines.command.output import Figures, Output

# Where a program writes several, the earlier is believed.
FORMATS: dict[str, Format] = {
    format_.name: format_
    for format_ in (MLPERF, MEGATRON, TORCHTITAN, HUGGINGFACE, LIGHTNING, TIMM, NANOGPT, TENSORBOARD)
}
_OF_PACE = (
    *(*SPEEDS, "step", "steps_covered", "includes_warm_up"),
    *("global_batch", "batch_per_device", "accumulation", "sequence_length"),
)


def file_patterns_of(formats: Iterable[Format]) -> list[str]:
    return [pattern for format_ in formats for pattern in format_.file_patterns]


def recognised(output: Output) -> list[Format]:
    """The formats to read the output by. No two of them give the same figures."""
    formats = [format_ for format_ in FORMATS.values() if format_.recognises(output)]
    if any(EVENT_FILES in format_.file_patterns for format_ in formats[:-1]) and formats[-1] is TENSORBOARD:
        formats.pop()  # That trainer's format reads the event files itself.
    if len(formats) < 2:
        return formats
    first, second = formats[:2]
    given = {name for event in first.events(output) for name in event}
    has_pace = not given.isdisjoint(SPEEDS) or (first is not MLPERF and "step" in given)
    has_scores = not given.isdisjoint(SCORES)
    if has_pace and has_scores:
        return [first]
    left_out = {*(_OF_PACE if has_pace else ()), *(SCORES if has_scores else ())} | (given & {"start"})
    return [first, _without(second, left_out)]


def _without(format_: Format, names: set[str]) -> Format:
    def events(output: Output) -> list[Figures]:
        return [{name: event[name] for name in event if name not in names} for event in format_.events(output)]

    return replace(format_, events=events)
