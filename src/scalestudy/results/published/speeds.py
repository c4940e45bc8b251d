"""The speeds of a table: in one column, in a column for each model, or in one for each device count."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from scalestudy.results.published import headers
from scalestudy.results.published.decimals import Figures
from scalestudy.results.published.headers import BATCH, BATCH_EACH, BATCH_TOTAL, DEVICES, OTHER, SPEED, SPEED_EACH
from scalestudy.results.published.labels import label_columns, labels_of
from scalestudy.results.published.sheet import Line, Sheet
from scalestudy.core.errors import StudyError

_RUN = re.compile(r"(run|repeat|trial)[ _]?\d+", re.IGNORECASE)


class Speed(NamedTuple):
    line: int
    labels: dict[str, str]
    devices: int
    nodes: int | None
    devices_per_node: int | None
    batch: int | None  # For each device.
    samples_per_second: float
    scaling: str  # If the table says.
    unit: str


def _counts(sheet: Sheet) -> dict[int, int]:
    """The device count of each column that has one for its header."""
    if sheet.columns(DEVICES):
        return {}
    return {place: count for place, header in enumerate(sheet.header) if (count := headers.count_in(header))}


def speed_columns(sheet: Sheet) -> list[int]:
    if counts := _counts(sheet):
        return list(counts)
    named = sheet.columns(SPEED) or sheet.columns(SPEED_EACH)
    if (
        sheet.columns("model")
        or not sheet.columns(DEVICES)
        or (len(named) == 1 and not headers.model_in(sheet.header[named[0]]))
    ):
        return [place] if (place := sheet.column(SPEED, SPEED_EACH)) is not None else []
    if named or sheet.columns(headers.ACCURACY, headers.ERROR):
        return named
    if runs := [place for place, header in enumerate(sheet.header) if _RUN.fullmatch(header)]:
        return runs
    return [place for place in sheet.columns(OTHER) if any(line.cells[place][:1].isdecimal() for line in sheet.lines)]


def read_speeds(sheet: Sheet, decimal: str | None) -> list[Speed]:
    columns, counts = speed_columns(sheet), _counts(sheet)
    if not counts and not sheet.columns(DEVICES) and not (sheet.columns("nodes") and sheet.columns("devices_per_node")):
        raise StudyError(f'{sheet.path} has no column of device counts; head one "devices" or "GPUs"')
    figures = Figures(sheet, columns, decimal)
    sizes = sheet.columns(DEVICES, "nodes", BATCH, BATCH_EACH, BATCH_TOTAL, "scaling")
    labels = labels_of(sheet, label_columns(sheet, lambda line: tuple(line.cells[place] for place in sizes), columns))
    models, each = _models(sheet, columns), _for_each_device(sheet, columns)
    basis, scaling = sheet.column("basis"), sheet.column("scaling")
    speeds = []
    for line, own in zip(sheet.lines, labels, strict=True):
        for column in columns if basis is None or line.cells[basis].lower() in ("", "measured") else ():
            if not line.cells[column]:
                continue
            devices, nodes, per_node = _layout(sheet, figures, line, counts.get(column))
            if not (speed := figures.read(line, column) * (devices if column in each else 1)):
                raise sheet.error(line, "its speed is 0; leave the cell empty if it was not measured")
            model = own.get("model") or models.get(column) or sheet.path.stem
            unit = "tokens" if "token" in sheet.header[column].lower() else "samples"
            batch = figures.count(line, sheet.column(BATCH_EACH, BATCH_TOTAL, BATCH))
            kind = "" if scaling is None else line.cells[scaling].lower().removesuffix(" scaling")
            speeds.append(
                Speed(line.number, own | {"model": model}, devices, nodes, per_node, batch, speed, kind, unit)
            )
    if not speeds:
        raise StudyError(f"{sheet.path} has no speed in any row")
    _check_nodes(sheet, speeds)
    return list(_per_device(sheet, speeds))


def _models(sheet: Sheet, columns: list[int]) -> dict[int, str]:
    """Where each has a column. Those that differ only beside their unit keep their whole headers."""
    if _counts(sheet) or sheet.columns("model") or _RUN.fullmatch(sheet.header[columns[0]]):
        return {}
    names = {place: headers.model_in(sheet.header[place]) for place in columns}
    if len(set(names.values())) < len(names):
        names = {place: sheet.header[place] for place in columns}
    if len(set(names.values())) < len(names):
        raise StudyError(f"{sheet.path} has two columns of speeds with one header; give each its model's name")
    if any(names.values()):
        sheet.remarks.append(f"These columns are taken to be the speeds of models: {', '.join(names.values())}.")
    return names


def _for_each_device(sheet: Sheet, columns: list[int]) -> list[int]:
    """The columns whose speeds are of one device. Where a header gives no unit, the title may."""
    units = {place: headers.unit_in(sheet.header[place]) for place in columns}
    if OTHER in units.values():
        if (unit := headers.unit_in(sheet.title)) == headers.IGNORED:
            raise StudyError(
                f'{sheet.path}: by its title, "{sheet.title}", its figures are no speeds; give samples a second'
            )
        sheet.remarks.append(
            f"The figures are taken to be samples a second of "
            f"{'each device' if unit == SPEED_EACH else 'all devices together'}."
        )
        units = {place: unit if own == OTHER else own for place, own in units.items()}
    return [place for place in columns if SPEED_EACH in (units[place], sheet.meanings[place])]


def _check_nodes(sheet: Sheet, speeds: list[Speed]) -> None:
    firsts: dict[object, Speed] = {}
    for one in speeds:
        if (first := firsts.setdefault((*one.labels.values(), one.devices, one.batch), one)).nodes != one.nodes:
            raise StudyError(
                f"{sheet.path}, lines {first.line} and {one.line} have {one.devices} devices on different numbers of "
                'nodes; if that is the count on each node, head it "GPUs per node", or else give each its own "series"'
            )


def _layout(sheet: Sheet, figures: Figures, line: Line, count: int | None) -> tuple[int, int | None, int | None]:
    devices, nodes, per_node = (
        figures.count(line, sheet.column(name)) for name in (DEVICES, "nodes", "devices_per_node")
    )
    if not (devices := count or devices or (nodes and per_node and nodes * per_node)):
        raise sheet.error(line, "it has a speed, and no device count")
    if nodes and (nodes > devices or (per_node and nodes * per_node < devices)):
        raise sheet.error(line, f"{nodes} nodes do not fit {devices} devices; give the devices of all nodes together")
    return devices, nodes or (math.ceil(devices / per_node) if per_node else None), per_node


def _per_device(sheet: Sheet, speeds: list[Speed]) -> Iterator[Speed]:
    """Under a header that does not say, a batch is global if it grows with the devices, or stays and is strong."""
    column = sheet.column(BATCH_EACH, BATCH_TOTAL, BATCH)
    meaning, seen = BATCH_EACH if column is None else sheet.meanings[column], defaultdict(set)
    for one in speeds:
        seen[*one.labels.values(), one.scaling].add((one.devices, one.batch or 0))
    for one in speeds:
        sizes = seen[*one.labels.values(), one.scaling]
        stays, grows = len({batch for _, batch in sizes}) == 1, len({batch / count for count, batch in sizes}) == 1
        is_total = meaning == BATCH_TOTAL or (
            meaning == BATCH and (stays if one.scaling == "strong" else grows and not stays)
        )
        if column is not None and meaning == BATCH and len(sizes) > 1:
            taken, other = ("the global batch", BATCH_EACH) if is_total else ("each device's batch", BATCH_TOTAL)
            sheet.remarks.append(f'"{sheet.header[column]}" is taken to be {taken}; if it is not, head it {other}.')
        if is_total and one.batch and one.batch % one.devices:
            raise StudyError(
                f"{sheet.path}, line {one.line}: a global batch of {one.batch} does not divide by {one.devices} devices"
            )
        yield one._replace(batch=one.batch and one.batch // one.devices) if is_total else one
