"""The speeds of a table: in one column, in a column for each model, or in one for each device count."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from scalestudy.core.errors import StudyError
from scalestudy.core.words import counted
from scalestudy.results.doubts import OF_TIMINGS, Doubt, DoubtKind
from scalestudy.results.published import headers, paces
from scalestudy.results.published.decimals import Figures, readable_figures
from scalestudy.results.published.grid import Line
from scalestudy.results.published.labels import labels_of
from scalestudy.results.published.paces import Pace, Scope
from scalestudy.results.published.row_batches import Batch, Measured, read_batches, with_readable_batches
from scalestudy.results.published.row_sizes import RowSizes, Size
from scalestudy.results.published.series_labels import series_columns
from scalestudy.results.published.shared_baselines import with_shared_baselines
from scalestudy.results.published.sheet import Sheet
from scalestudy.results.published.speed_cells import RANGE, is_no_speed, read_cell
from scalestudy.results.published.speed_columns import Columns
from scalestudy.results.published.speed_rows import OF_COLUMN, SpeedRow
from scalestudy.results.published.stated_work import stated_work
from scalestudy.results.published.statuses import HAS_FAILED
from scalestudy.results.setup import Scaling
from scalestudy.stats.estimate import NAN

_MOST_LISTED = 10


class _Figure(NamedTuple):
    line: Line
    column: int
    size: Size
    value: float
    pace: Pace


def read_speeds(sheet: Sheet, columns: Columns, decimal: str | None, of_work: Sequence[int] = ()) -> list[SpeedRow]:
    """Every measured speed in these columns. `decimal` is the sheet's decimal mark, if the user has given that.

    Rows that differ in a column `of_work`, such as a sequence length, are never of one series.
    """
    sheet, sizes = with_readable_batches(sheet), RowSizes(sheet, decimal)
    sizes.check_counted()
    figures = list(_figures(sheet, columns, sizes, decimal))
    if not figures:
        raise StudyError(f"{sheet.path} has no speed in any row")
    measured = replace(sheet, lines=list({figure.line.number: figure.line for figure in figures}.values()))
    by_line = labels_of(measured, series_columns(measured, columns, of_work))
    labels_by_line = {line.number: labels for line, labels in zip(measured.lines, by_line, strict=True)}
    has_several = len({reading.label for reading in columns.values()}) > 1
    runs, all_labels = [], []
    for figure in figures:
        label, scaling = columns[figure.column].label, _scaling(sheet, figure)
        labels = _with_model(sheet, labels_by_line[figure.line.number], label, has_several)
        all_labels.append(labels)
        runs.append(Measured(figure.line, label, (*labels.values(), scaling), figure.size.devices, scaling))

    watts, tokens = _watts(sheet, list(columns), decimal), _step_tokens(sheet, figures, decimal)
    speeds = []
    for figure, run, labels, batch in zip(figures, runs, all_labels, read_batches(sheet, runs), strict=True):
        per_second, unit, scaling = _of_the_job(figure, batch, tokens.get(figure.line.number), run.scaling)
        speeds.append(
            SpeedRow(
                line=figure.line.number,
                labels=labels,
                **figure.size._asdict(),
                batch=batch.share,
                accumulation=batch.accumulation,
                per_second=per_second,
                scaling=scaling,
                unit=unit,
                work=stated_work(sheet, figure.line, labels | {"header": sheet.header[figure.column]}),
                doubts=_doubts(sheet, figure.line),
                watts=watts.get(figure.line.number, NAN),
                column=figure.column,
                pace=figure.pace,
            )
        )
    _describe(sheet, columns, speeds, has_several)
    if any(row.pace.is_time and not (row.batch or row.scaling) for row in speeds):
        sheet.remarks.append(
            f'{sheet.path.name} gives no batch, so it is taken for weak scaling. A first line "Strong scaling" says '
            "otherwise; the speedups stay the same."
        )
    if sizes.has_only_nodes:
        sheet.remarks.append(
            f"{sheet.path.name} counts nodes, and each stands for one device here. The speedups hold; for the true "
            "devices and their speeds, add --devices-per-node."
        )
    return with_shared_baselines(sheet, speeds)


def _figures(sheet: Sheet, columns: Columns, sizes: RowSizes, decimal: str | None) -> Iterator[_Figure]:
    """The runs that have no speed are listed in a remark."""
    numbers = Figures(sheet, list(columns), decimal)
    passed_over: dict[tuple[int, str], None] = {}  # Each line and reason once, in order.
    status, unit, counts = sheet.columns(headers.STATUS), sheet.column(headers.UNIT), sheet.columns(*headers.COUNTS)
    # Beside `1d 2h`, `13:30` has hours and minutes.
    in_days = {
        column for column in columns if any(re.match(r"\d+ ?d(?:ays?)?\b", cell) for cell in sheet.values(column))
    }
    for line in sheet.lines:
        if _lower_case_cell(line, sheet.column("basis")) not in ("", "measured", "imported"):
            continue
        failure = next((line.typed[column] for column in status if HAS_FAILED.search(line.typed[column])), "")
        of_row = Pace() if unit is None or not line.cells[unit] else _pace_of_row(line.cells[unit])
        if of_row is None and unit is not None:
            failure = line.cells[unit]
        for column, reading in columns.items():
            if failure or is_no_speed(line.cells[column]):
                passed_over[line.number, failure or line.typed[column] or "empty"] = None
                continue
            if (size := sizes.of(line, reading.counts)) is None:
                if not (typed := next(filter(None, (line.typed[place] for place in counts)), "")):
                    raise sheet.error(line, "it has a speed, and no device count")
                passed_over[line.number, f"{typed} is no count"] = None
                continue
            pace = reading.pace.over(of_row) if reading.given or not of_row else of_row.over(reading.pace)
            if column in in_days:
                pace = pace.over(Pace(seconds=3600.0))
            value, of_cell = read_cell(line.cells[column], pace, numbers.reader(line, column))
            if value == 0:
                passed_over[line.number, line.typed[column]] = None
                continue
            yield _Figure(line, column, size, value, Pace(scope=pace.scope).over(of_cell) if reading.given else of_cell)
    sheet.uses.update(dict.fromkeys(status, "whether the run finished"))
    if passed_over:
        listed = [f"{sheet.place(number)} ({why})" for number, why in list(passed_over)[:_MOST_LISTED]]
        more = f", and {len(passed_over) - len(listed):,} more" if len(passed_over) > len(listed) else ""
        which = counted(len(passed_over), "run")
        sheet.remarks.append(f"{sheet.path.name} has {which} with no speed, passed over: {', '.join(listed)}{more}.")


def _pace_of_row(unit: str) -> Pace | None:
    """None for a row of another quantity, such as memory."""
    reading = headers.read_header(f"speed ({unit})" if re.fullmatch(paces.TIME_UNIT, unit) else unit)
    return reading.pace if reading.meaning == headers.SPEED else None


def _scaling(sheet: Sheet, figure: _Figure) -> str:
    """As the table words it. Where no batch shows it, the title or a header may say."""
    if (column := sheet.column("scaling")) is not None:
        sheet.uses[column] = "weak or strong scaling"
        return figure.line.cells[column].lower().removesuffix(" scaling")
    said = set(re.findall(r"\b(weak|strong)[ -]scal", " ".join([sheet.title, *sheet.header]).lower()))
    return said.pop() if len(said) == 1 and not sheet.columns(*headers.BATCHES) else ""


def _with_model(sheet: Sheet, labels: dict[str, str], of_column: str, has_several: bool) -> dict[str, str]:
    if "model" not in labels:
        return labels | {"model": of_column or sheet.path.stem}
    return labels | {"model": labels["model"] or sheet.path.stem} | ({OF_COLUMN: of_column} if has_several else {})


def _of_the_job(figure: _Figure, batch: Batch, step_tokens: float | None, scaling: str) -> tuple[float, str, str]:
    """The speed of all its devices, its unit, and its kind of scaling."""
    pace, size = figure.pace, figure.size
    per_second = pace.per_second(figure.value)
    if pace.work == paces.STEPS:
        if step_tokens:
            return per_second * step_tokens, paces.TOKENS, scaling
        if batch.total:
            return per_second * batch.total, paces.SAMPLES, scaling
        if pace.scope is Scope.DEVICE or (scaling == Scaling.WEAK and not pace.scope):
            return per_second * size.devices, "batches", Scaling.WEAK  # Each device does one in a step.
        return per_second, pace.work, Scaling.STRONG
    if pace.scope is Scope.NODE:
        if not size.nodes:
            raise StudyError(f'line {figure.line.number} has a speed for each node, and no nodes; add a column "nodes"')
        per_second *= size.nodes
    return per_second * (size.devices if pace.scope is Scope.DEVICE else 1), pace.work, scaling


def _describe(sheet: Sheet, columns: Columns, speeds: list[SpeedRow], has_several: bool) -> None:
    for column, speed in {speed.column: speed for speed in reversed(speeds)}.items():
        reading, pace, cell = columns[column], speed.pace, sheet.values(column)[0]
        words = [str(pace if reading.pace.seconds or not pace.is_time else replace(pace, seconds=None))]
        if not (pace.unit or pace.is_time):
            words[0] += " (no unit is stated)"
        if pace.is_time and not pace.seconds:
            words.append("taken to be in seconds")
        if pace.is_time and re.fullmatch(r"\d+:\d\d", cell) and not reading.pace.seconds:
            words.append("taken to be minutes:seconds")
        if any(map(RANGE.match, sheet.values(column))):
            words.append("by the middle of each range")
        if speed.unit == "batches" or (pace.is_time and pace.scope is Scope.DEVICE):
            words.append("where each device does as much at every count")
        elif speed.unit in (paces.STEPS, paces.RUNS):
            words.append(f"where a {speed.unit.removesuffix('s')} is the same work at every count")
        if reading.counts:
            words.append(f"on {counted(speed.devices, 'device')}")
        if reading.label and (has_several or speed.labels["model"] == reading.label):
            words.append(f"for {reading.label}")
        sheet.uses[column] = ", ".join(words)


def _step_tokens(sheet: Sheet, figures: list[_Figure], decimal: str | None) -> dict[int, float]:
    """By the line's number. They turn steps into tokens, if the table has them for every run."""
    columns = sheet.columns(headers.STEP_TOKENS)
    if not columns or all(figure.pace.work != paces.STEPS for figure in figures):
        return {}
    tokens = {
        line.number: count for line, count in readable_figures(sheet, columns[0], decimal, sheet.lines, "not used")
    }
    if any(figure.line.number not in tokens for figure in figures):
        return {}
    sheet.uses[columns[0]] = "the tokens of a step"
    return tokens


