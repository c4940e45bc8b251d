"""The speeds of a table of language models: with their layouts where it gives those, and with their FLOPs."""

import re
from dataclasses import replace

from scalestudy.config.devices import Devices
from scalestudy.core.errors import StudyError
from scalestudy.core.words import counted
from scalestudy.results.published import headers
from scalestudy.results.published.grid import Line
from scalestudy.results.published.labels import label_columns, labels_of
from scalestudy.results.published.language_flops import with_flops
from scalestudy.results.published.layout_cells import Stated, StatedCells
from scalestudy.results.published.layout_columns import MESH, RESULTS, SHAPE, SPEEDS, column_named, layout_columns
from scalestudy.results.published.layout_defaults import DEFAULTS
from scalestudy.results.published.layout_runs import LayoutRow, is_layout_table, read_layouts
from scalestudy.results.published.paces import SAMPLES, TOKENS
from scalestudy.results.published.sheet import Sheet
from scalestudy.results.published.speed_columns import speed_columns
from scalestudy.results.published.speed_rows import SpeedRow
from scalestudy.results.published.speeds import marked_doubts, read_speeds
from scalestudy.results.published.stated_figures import figure_columns
from scalestudy.results.published.stated_work import stated_work
from scalestudy.stats.estimate import NAN

_DIVIDING = ("tensor_parallel", "pipeline_parallel", "context_parallel")
_OF_A_LAYOUT = {*MESH, "accumulation", "zero_stage"}
_OF_A_TOKEN = (*SHAPE, "experts", "sequence_length", "recompute", *_DIVIDING)


def speeds_of(sheet: Sheet, decimal: str | None, devices: Devices) -> list[SpeedRow]:
    """Those of any table. One that is not of language models has no layouts and no FLOPs."""
    if headers.is_of_a_study(sheet.header):
        return read_speeds(sheet, speed_columns(sheet, decimal), decimal)
    names = [column_named(_without_unit(name)) for name in sheet.names]
    has_layout = bool(_OF_A_LAYOUT.intersection(names)) or {"batch_per_device", "global_batch"} <= {*names}
    rest = sheet.without(figure_columns(sheet))
    if has_layout and is_layout_table(sheet) and layout_columns(rest).keys() & {*SPEEDS}:
        return _with_layouts(sheet, decimal, devices)
    columns = speed_columns(sheet, decimal)
    if not columns:
        return []
    units = {reading.pace.work for reading in columns.values()}
    is_of_language = "sequence_length" in names or (TOKENS in units and (has_layout or figure_columns(sheet)))
    of_token = [column for column, name in enumerate(names) if name in _OF_A_TOKEN] if is_of_language else []
    of_work = [*of_token, *sheet.columns(headers.PARAMETERS)] if is_of_language else []
    for_speeds = _without_false_batches(sheet.without({*figure_columns(sheet)} - {*columns}))
    speeds = read_speeds(for_speeds, columns, decimal, of_work)
    if not is_of_language or len(columns) > 1 or any(row.unit not in (TOKENS, SAMPLES) for row in speeds):
        return speeds
    if has_layout:
        sheet.remarks.append(f"{sheet.path.name}: to model its layouts takes sequence_length, layers and hidden.")
    return _with_flops_of_rows(sheet, speeds, of_token, decimal, devices)


def _without_unit(header: str) -> str:
    return re.sub(r"\(.*\)$", "", header)


def _without_false_batches(sheet: Sheet) -> Sheet:
    """Where devices share a batch, a device's batch times the devices is not the global one, and is only a label."""
    dividing = [column for column, name in enumerate(sheet.names) if column_named(name) in _DIVIDING]
    if all(cell == "1" for column in dividing for cell in sheet.values(column)):
        return sheet
    return sheet.reading_as(headers.OTHER, sheet.columns(headers.BATCH, headers.BATCH_EACH, headers.ACCUMULATION))


