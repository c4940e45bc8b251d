"""The other ways in which a table's speeds may be read, each with the flags that ask for it."""

from collections.abc import Sequence

from scalestudy.results.published import headers, paces
from scalestudy.results.published.column_flags import Option
from scalestudy.results.published.paces import Scope
from scalestudy.results.published.sheet import Sheet
from scalestudy.results.published.speed_rows import SpeedRow


def _columns(speeds: Sequence[SpeedRow]) -> set[int]:
    return {row.column for row in speeds}


def is_settled(sheet: Sheet, speeds: Sequence[SpeedRow]) -> bool:
    """Whether the user has said whose speeds they are."""
    readings = [sheet.readings[column] for column in _columns(speeds)]
    return all(reading.given and reading.pace.scope for reading in readings)


def scope_option(sheet: Sheet, speeds: Sequence[SpeedRow], scope: Scope) -> Option:
    pace = speeds[0].pace
    if pace.work == paces.STEPS:
        when = "if each device keeps its batch" if scope is Scope.DEVICE else "if the global batch stays the same"
    elif pace.is_time:
        when = "if each device does as much at every count" if scope is Scope.DEVICE else "if all runs do the same work"
    else:
        whose = {Scope.DEVICE: "each device", Scope.NODE: "each node", Scope.JOB: "all devices together"}
        when = f"if they are the speed of {whose[scope]}"
    return Option(sheet.flags(scope, _columns(speeds)), when, may_be_chosen=pace.scope in (None, scope))


def batch_option(sheet: Sheet, speeds: Sequence[SpeedRow]) -> Option | None:
    """None unless the speeds follow from steps, and from a batch that is not said to be a device's or the job's."""
    columns = sheet.columns(headers.BATCH)
    if speeds[0].pace.work != paces.STEPS or not columns or sheet.columns(headers.BATCH_EACH, headers.BATCH_TOTAL):
        return None
    return Option(sheet.flags(headers.BATCH_TOTAL, columns), "if that is the batch of all devices together")


def times_option(sheet: Sheet, speeds: Sequence[SpeedRow]) -> Option:
    return Option(sheet.flags("time", _columns(speeds)), "if they are the times of equal work")
