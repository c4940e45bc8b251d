"""A table that lists runs, as people save it.

A published table's reader tidies every cell, which would change a path or a pattern. This one keeps them as typed.
Its header tells its separator. `core.delimited` goes by all lines, and would take a pattern's `|` for one.
"""

import csv
import glob
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from scalestudy.core.decoding import open_table
from scalestudy.core.errors import StudyError
from scalestudy.core.printable import printable
from scalestudy.results.imported.layouts import remarks_on_layouts
from scalestudy.results.imported.listing import Listing, Stated, listed_run
from scalestudy.results.published import headers
from scalestudy.results.published.decimals import Figures
from scalestudy.results.published.grid import NO_VALUE, Line
from scalestudy.results.published.header_rows import MOST_TITLE_LINES
from scalestudy.results.published.labels import labels_of
from scalestudy.results.published.sheet import Sheet
from scalestudy.results.published.stated_work import stated_work

_PATH, _UNUSED = "path", ""
# The names that a published table does not know, or takes for something else. Each is matched in snake case.
_OWN_MEANINGS = {
    r"((log|run|output)_?)?(path|file|folder|dir|directory)(_?name)?|log": _PATH,
    r"metric|format|pattern": "metrics",
    r"scope": "metrics_scope",
    r"(grad(ient)?_)?accum\w*|grad_acc(_steps)?": "accumulation",
    r"(max_)?(seq|sequence|context)_?len(gth)?|block_size|tokens_per_sample": "sequence_length",
    r"tp(_size)?|tensor_(model_)?parallel\w*": "tensor_parallel",
    r"random_seed": "seed",
    r"series": "experiment",
    r"hardware": "hardware",
    r"(run|repeat|trial|job|slurm_job)(_?(id|no|number))?|id|index|unnamed.*|date|description|": _UNUSED,
}
_RESULTS = (headers.SPEED, *headers.RATIOS, *headers.SCORES, headers.DEVIATION, headers.REMARK)
_LABELS = (
    *(headers.OTHER, headers.IGNORED, headers.RUNS, headers.STANDARD_ERROR, headers.STEP_TOKENS),
    *(headers.RESULT, headers.SETUP, headers.RUN_NAME, headers.REPEAT, headers.STATUS, headers.UNIT),
)
_NO_RUN = re.compile(r"#(?!\d)|```|Total$")  # A comment, the end of a block of Markdown, or a spreadsheet's sums.
_COUNTS = (
    *("devices", "nodes", "devices_per_node", "batch_per_device", "global_batch"),
    *("accumulation", "sequence_length", "tensor_parallel", "untimed_steps"),
)


def listing_of_tables(tables: Sequence[Path], defaults: Mapping[str, Any], decimal: str | None) -> Listing:
    """`defaults` are the settings for the cells that are empty."""
    listing = Listing()
    for table in tables:
        sheet = _read_sheet(table)
        for line, settings in zip(sheet.lines, _settings_by_line(sheet, decimal), strict=True):
            if _PATH not in settings:
                raise sheet.error(line, "it has no path")
            for name, path in _paths(settings.pop(_PATH), table.parent):
                try:
                    listing.runs.append(listed_run(name, path, {**defaults, **settings}))
                except StudyError as error:
                    raise sheet.error(line, str(error)) from None
        listing.remarks += _remarks(sheet)
    listing.remarks += remarks_on_layouts({run.name: run.layout for run in listing.runs})
    return listing


def _meaning_of(header: str) -> str:
    """The name of a setting, or of a label."""
    name = "_".join(re.findall(r"[^\W_]+", header.lower()))
    if name in Stated.model_fields:
        return name
    for pattern, meaning in _OWN_MEANINGS.items():
        if re.fullmatch(pattern, name):
            return meaning
    meaning = headers.read_header(header).meaning
    if meaning in _RESULTS:
        return _UNUSED
    if meaning in _LABELS:
        return header
    return headers.BATCH_EACH if meaning == headers.BATCH else meaning


