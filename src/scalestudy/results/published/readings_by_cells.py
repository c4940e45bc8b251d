"""Corrects the reading of a header by the cells below it: `TF32` over `1078 img/s` heads speeds."""

import re
from collections.abc import Callable
from dataclasses import replace

from scalestudy.results.published import headers
from scalestudy.results.published.counts import GPU_NAME, counts_in
from scalestudy.results.published.grid import has_figure
from scalestudy.results.published.headers import DEVICES, IGNORED, NODES, OTHER, SETUP, SPEED, Reading
from scalestudy.results.published.paces import Pace
from scalestudy.results.published.phrases import Phrase, words_of
from scalestudy.results.published.sheet import Sheet
from scalestudy.results.published.speed_cells import pace_of_cell
from scalestudy.results.published.statuses import HAS_FAILED, HAS_FINISHED

_SAMPLE_CELLS = 50
_ONE_OF_EACH = ("series", "experiment", "engine", "model", "device", "dataset", "sync", "epochs", headers.UNIT)
# Of two columns that both look like device counts, the one whose word comes first here counts the devices.
_SUREST_FIRST = ("[gtnhix]pu|gcd|accelerator|chip|card", "device", "world|rank|replica")


def settled(sheet: Sheet) -> Sheet:
    readings = [
        reading if reading.given else _by_cells(sheet, column, sheet.values(column)[:_SAMPLE_CELLS])
        for column, reading in enumerate(sheet.readings)
    ]
    sheet = replace(sheet, readings=readings)
    for meaning in {*sheet.meanings} - {SPEED, OTHER, IGNORED}:
        columns = sheet.columns(meaning)
        if any(sheet.readings[column].given for column in columns):
            sheet = sheet.reading_as(OTHER, [column for column in columns if not sheet.readings[column].given])
        elif meaning in _ONE_OF_EACH:
            sheet = sheet.reading_as(OTHER, columns[1:])
        elif meaning in headers.COUNTS:
            sheet = sheet.reading_as(OTHER, _less_sure(sheet, columns))
    return sheet


def _by_cells(sheet: Sheet, column: int, cells: list[str]) -> Reading:
    reading, header = sheet.readings[column], sheet.header[column]
    meaning = reading.meaning

    def most(test: Callable[[str], object]) -> bool:
        return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)

    figures = [cell for cell in cells if has_figure(cell)]
    paces = [pace for pace in map(pace_of_cell, figures) if pace]
    if meaning in (OTHER, SPEED) and 2 * len(paces) > len(figures):
        of_cells = Pace(is_time=paces[0].is_time, unit=paces[0].unit)
        if meaning == OTHER:
            return replace(headers.speed_reading(of_cells, Phrase(reading.label)), counts=reading.counts)
        pace = reading.pace.over(of_cells)
        return replace(reading, pace=pace if pace.is_time == of_cells.is_time else of_cells)
    if meaning == SPEED and figures and all(re.search(r"\d ?[%x]$", cell) for cell in figures):
        return Reading(headers.RATIO, counts=reading.counts)
    if meaning in (SPEED, *headers.SCORES) and not figures:
        return Reading(IGNORED)
    if (
        meaning in (DEVICES, NODES)
        and cells
        and not any(counts_in(cell, is_count=True) or cell == "0" for cell in cells)
    ):
        is_name = most(lambda cell: re.search("[A-Za-z]", cell))
        return Reading("device" if meaning == DEVICES else SETUP) if is_name else reading
    if meaning == "device" and not sheet.columns(DEVICES) and most(_is_bare_count):
        return Reading(DEVICES)
    if meaning == headers.STATUS and not any(HAS_FAILED.search(cell) or HAS_FINISHED.search(cell) for cell in cells):
        return Reading(OTHER, label=header)
    if meaning == headers.UNIT and not any(
        headers.read_header(f"speed ({cell})").pace.seconds or headers.read_header(cell).meaning == SPEED
        for cell in cells
    ):
        return Reading(OTHER, label=header)
    if meaning == IGNORED and words_of(header) in ("run", "job") and most(lambda cell: re.search("[A-Za-z]", cell)):
        return Reading(headers.RUN_NAME)
    if meaning == "scaling" and most(has_figure):
        return Reading(headers.RATIO)
    if meaning == OTHER and most(lambda cell: re.fullmatch(r"[\d.,]+ ?x", cell)):
        return Reading(headers.SPEEDUP, counts=reading.counts)
    if not header and most(lambda cell: re.search("[A-Za-z]", cell)):  # The corner of a table is often left empty.
        return Reading(SETUP if most(counts_in) or sheet.columns("model") else "model")
    return reading


def _is_bare_count(cell: str) -> bool:
    return bool(re.fullmatch(r"[1-9]\d*(?: ?x)?", cell)) and not re.fullmatch(GPU_NAME, cell)


def _less_sure(sheet: Sheet, columns: list[int]) -> list[int]:
    """Those of several columns of counts that are not needed. Two that are as sure, and differ, both stay."""

    def rank(column: int) -> int:
        words = words_of(sheet.header[column])
        return next((place for place, word in enumerate(_SUREST_FIRST) if re.search(word, words)), len(_SUREST_FIRST))

    best = min(columns, key=rank)
    return [
        column
        for column in columns
        if column != best and (rank(column) > rank(best) or sheet.values(column) == sheet.values(best))
    ]
