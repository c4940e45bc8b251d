"""Gives each speed of a language model the terms of its FLOPs, as far as its table's columns allow."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from scalestudy.config.devices import Devices
from scalestudy.layouts.records import Recompute, Transformer
from scalestudy.results.published.decimals import Figures
from scalestudy.results.published.layout_cells import Stated, word_value
from scalestudy.results.published.layout_defaults import BadRow, Row, shape_by_name, transformer_of
from scalestudy.results.published.multiples import MULTIPLES
from scalestudy.results.published.rounding import rounding_steps
from scalestudy.results.published.row_flops import RowFlops
from scalestudy.results.published.sheet import Sheet
from scalestudy.results.published.speed_cells import read_cell
from scalestudy.results.published.speed_rows import SpeedRow
from scalestudy.results.published.stated_figures import stated_figures
from scalestudy.results.published.token_work import Peaks, TokenWork
from scalestudy.stats.estimate import NAN

_COST_FLOPS = ("kv_heads", "ffn", "gated_mlp", "vocab", "tied")  # Beside the layers and their width.
_SIZE_IN_NAME = re.compile(r"(?<![a-z\d.])(\d+(?:\.\d+)?) ?([mb])(?![a-z\d])", re.IGNORECASE)
_MIXTURE = re.compile(r"moe|mixtral|\dx\d+b|(?<![a-z])a\d+(?:\.\d+)?b", re.IGNORECASE)  # As in 8x7B and 30B-A3B.
# A count as coarse as 7B is taken at its word. If that explains no MFU, the table is said to lack the true count.
_COARSEST_PARAMETERS = 0.01


def with_flops(
    sheet: Sheet,
    speeds: Sequence[SpeedRow],
    stated: Mapping[int, Stated],
    speed_column: int,
    decimal: str | None,
    devices: Devices,
) -> list[SpeedRow]:
    """The same rows with their `flops`. `stated` has what each line says of its model, by the line's number."""
    timed = [row for row in speeds if row.per_second > 0 and row.line in stated]
    speed_roundings = _roundings_of_column(sheet, speed_column, decimal, {row.line for row in timed})
    peaks: dict[tuple[str, str], Peaks] = {}
    flops = {}
    for row in timed:
        sizes = stated[row.line]
        device, precision = row.labels.get("device", ""), _precision(row)
        if (device, precision) not in peaks:
            peaks[device, precision] = Peaks.of(device, precision, devices)
        length = sizes.get("sequence_length", NAN)
        work, rounding, lacking = _work(row, sizes)
        flops[row.line] = RowFlops(
            path=sheet.path,
            line=row.line,
            series=row.labels.get("series", ""),
            model=row.labels["model"],
            device=device,
            devices=row.devices,
            precision=precision,
            sequence_length=length,
            tokens_per_second=row.per_second * (1 if row.unit == "tokens" else length),
            rounding=rounding + speed_roundings.get(row.line, 0),
            work=work,
            lacking=(*lacking, *(() if length > 0 else ("sequence_length",))),
            peaks=peaks[device, precision],
            stated=(),
        )
    for line, figures in stated_figures(sheet, decimal, flops).items():
        flops[line] = replace(flops[line], stated=tuple(figures))
    return [row._replace(flops=flops.get(row.line)) for row in speeds]


def _roundings_of_column(sheet: Sheet, column: int, decimal: str | None, numbers: set[int]) -> dict[int, float]:
    """For each of the lines with these numbers, the share by which rounding may have moved its figure."""
    figures = Figures(sheet, [column], decimal)
    typed = {
        line.number: read_cell(line.cells[column], sheet.readings[column].pace, figures.reader(line, column))[0]
        for line in sheet.lines
        if line.number in numbers and line.cells[column]
    }
    steps = rounding_steps(list(typed.values()))
    return {number: step / 2 / figure for (number, figure), step in zip(typed.items(), steps, strict=True)}


def _precision(row: SpeedRow) -> str:
    """A word such as `mixed` counts as no statement."""
    try:
        return str(word_value("precision", row.work.precision))
    except ValueError:
        return ""


def _work(row: SpeedRow, sizes: Stated) -> tuple[TokenWork, float, list[str]]:
    """The work of a token, the share by which its parameters may be rounded, and the columns that it lacks."""
    length = sizes.get("sequence_length", NAN)
    may_recompute = sizes.get("recompute", Recompute.FULL) is Recompute.FULL
    name, count = row.labels["model"], row.work.parameters
    if sizes.get("experts", 1) > 1 or _MIXTURE.search(name):
        unknown = TokenWork(parameters=NAN, multiplied_weights=NAN, attention_flops=NAN, may_recompute=may_recompute)
        return unknown, 0, ["the parameters that each token uses in a mixture of experts"]
    shape, lacking = _shape(name, sizes)
    rounding = rounding_steps([count])[0] / 2 / count if count else NAN
    has_count = rounding <= _COARSEST_PARAMETERS
    if shape:
        by_shape = TokenWork.of(shape, length, sizes.get("pipeline_parallel", 1), may_recompute)
        if not (lacking and count and has_count):
            return by_shape, 0, lacking
        if (gap := abs(shape.parameters / count - 1)) <= _COARSEST_PARAMETERS:  # The count bears the guesses out.
            return by_shape, gap, []
    parameters = count or _parameters_in(name)
    if not has_count:
        rounding, lacking = 0, ["parameters", *lacking]
    work = TokenWork(
        parameters=parameters,
        multiplied_weights=parameters,
        attention_flops=12 * sizes.get("layers", NAN) * sizes.get("hidden", NAN) * length,
        may_recompute=may_recompute,
    )
    return work, rounding, lacking


def _shape(name: str, sizes: Stated) -> tuple[Transformer | None, list[str]]:
    """By the row's columns and the model's name; and the columns that neither gives."""
    row = Row(shape_by_name({"model": name, **sizes}, []) | sizes)
    lacking = [column for column in ("layers", "hidden", *_COST_FLOPS) if column not in row.stated]
    with contextlib.suppress(BadRow):
        return transformer_of(row), lacking
    return None, lacking or ["a shape that fits together"]


def _parameters_in(name: str) -> float:
    """The size in a name such as MPT-7B, or NaN."""
    size = _SIZE_IN_NAME.search(name)
    if size is None or not float(size[1]):
        return NAN
    return float(size[1]) * MULTIPLES[size[2].lower()]
