"""Judges the parity of a table of accuracies by batch."""

from statistics import fmean

import pandas as pd

from scalestudy.analysis.convergence import COLUMNS, NOT_MEASURED
from scalestudy.analysis.intervals import NAN, Summary, with_bounds
from scalestudy.analysis.parity import parity
from scalestudy.analysis.points import Row, grouped
from scalestudy.results.published import headers
from scalestudy.results.published.decimals import Figures, parts
from scalestudy.results.published.headers import ACCURACY, BATCH, BATCH_EACH, BATCH_TOTAL, DEVIATION, DEVICES, ERROR, RUNS
from scalestudy.results.published.labels import label_columns, labels_of
from scalestudy.results.published.sheet import Sheet
from scalestudy.core.errors import StudyError

AXES = ("model", "devices", "global_batch", "recipe")
_OF_FAMILY = ("model", "series", "experiment", "engine", "dataset", "epochs")  # Any other label is part of a recipe.


def read_scores(sheet: Sheet, decimal: str | None, has_speeds: bool) -> list[Row]:
    """A row for each line that has a score, which is a fraction of right answers."""
    score, batch = sheet.column(ACCURACY, ERROR), sheet.column(BATCH_TOTAL, BATCH, BATCH_EACH)
    assert score is not None
    if batch is None or (sheet.meanings[batch] == BATCH_EACH and not sheet.columns(DEVICES)):
        raise StudyError(
            f'{sheet.path} has accuracies, and no global batch to judge them by; add a column "global_batch"'
        )
    spreads = [
        place
        for place in sheet.columns(DEVIATION, headers.STANDARD_ERROR)
        if headers.meaning_of(sheet.header[place - 1]) != headers.SPEED
    ]
    spread = min(spreads, key=lambda place: (place < score, abs(place - score)), default=None)
    figures, sizes = Figures(sheet, [score, *spreads], decimal), [batch, *sheet.columns(DEVICES)]
    columns = label_columns(sheet, lambda line: tuple(line.cells[place] for place in sizes))
    columns |= dict(zip(["lr"], sheet.columns("lr"), strict=False))
    scored = [
        (line, labels) for line, labels in zip(sheet.lines, labels_of(sheet, columns), strict=True) if line.cells[score]
    ]
    marked = (
        "%" in sheet.header[score] + "".join(line.cells[score] for line, _ in scored)
        or "percent" in sheet.header[score].lower()
    )
    whole = 100 if marked or any(figures.read(line, score) > 1 for line, _ in scored) else 1
    if whole == 1 and sheet.meanings[score] == ERROR:
        sheet.remarks.append(
            f'"{sheet.header[score]}" is taken to be fractions; if it is percent, put % in its header.'
        )
    if unscored := [str(line.number) for line in sheet.lines if not line.cells[score] and not has_speeds]:
        sheet.remarks.append(
            f"{sheet.path.name} has no score in line {', '.join(unscored)}; if that run diverged, parity fails there."
        )
    rows, is_each = [], _is_for_each_device(sheet, figures, batch, has_speeds)
    for line, labels in scored:
        share, devices = figures.read(line, score) / whole, figures.count(line, sheet.column(DEVICES))
        if share > 1 or not (size := figures.count(line, batch)):
            raise sheet.error(line, "its score is over 100%" if share > 1 else "it has a score, and no batch")
        given = parts(line.cells[score])[1:] or (
            [line.cells[spread]] if spread is not None and line.cells[spread] else []
        )
        in_header = (headers.runs_in(sheet.header[place]) for place in (score, *spreads))
        runs = figures.count(line, sheet.column(RUNS)) or next(filter(None, in_header), None)
        if given and not runs:
            sheet.remarks.append(
                f"{sheet.path.name} has deviations without their number of runs, so they are not used; add a "
                'column "runs".'
            )
        scale = (runs or 1) ** 0.5 if spread is not None and sheet.meanings[spread] == headers.STANDARD_ERROR else 1
        labels = {"model": sheet.path.stem} | labels
        rows.append(
            {
                "line": line.number,
                "model": labels["model"],
                "family": ", ".join(filter(None, map(labels.get, _OF_FAMILY))),
                "recipe": ", ".join(
                    f"{name} {text}" for name, text in labels.items() if text and name not in _OF_FAMILY
                ),
                "devices": devices,
                "global_batch": size * (devices or 1) if is_each else size,
                "accuracy": 1 - share if sheet.meanings[score] == ERROR else share,
                "deviation": figures.read(line, score, given[0]) * scale / whole if given else NAN,
                "runs": runs if given and runs else 1,
            }
        )
    return rows