def _read_sheet(path: Path) -> Sheet:
    advice = r"to import a run itself, say where its path has the device count, as in --devices-from 'run-(\d+)gpu'"
    try:
        text = printable(open_table(path).read())
        for delimiter in ",;\t|":
            if sheet := _sheet_with(delimiter, path, text):
                return sheet
    except IsADirectoryError:
        raise StudyError(f"{path} is a folder, and no table of runs; {advice}") from None
    except OSError as error:
        raise StudyError(f"{path} cannot be read: {error.strerror}") from None
    except csv.Error as error:
        raise StudyError(f"{path} cannot be read as a table ({error}); {advice}") from None
    raise StudyError(f'{path} is no table of runs, as it has no header with "path" and "devices"; {advice}')


def _sheet_with(delimiter: str, path: Path, text: str) -> Sheet | None:
    """The table below the first line that is its header with this delimiter, if any is."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = (Line(reader.line_num, [cell.strip() for cell in row]) for row in reader)
    for _, header, _ in rows:
        meanings = [_meaning_of(cell) for cell in header]
        if _PATH in meanings and ("devices" in meanings or {"nodes", "devices_per_node"} <= {*meanings}):
            break
        if reader.line_num > MOST_TITLE_LINES:
            return None
    else:
        return None
    sheet = Sheet(path, delimiter, "", header, [headers.Reading(meaning) for meaning in meanings], lines=[])
    for meaning in filter(None, meanings):
        if len(columns := sheet.columns(meaning)) > 1:
            raise StudyError(f"{sheet.twice(meaning, columns).problem}; keep one, or rename one")
    for line in rows:
        cells = ["" if NO_VALUE.fullmatch(cell) else cell for cell in line.cells]
        if not any(cells) or line.cells == header or _NO_RUN.match(cells[0]):
            continue
        if any(cells[len(header) :]):
            problem = f"it has more values than the {len(header)} columns"
            raise sheet.error(line, f'{problem}; a value with "{delimiter}" in it needs quotation marks')
        sheet.lines.append(Line(line.number, (cells + [""] * len(header))[: len(header)]))
    if not sheet.lines:
        raise StudyError(f"{path} has no rows below its header")
    return sheet


def _settings_by_line(sheet: Sheet, decimal: str | None) -> Iterator[dict[str, Any]]:
    columns = {meaning: column for column, meaning in enumerate(sheet.meanings) if meaning != _UNUSED}
    labelling = {name: column for name, column in columns.items() if name not in (_PATH, *Stated.model_fields)}
    figures = Figures(sheet, [], decimal)
    for line, labels in zip(sheet.lines, labels_of(sheet, labelling), strict=True):
        settings: dict[str, Any] = {name: line.cells[column] for name, column in columns.items()} | labels
        settings |= {name: figures.count(line, columns.get(name)) for name in _COUNTS}
        settings[headers.PARAMETERS] = stated_work(sheet, line, {}).parameters
        yield {name: value for name, value in settings.items() if value}


def _paths(written: str, folder: Path) -> list[tuple[str, Path]]:
    """The name and the path of each run that a cell stands for. It may have wildcards, or Windows's backslashes."""
    if not (folder / written).exists():
        pattern = written.replace("\\", "/")
        if pattern.startswith("~/"):
            pattern = str(Path(pattern).expanduser())
        if matches := sorted(glob.glob(pattern, root_dir=folder)):  # noqa: PTH207 (`Path.glob` takes no absolute one.)
            return [(match, folder / match) for match in matches]
    return [(written, folder / written)]


def _remarks(sheet: Sheet) -> Iterator[str]:
    for header, meaning in zip(sheet.header, sheet.meanings, strict=True):
        if header and meaning == _UNUSED:
            yield f'The column "{header}" of {sheet.path.name} is not used.'
        elif headers.read_header(header).meaning == headers.BATCH:
            yield f'"{header}" is taken to be the micro-batch of each device; if it is not, head it global_batch.'