def _with_flops_of_rows(
    sheet: Sheet, speeds: list[SpeedRow], of_token: list[int], decimal: str | None, devices: Devices
) -> list[SpeedRow]:
    bare = replace(sheet, header=[_without_unit(header) for header in sheet.header])
    try:
        cells = StatedCells(bare.without({*range(len(sheet.header))} - {*of_token}), decimal, results=False)
        for name, column in cells.columns.items():
            sheet.uses.setdefault(column, name)
        speeds = with_flops(sheet, speeds, _readable(sheet, cells), speeds[0].column, decimal, devices)
    except StudyError as error:  # Its speedups hold all the same.
        sheet.remarks.append(f"No MFU is worked out or checked: {error}.")
    if guesses := ", ".join(_guesses(speeds)):
        sheet.remarks.append(f"{sheet.path.name}: for its FLOPs, these have their defaults: {guesses}.")
    return speeds


def _readable(sheet: Sheet, cells: StatedCells) -> dict[int, Stated]:
    """What each line says of its model. One that cannot be read costs only its own MFU."""
    stated, errors = {}, []
    for line in sheet.lines:
        try:
            stated[line.number] = cells.of(line)
        except StudyError as error:
            errors.append(error)
    if errors:
        sheet.remarks.append(f"No MFU is worked out or checked for {counted(len(errors), 'row')}: {errors[0]}.")
    return stated


def _guesses(speeds: list[SpeedRow]) -> list[str]:
    """The defaults on which a figure by scalestudy's convention rests."""
    with_mfu = [row.flops for row in speeds if row.flops and row.flops.model_tflops > 0]
    blank = {column for flops in with_mfu for column in flops.lacking}
    if not all(flops.precision for flops in with_mfu):
        blank.add("precision")
    return [f"{column} ({default})" for column, default in DEFAULTS.items() if column in blank]


def _with_layouts(sheet: Sheet, decimal: str | None, devices: Devices) -> list[SpeedRow]:
    for_reader = sheet.without(figure_columns(sheet))
    columns = layout_columns(for_reader)
    speed_column = next(columns[name] for name in SPEEDS if name in columns)

    def layout_of(line: Line) -> tuple[str, ...]:
        return tuple(line.cells[column] for name, column in columns.items() if name not in RESULTS)

    # A column that the layouts' reader does not know may still tell rows apart, as it would in any table.
    unknown = for_reader.without(columns.values())
    labelling = label_columns(unknown, size_of=layout_of)
    read_here = [*labelling.values(), *sheet.columns(headers.PARAMETERS)]
    table = read_layouts(for_reader.without(read_here), devices, decimal)
    sheet.remarks.extend(table.remarks)
    sheet.uses.update(dict.fromkeys(labelling.values(), "a label of the series"))
    speeds = [
        _speed_row(sheet, line, row, labels)
        for line, row, labels in zip(sheet.lines, table.rows, labels_of(sheet, labelling), strict=True)
        if row.run.tokens_per_second > 0 or row.run.out_of_memory
    ]
    if not any(row.per_second > 0 for row in speeds):
        raise StudyError(f"{sheet.path} has no speed in any row")
    return with_flops(sheet, speeds, {row.line: row.stated for row in table.rows}, speed_column, decimal, devices)


def _speed_row(sheet: Sheet, line: Line, row: LayoutRow, other_labels: dict[str, str]) -> SpeedRow:
    stated, run = row.stated, row.run
    labels: dict[str, str] = {
        name: stated[name] for name in ("series", "engine", "device", "variant") if name in stated
    }
    software = "; ".join(text for text in (run.software, *other_labels.values()) if text)
    return SpeedRow(
        line=row.line,
        labels={"model": run.model.name, **labels, **other_labels},
        devices=run.layout.devices,
        nodes=run.nodes if stated.keys() & {"nodes", "devices_per_node"} else None,
        devices_per_node=stated.get("devices_per_node"),
        batch=None,
        per_second=run.tokens_per_second,
        scaling="",
        unit="tokens",
        work=stated_work(sheet, line, {})._replace(precision=stated.get("precision", "")),
        doubts=marked_doubts(stated.get("doubts", "").split()),
        watts=stated.get("watts", NAN),
        layout=replace(row, run=replace(run, software=software)),
    )