def _is_for_each_device(sheet: Sheet, figures: Figures, batch: int, has_speeds: bool) -> bool:
    """Under a header that does not say, it is if it stays as the devices grow, or stands beside speeds."""
    if sheet.meanings[batch] != BATCH or not sheet.columns(DEVICES):
        return sheet.meanings[batch] == BATCH_EACH
    sizes = {(figures.count(line, sheet.column(DEVICES)) or 1, figures.count(line, batch) or 0) for line in sheet.lines}
    if len({size / count for count, size in sizes}) == 1 or not (has_speeds or len({size for _, size in sizes}) == 1):
        return False
    sheet.remarks.append(
        f'"{sheet.header[batch]}" is taken to be each device\'s batch; if it is not, head it {BATCH_TOTAL}.'
    )
    return True


def convergence_of(scores: list[Row], baseline_batch: int | None, margin: float) -> pd.DataFrame:
    """Against the best recipe at the baseline's batch, which is the smallest unless it is given."""
    rows = []
    for family in grouped(scores, "family"):
        points: list[Row] = [same[0] | {"summary": _pooled(same)} for same in grouped(family, *AXES[1:])]
        batch = baseline_batch or min(point["global_batch"] for point in points)
        if not (bases := [point for point in points if point["global_batch"] == batch]):
            raise StudyError(
                f"the baseline is missing: {family[0]['family']} (line {family[0]['line']}) has no row with a batch of "
                f"{batch}; add it, or leave out --baseline-batch"
            )
        base = max(bases, key=lambda point: (point["summary"].mean, -(point["devices"] or 0)))
        rows += [_row(point, base, margin) for point in sorted(points, key=lambda point: point["global_batch"])]
    table = pd.DataFrame(rows, columns=list(dict.fromkeys([*AXES, *COLUMNS])))
    return table.astype(dict.fromkeys(("devices", "repeats_to_decide"), "Int64"))


def _pooled(rows: list[Row]) -> Summary:
    """Equal rows are runs, or summaries of runs."""
    count = sum(row["runs"] for row in rows)
    mean = fmean([row["accuracy"] for row in rows], [row["runs"] for row in rows])
    squares = sum(row["runs"] * (row["accuracy"] - mean) ** 2 for row in rows)
    squares += sum((row["runs"] - 1) * row["deviation"] ** 2 for row in rows if row["runs"] > 1)
    return Summary(mean, (squares / (count - 1)) ** 0.5 if count > 1 else NAN, count)


def _row(point: Row, base: Row, margin: float) -> Row:
    row = point | {"test_accuracy": point["summary"].mean, "repeats": point["summary"].repeats, "parity": "baseline"}
    is_single = min(row["repeats"], base["summary"].repeats) == 1
    if point is not base:
        verdict, gap, needed = parity(point["summary"], base["summary"], margin)
        row |= {"parity": verdict, "repeats_to_decide": needed, **with_bounds("accuracy_difference", gap)}
    return row | {
        "series": point["family"],
        "is_baseline": point is base,
        "baseline": f"batch {base['global_batch']:,}, as published",
        "note": "; ".join(filter(None, [point["recipe"], "one repeat gives no interval" * is_single])),
        **{"parity_margin": margin, "basis": "measured", "listed": True, "diverged": 0, "target_status": NOT_MEASURED},
        **dict.fromkeys(("target", "device_model", "transport", "tuning_note"), ""),
        **{"data_kind": "unstated data", "unreliable": False, "is_time_baseline": False, "met_at_once": False},
    }