def _watts(sheet: Sheet, of_speeds: list[int], decimal: str | None) -> dict[int, float]:
    """By the line's number. In a line with several speeds, it is not known whose power it is."""
    column = next((column for column, name in enumerate(sheet.names) if name.lower() == "watts"), None)
    if column is None or column in of_speeds or len(of_speeds) > 1:
        return {}
    sheet.uses[column] = "the power of all devices together"
    return {line.number: watts for line, watts in readable_figures(sheet, column, decimal, sheet.lines, "left out")}


def _doubts(sheet: Sheet, line: Line) -> tuple[Doubt, ...]:
    """A study's own table says which of its timings are in doubt."""
    marked = _lower_case_cell(line, sheet.column(headers.DOUBTS)).split()
    if _lower_case_cell(line, sheet.column(headers.UNRELIABLE)) == "true":
        marked.append(DoubtKind.UNRELIABLE)
    return marked_doubts(marked)


def marked_doubts(marked: Iterable[str]) -> tuple[Doubt, ...]:
    kinds = sorted(OF_TIMINGS.intersection(marked))
    return tuple(Doubt(DoubtKind(kind), f"the table marks timings as {kind.replace('_', ' ')}") for kind in kinds)


def _lower_case_cell(line: Line, column: int | None) -> str:
    return "" if column is None else line.cells[column].lower()
