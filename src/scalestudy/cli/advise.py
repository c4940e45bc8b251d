"""`scalestudy advise`."""

import argparse
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

from scalestudy.cli import advise_text
from scalestudy.cli.advise_config import STUDY_NAME, Measuring, is_built_in, measuring, precision_to_measure
from scalestudy.cli.advise_question import Question, question_from
from scalestudy.cli.advise_text import Row
from scalestudy.cli.goal_arguments import full_run_without_dataset
from scalestudy.cli.layout_answers import Answering, print_csv
from scalestudy.cli.layout_sources import Measurements
from scalestudy.cli.remarks import tell
from scalestudy.config.devices import load_devices
from scalestudy.core.errors import StudyError
from scalestudy.core.grouping import by_key
from scalestudy.core.printable import printable
from scalestudy.core.words import counted
from scalestudy.layouts.model import Forecast, LayoutModel
from scalestudy.layouts.ranking import fastest_first, layout_words
from scalestudy.layouts.records import LayoutRun
from scalestudy.layouts.search import ANY_TRAINER, BUILT_IN, possible_layouts
from scalestudy.results.published.layout_runs import stated_by

_MOST_DEVICES = 10**5
_MOST_DOUBLINGS = 10  # Of a count on which nothing fits, in search of one on which something does.
_MOST_LAYOUTS = 50_000  # Of all counts together.


@dataclass(frozen=True)
class _Search:
    question: Question
    model: LayoutModel
    only_built_in: bool

    def runs(self, devices: int) -> list[LayoutRun]:
        run, question = self.question.run, self.question
        abilities = BUILT_IN if self.only_built_in else ANY_TRAINER
        layouts = possible_layouts(
            run.model, question.sequence_length, devices, run.devices_per_node, question.global_batch, abilities
        )
        runs = (replace(run, layout=layout) for layout in layouts)
        return [run for run in runs if not self.only_built_in or is_built_in(run)]

    def forecasts(self, devices: int) -> list[Forecast]:
        return self.model.forecasts(self.runs(devices))

    def why_none(self, devices: int, forecasts: list[Forecast]) -> str:
        """Why a count has no layout, and what would have one."""
        batch, count = self.question.global_batch, counted(devices, "device")
        if not forecasts:
            return (
                f"On {count}, no layout divides both the model and a global batch of {batch}. A global batch of "
                f"{-(-batch // devices) * devices} would."
            )
        least = min(forecasts, key=lambda forecast: forecast.memory_gib.value)
        if least.fits is not False:
            return f"On {count}, there is no speed: {least.gaps[0].text}."
        size = least.run.device.memory_gib
        text = (
            f"On {count}, no layout fits: the smallest needs about {least.memory_gib.value:,.0f} GiB on each"
            f"{f', and the device has {size:g}' if size > 0 else ''} ({layout_words(least.run.layout)})."
        )
        larger = (devices << doublings for doublings in range(1, _MOST_DOUBLINGS + 1))
        for more in (more for more in larger if more <= _MOST_DEVICES):
            if fitting := fastest_first(self.forecasts(more)):
                return f"{text} It would fit on {more:,} devices ({layout_words(fitting[0].run.layout)})."
        return f"{text} More devices would not help at this global batch; try shorter sequences, or more memory."


def run(arguments: argparse.Namespace) -> None:
    full_run = full_run_without_dataset(arguments)
    measured = Measurements(load_devices(arguments.devices_file), arguments.decimal, columns=arguments.column)
    for path in arguments.sources:
        measured.add(path)
    measured.check_flags()
    question = question_from(arguments, measured)
    search = _Search(question, measured.evidence.model, arguments.built_in)
    runs = [run for count in question.counts for run in search.runs(count)]
    if len(runs) > _MOST_LAYOUTS:
        raise StudyError(f"these counts have {len(runs):,} layouts, and the most is {_MOST_LAYOUTS:,}; ask for fewer")
    by_count = by_key(search.model.forecasts(runs), lambda forecast: forecast.run.layout.devices)
    forecasts = {count: by_count.get(count, []) for count in question.counts}
    best = {count: fastest_first(forecasts[count], arguments.twins)[: arguments.top] for count in forecasts}
    why_none = {count: search.why_none(count, forecasts[count]) for count in best if not best[count]}
    if len(why_none) == len(best):
        raise StudyError("\n".join(why_none.values()))

    answering = Answering(measured.evidence, full_run, arguments.price)
    to_measure = {
        count: fastest_first(forecast for forecast in of_count if is_built_in(forecast.run))[: arguments.measure]
        for count, of_count in forecasts.items()
    }
    config, remarks = _config(question, list(chain(*to_measure.values())), arguments)
    rows = {count: _rows(best[count], to_measure[count] if config else [], answering) for count in best}
    if arguments.csv:
        tell([*why_none.values(), *([] if measured.evidence.timed else [advise_text.ONLY_PRIORS])])
        print_csv([_columns(row, answering) for of_count in rows.values() for row in of_count if row.rank])
        return
    paragraphs = [*advise_text.paragraphs(question, answering, rows, why_none), *remarks]
    if config and not arguments.write_config:
        paragraphs.append(config.config.rstrip())
    print("\n".join(map(printable, "\n\n".join(paragraphs).splitlines())))


def _rows(best: list[Forecast], to_measure: list[Forecast], answering: Answering) -> list[Row]:
    """The best of a count, and then those of the config that are not among them."""
    ranked = [Row(rank, answering.answer(forecast)) for rank, forecast in enumerate(best, start=1)]
    layouts = {forecast.run.layout for forecast in best}
    others = [forecast for forecast in to_measure if forecast.run.layout not in layouts]
    return ranked + [Row(None, answering.answer(forecast)) for forecast in others]


def _columns(row: Row, answering: Answering) -> dict[str, object]:
    run = row.answer.forecast.run
    return {"rank": row.rank, **stated_by(run), "built_in": is_built_in(run), **answering.columns(row.answer)}


def _config(
    question: Question, layouts: list[Forecast], arguments: argparse.Namespace
) -> tuple[Measuring | None, list[str]]:
    """The config that measures these layouts, and what to say of it."""
    file = arguments.write_config
    config = measuring(question, layouts, file) if layouts else None
    if config is None:
        why = "cannot build a model of this shape" if layouts else "can run none of the layouts that fit"
        if file:
            raise StudyError(f"no config is written, as the built-in engine {why}")
        return None, [advise_text.wrapped(f"There is no config to measure them, as the built-in engine {why}.")]
    if file:
        config.write(file)
    return config, list(_how_to_measure(question, config, arguments))


def _how_to_measure(question: Question, config: Measuring, arguments: argparse.Namespace) -> Iterator[str]:
    file, precision = arguments.write_config, precision_to_measure(question.run.precision)
    text = f"The config {f'in {file}' if file else 'below'} measures the best layouts that the built-in engine can run"
    text += f", up to {arguments.measure} at each count."
    if precision != question.run.precision:
        text += f" The engine has no {question.run.precision}, so they run in {precision}."
    how = "run" if question.run.device.is_cpu else "run --profile slurm"
    command = f"scalestudy {how} --configfile {shlex.quote(str(file or f'{STUDY_NAME}.yaml'))}"
    text += f" {'Run' if file else f'Save it as {STUDY_NAME}.yaml, run'} it in a study folder, and ask again with "
    yield f"{advise_text.wrapped(f'{text}`--from results/{STUDY_NAME}`:')}\n  {command}"
    if config.model_json and not file:
        yield f"It needs this line as {config.model_path}; --write-config writes both files.\n{config.model_json}"
