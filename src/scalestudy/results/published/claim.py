"""All that some published tables say."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scalestudy.analysis.points import Row
from scalestudy.results.published import accuracies, headers
from scalestudy.results.published.sheet import read_sheet
from scalestudy.results.published.speeds import Speed, read_speeds, speed_columns
from scalestudy.core.errors import StudyError


@dataclass(frozen=True)
class Published:
    speeds: list[Speed]
    scores: list[Row]
    remarks: list[str]

    @classmethod
    def read(cls, paths: Sequence[Path], decimal: str | None) -> "Published":
        found = cls([], [], [])
        for sheet in (read_sheet(path) for path in {path.resolve(): path for path in paths}.values()):
            has_speeds, has_scores = speed_columns(sheet), sheet.columns(headers.ACCURACY, headers.ERROR)
            if not (has_speeds or has_scores):
                raise StudyError(
                    f"{sheet.path} has no column of speeds or of accuracies among {', '.join(sheet.header)}; head one "
                    '"samples_per_second" or "accuracy", or head a column for each count as in "8 GPUs"'
                )
            found.speeds.extend(read_speeds(sheet, decimal) if has_speeds else [])
            found.scores.extend(accuracies.read_scores(sheet, decimal, bool(has_speeds)) if has_scores else [])
            found.remarks.extend(dict.fromkeys(sheet.remarks))
        return found
