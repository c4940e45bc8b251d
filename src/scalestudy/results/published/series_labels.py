"""The labels that part a table of speeds into series. A label that only follows the device count parts none."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from scalestudy.core.grouping import grouped
from scalestudy.results.published import headers, label_words, paces
from scalestudy.results.published.column_flags import Option, Unclear
from scalestudy.results.published.grid import Line
from scalestudy.results.published.headers import OTHER, RESULT, RUN_NAME, SETUP
from scalestudy.results.published.labels import is_text, label_columns
from scalestudy.results.published.layout_columns import MESH, SHAPE, column_named
from scalestudy.results.published.phrases import words_of
from scalestudy.results.published.sheet import Sheet
from scalestudy.results.published.speed_columns import Columns

Labels = dict[str, int]  # The columns that label the rows, by name.


def series_columns(sheet: Sheet, speeds: Columns, of_work: Sequence[int]) -> Labels:
    rows = _Rows(sheet, speeds, of_work)
    dropped = [] if any(reading.counts for reading in speeds.values()) else rows.following_the_count()
    labels = rows.labels_without(dropped)
    sheet.uses.update({column: _use_of(name, sheet.header[column]) for name, column in labels.items()})
    for column in {*dropped, *sheet.columns(OTHER)} - {*labels.values(), *speeds}:
        if rows.changes_along_a_series(column, labels):
            (flag,) = sheet.flags("label", [column])
            sheet.uses.setdefault(
                column, f"not used, although it changes along a series (to part them by it, add {flag})"
            )
    return labels


def _use_of(name: str, header: str) -> str:
    return "a label of the series" if name == header and name not in ("model", "device") else f"the {name}"


class _Rows:
    def __init__(self, sheet: Sheet, speeds: Columns, of_work: Sequence[int]) -> None:
        self._sheet, self._speeds = sheet, speeds
        self._times_runs = any(each.pace.work == paces.RUNS for each in speeds.values())
        self._counts = sheet.columns(*headers.COUNTS)
        self._sizes = [*self._counts, *sheet.columns(*headers.BATCHES, headers.ACCUMULATION, "scaling")]
        settings = [
            column for column in sheet.columns(OTHER, RESULT) if column not in speeds and self._is_a_setting(column)
        ]
        of_shape = [column for column in sheet.columns(OTHER) if self._sizes_the_work(column)]
        self._of_work = [*of_work, *settings, *of_shape]
        self._sheet = sheet.reading_as(OTHER, [column for column in sheet.columns(RESULT) if column in settings])

    def _count_of(self, line: Line) -> tuple[str, ...]:
        return tuple(line.cells[column] for column in self._counts)

    def _size_of(self, line: Line) -> tuple[str, ...]:
        return tuple(line.cells[column] for column in self._sizes)

    def _is_a_setting(self, column: int) -> bool:
        """Each of its values was run on several counts, and some count with several of its values."""
        by_value = grouped(self._sheet.lines, lambda line: line.cells[column])
        counts = [set(map(self._count_of, lines)) for lines in by_value]
        return all(len(each) > 1 for each in counts) and sum(map(len, counts)) > len(set().union(*counts))

    def _sizes_the_work(self, column: int) -> bool:
        """A model's size does. So does the amount of work of a timed run, unless more devices need fewer steps."""
        sheet, words = self._sheet, words_of(self._sheet.names[column])
        if column_named(words) in SHAPE or re.fullmatch(r"(?:model )?(?:size|width|depth)", words):
            return True
        amounts = [int(cell) for cell in sheet.values(column) if cell.isdecimal()]
        is_an_amount = re.fullmatch(r"(?:\w+ )?(?:steps|iterations|iters|images|samples|tokens)", words)
        return bool(is_an_amount and self._times_runs) and amounts != sorted(amounts, reverse=True)

    def labels_without(self, columns: Collection[int]) -> Labels:
        sheet = replace(self._sheet.without(columns), uses={})
        return label_columns(sheet, self._size_of, list(self._speeds), self._of_work)

    def _series(self, labels: Labels) -> list[list[Line]]:
        return grouped(self._sheet.lines, lambda line: tuple(line.cells[place].casefold() for place in labels.values()))

    def _spans_counts(self, labels: Labels) -> bool:
        return any(len(set(map(self._count_of, lines))) > 1 for lines in self._series(labels))

    def _points(self, labels: Labels) -> int:
        return sum(len(set(map(self._size_of, lines))) for lines in self._series(labels))

    def changes_along_a_series(self, column: int, labels: Labels) -> bool:
        return any(len({line.cells[column] for line in lines}) > 1 for lines in self._series(labels))

    def _free(self, *meanings: str) -> list[int]:
        """The columns with these meanings that the user has not named."""
        sheet = self._sheet
        return [
            column
            for column in sheet.columns(*meanings)
            if not sheet.readings[column].given and column not in self._speeds
        ]

    def _worded(self, columns: list[int], are_alike: Callable[[Iterable[str]], bool]) -> list[int]:
        """Those whose words are alike among the rows that no other label parts."""
        all_series = self._series(self.labels_without([*columns, *self._figures()]))
        return [
            column
            for column in columns
            if all(are_alike({line.cells[column] for line in lines}) for lines in all_series)
        ]

    def _figures(self) -> list[int]:
        """An unknown column of numbers that differs in every row is a result, and no setting."""
        sheet = self._sheet
        return [
            column
            for column in self._free(OTHER)
            if column not in self._of_work and not column_named(sheet.header[column]) and not is_text(sheet, column)
            if len(set(sheet.values(column))) == len(sheet.lines)
        ]

    def _pools_no_rows(self, dropped: list[int], more: list[int]) -> bool:
        """Whether rows that differ stay apart, and do not become repeats, if `more` columns are dropped."""
        return self._points(self.labels_without([*dropped, *more])) == self._points(self.labels_without(dropped))

    def following_the_count(self) -> list[int]:
        """The columns that would part rows which belong to one series.

        Names of repeats, and words for the scale such as `Single GPU`, are never labels. Any other column is dropped
        only if the table has several device counts, and no series would have two of them.
        """
        dropped = self._worded(self._free(RUN_NAME), label_words.are_names_of_repeats)
        of_scale = self._worded(self._free(SETUP, RUN_NAME), label_words.differ_only_in_scale)
        if self._pools_no_rows(dropped, of_scale):
            dropped += of_scale
        has_several_counts = self._spans_counts({})
        if has_several_counts and not self._spans_counts(self.labels_without(dropped)):
            return self._until_counts_join(dropped)
        return dropped

    def _until_counts_join(self, dropped: list[int]) -> list[int]:
        """With the first set of further columns that gives a series two counts. Unknown words are left to the user."""
        sheet = self._sheet
        # The time of a whole run grows with its epochs. Any other speed does not.
        epochs = [] if self._times_runs else self._free("epochs")
        meshes = [column for column in self._free(OTHER) if column_named(sheet.header[column]) in MESH]
        strategies = self._worded(self._free(SETUP, RUN_NAME), label_words.differ_only_in_strategy)
        harmless = [*epochs, *meshes, *strategies]
        for more in (epochs, [], harmless):
            if joining := self._joining_counts(dropped, more):
                return joining
        unknown = [
            column
            for column in (*self._free(SETUP, RUN_NAME), *self._free(OTHER))
            if is_text(sheet, column) and not column_named(sheet.header[column]) and column not in (*dropped, *harmless)
        ]
        if self._joining_counts(dropped, [*harmless, *unknown]):
            varying = [column for column in unknown if len({line.cells[column] for line in sheet.lines}) > 1]
            raise _parted(sheet, varying)
        return dropped

    def _joining_counts(self, dropped: list[int], more: list[int]) -> list[int]:
        """Both sets of columns, and the results too if need be, if a series has two counts without them. Else none."""
        for others in (dropped, [*dropped, *self._figures()]):
            if self._pools_no_rows(others, more) and self._spans_counts(self.labels_without([*others, *more])):
                return [*others, *more]
        return []


def _parted(sheet: Sheet, columns: list[int]) -> Unclear:
    names = " and ".join(f'"{sheet.header[column]}"' for column in columns)
    options = [
        Option(sheet.flags("ignore", columns), "if the rows do the same work all the same"),
        Option(sheet.flags("label", columns), "if they do not, so that the table shows no speedup"),
    ]
    return Unclear(f"{sheet.path}: its rows on different device counts also differ in {names}", options)
