"""A run that is the baseline of several series: one device has no strategy, so `single GPU` serves `DDP` and `FSDP`."""

from scalestudy.core.grouping import grouped
from scalestudy.results.published import headers
from scalestudy.results.published.label_words import is_of_one_device
from scalestudy.results.published.sheet import Sheet
from scalestudy.results.published.speed_rows import OF_COLUMN, SpeedRow
from scalestudy.results.published.stated_ratios import is_stated_baseline

_OF_THE_WORK = ("model", "device", "dataset", "engine", OF_COLUMN)  # Series that differ in these share nothing.

Series = list[SpeedRow]


def with_shared_baselines(sheet: Sheet, speeds: list[SpeedRow]) -> list[SpeedRow]:
    set_ups = {sheet.header[column] for column in sheet.columns(headers.SETUP, headers.RUN_NAME)} | {"sync"}
    stated_work = {sheet.header[column] for column in sheet.columns(headers.PRECISION, headers.IMAGE_SIZE)}

    def work_of(row: SpeedRow) -> tuple[object, ...]:
        return (*(row.labels.get(name) for name in (*_OF_THE_WORK, *stated_work)), row.unit, row.column)

    def serves(lender: Series, series: Series) -> bool:
        """By its words, or because the table's own ratios are over it."""
        baseline = _on_fewest_devices(lender)[0]
        if any(row.devices <= baseline.devices for row in series):
            return False
        differing = {name: text for name, text in lender[0].labels.items() if series[0].labels[name] != text}
        is_plain = all(name in set_ups and is_of_one_device(text) for name, text in differing.items())
        return (is_plain and all(row.devices == 1 for row in lender)) or is_stated_baseline(sheet, baseline, series)

    result = []
    for alike in grouped(speeds, work_of):
        all_series = grouped(alike, lambda row: tuple(row.labels.values()))
        fewest = min(row.devices for row in alike)
        lenders = [series for series in all_series if any(row.devices == fewest for row in series)]
        lent: set[int] = set()
        for series in all_series:
            serving = [lender for lender in lenders if serves(lender, series)]
            if len(serving) == 1:
                baseline = _on_fewest_devices(serving[0])
                result += _lent_to(series, baseline)
                if len(baseline) == len(serving[0]):
                    lent.update(row.line for row in baseline)
                place = sheet.place(baseline[0].line)
                sheet.remarks.append(
                    f"{sheet.path.name}: the run in {place} is also the baseline of series that lack one."
                )
        result += [row for row in alike if row.line not in lent]  # It would be a series with no speedup.
    return sorted(result, key=lambda row: (row.line, row.column))


def from_other_interconnects(on_one_device: list[SpeedRow], series: Series) -> Series:
    """A baseline for a series that lacks one. One device uses no interconnect, so a run with any other serves."""
    return _lent_to(series, [row for row in on_one_device if _apart_from_link(row) == _apart_from_link(series[0])])


def _apart_from_link(row: SpeedRow) -> tuple[dict[str, str], str]:
    return {name: text for name, text in row.labels.items() if name != "interconnect"}, row.unit


def _lent_to(series: Series, baseline: Series) -> Series:
    return [row._replace(labels=series[0].labels) for row in baseline]


def _on_fewest_devices(series: Series) -> Series:
    fewest = min(row.devices for row in series)
    return [row for row in series if row.devices == fewest]
