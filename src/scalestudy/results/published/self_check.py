"""Checks a reading of a table against the table's own ratios, and against what a job's speed can do."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from scalestudy.core.errors import StudyError
from scalestudy.results.published import headers
from scalestudy.results.published.column_flags import ColumnFlag, Option, Unclear, in_words
from scalestudy.results.published.paces import Scope
from scalestudy.results.published.row_sizes import each_node_option
from scalestudy.results.published.sheet import Sheet
from scalestudy.results.published.sheet_reader import Table
from scalestudy.results.published.speed_growth import with_growth_checked
from scalestudy.results.published.speed_options import batch_option, is_settled, scope_option, times_option
from scalestudy.results.published.speed_rows import SpeedRow
from scalestudy.results.published.stated_ratios import RatioCheck, ratio_checks

_FAR_OFF = 1.3  # A stated ratio that is nearer than this may come from other runs.
_LEAST_EFFICIENCY_OF_NODES = 0.7
_MOST_TRIES = 3  # One reading may lead to another question.


class Read(NamedTuple):
    sheet: Sheet
    speeds: list[SpeedRow]
    is_borne_out: bool  # By the table's own ratios.


def read_checked(
    table: Table, flags: Sequence[ColumnFlag], read: Callable[[Sheet], list[SpeedRow]], tries: int = _MOST_TRIES
) -> Read:
    """Where it is unclear, each other reading is tried. It is taken if the table's own ratios bear it out."""
    sheet = table.sheet(flags)
    try:
        return _checked(sheet, read(sheet))
    except Unclear as unclear:
        has_ratios = bool(sheet.columns(*headers.RATIOS))
        others = dict(_other_readings(table, flags, read, unclear, has_ratios, tries))
        proven = [option for option, other in others.items() if other.is_borne_out]
        chosen = [option for option in proven if option.may_be_chosen]
        if unclear.is_first_evident and not proven:
            chosen = [option for option in unclear.options[:1] if option in others]
        if not chosen:
            options = sorted(unclear.options, key=lambda option: option not in proven)
            raise Unclear(unclear.problem, options) from None
        why = "its own ratios agree with that" if proven else "no other reading is plausible"
        others[chosen[0]].sheet.remarks.append(
            f"{sheet.path.name} is read as with {in_words(chosen[0].flags)}, as {why}."
        )
        return others[chosen[0]]


def _other_readings(
    table: Table,
    flags: Sequence[ColumnFlag],
    read: Callable[[Sheet], list[SpeedRow]],
    unclear: Unclear,
    has_ratios: bool,
    tries: int,
) -> Iterator[tuple[Option, Read]]:
    options = unclear.options if has_ratios else unclear.options[:1] if unclear.is_first_evident else ()
    for option in options if tries else ():
        try:
            yield option, read_checked(table, [*flags, *option.flags], read, tries - 1)
        except Unclear as further:
            if unclear.is_first_evident and option == unclear.options[0] and not has_ratios:
                with_first = [each._replace(flags=(*option.flags, *each.flags)) for each in further.options]
                raise Unclear(further.problem, with_first) from None
        except StudyError:
            continue


def _checked(sheet: Sheet, speeds: list[SpeedRow]) -> Read:
    """A table of layouts is checked by its MFUs instead, and a study's own says what it holds."""
    if not speeds or speeds[0].layout or headers.is_of_a_study(sheet.header):
        return Read(sheet, speeds, is_borne_out=False)
    _check_nodes(sheet, speeds)
    checks = ratio_checks(sheet, speeds)
    for check in checks:
        _describe(sheet, check)
    if any(check.agrees for check in checks):
        return Read(sheet, speeds, is_borne_out=True)
    far_off = [check for check in checks if check.can_contradict and check.usual_factor > _FAR_OFF]
    if far_off and not is_settled(sheet, speeds):
        raise _contradicted(sheet, speeds, far_off)
    return Read(sheet, with_growth_checked(sheet, speeds), is_borne_out=False)


def _describe(sheet: Sheet, check: RatioCheck) -> None:
    wrong = [each for each in check.comparisons if not each.agrees]
    if wrong and (check.agrees or check.can_contradict):
        sheet.remarks.append(f"{sheet.path.name}: {_difference(sheet, check)}. The speeds are used.")
    if check.agrees or check.can_contradict:
        count = len(check.comparisons)
        sheet.uses[check.column] = f"the table's own ratios; {count - len(wrong):,} of {count:,} agree with its speeds"


def _difference(sheet: Sheet, check: RatioCheck) -> str:
    worst = max((each for each in check.comparisons if not each.agrees), key=lambda each: each.factor)
    return (
        f'in {sheet.place(worst.line)}, "{sheet.header[check.column]}" makes the speedup {worst.stated:.3g}, and the '
        f"speeds make it {worst.derived:.3g}"
    )


def _contradicted(sheet: Sheet, speeds: list[SpeedRow], checks: list[RatioCheck]) -> Unclear:
    scopes = [Scope.DEVICE, Scope.JOB, *([Scope.NODE] if all(row.nodes for row in speeds) else [])]
    others = [
        scope_option(sheet, speeds, scope) for scope in scopes if scope is not (speeds[0].pace.scope or Scope.JOB)
    ]
    if not (speeds[0].pace.unit or speeds[0].pace.is_time):
        others.append(times_option(sheet, speeds))
    sizes = [option for option in (each_node_option(sheet), batch_option(sheet, speeds)) if option]
    both = [
        Option(size.flags + other.flags, f"{size.when}, and {other.when}", other.may_be_chosen)
        for size, other in product(sizes, others)
    ]
    unchecked = Option(
        sheet.flags("ignore", [check.column for check in checks]), "to go by the speeds as they are read"
    )
    return Unclear(
        f"{sheet.path} disagrees with itself: {_difference(sheet, checks[0])}", [unchecked, *others, *sizes, *both]
    )


def _check_nodes(sheet: Sheet, speeds: list[SpeedRow]) -> None:
    """Rows that are equal but for their nodes suggest that the column of devices counts those of one node."""
    first_by_point: dict[object, SpeedRow] = {}
    for row in speeds:
        first = first_by_point.setdefault((*row.labels.values(), row.devices, row.batch), row)
        if first.nodes and row.nodes and first.nodes != row.nodes:
            apart = Option(sheet.flags("label", sheet.columns(headers.NODES)), "if the same devices are spread out")
            each = each_node_option(sheet)
            fewer, more = sorted((first, row), key=lambda each: each.nodes or 0)
            efficiency = (more.per_second / (more.nodes or 1)) / (fewer.per_second / (fewer.nodes or 1))
            problem = (
                f"{sheet.path}: {sheet.place(first.line)} and {sheet.place(row.line)} have {row.devices} devices on "
                "different numbers of nodes"
            )
            if not apart.flags:
                raise StudyError(f'{problem}; give each its own "series"')
            options = [each, apart] if each else [apart]
            raise Unclear(problem, options, is_first_evident=bool(each) and efficiency >= _LEAST_EFFICIENCY_OF_NODES)
