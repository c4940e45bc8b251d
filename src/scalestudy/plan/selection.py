"""Finds the cells that a user names."""

from scalestudy.config.refusals import unknown
from scalestudy.core.errors import StudyError
from scalestudy.core.keys import Role
from scalestudy.plan.state import Plan
from scalestudy.study.entry import Entry


def select(plan: Plan, selectors: list[str]) -> list[str]:
    """The cells that have one of the names or prefixes, and those that pass all the `axis=value` filters together."""
    chosen: set[str] = set()
    filters: dict[str, set[str]] = {}
    for selector in selectors:
        axis, is_filter, value = selector.partition("=")
        if is_filter:
            filters.setdefault(axis, set()).add(value)
        else:
            chosen |= _by_prefix(plan, selector)
    if filters:
        chosen |= _by_axes(plan, filters)
    return [name for name in plan.cells if name in chosen]


def _by_prefix(plan: Plan, selector: str) -> set[str]:
    prefix = selector.removesuffix("/done").rstrip("/").rpartition("/")[2]  # A shell completes paths.
    found = {name for name in plan.cells if prefix and name.startswith(prefix)}
    if not found:
        raise StudyError(f'no cell of this study starts with "{selector}"; `scalestudy status` lists them')
    return found


def _by_axes(plan: Plan, filters: dict[str, set[str]]) -> set[str]:
    statuses = plan.statuses()

    def values(entry: Entry) -> dict[str, object]:
        cell = entry.cell
        axes = entry.shown_params | entry.shown_axes
        return axes | {"lr": cell.lr, "seed": cell.seed, "status": statuses[cell.name], "role": entry.role}

    rows = [(entry.cell.name, values(entry)) for entry in plan.entries if entry.role != Role.WAITING]
    for axis, wanted in filters.items():
        if not (present := {row[axis] for _, row in rows if axis in row}):
            raise StudyError(unknown("axis", axis, {key for _, row in rows for key in row}))
        for text in sorted(wanted):
            if not any(_equal(value, text) for value in present):
                raise StudyError(unknown("value", text, map(str, present), f" for {axis}"))
    found = {
        name
        for name, row in rows
        if all(any(_equal(row.get(axis), text) for text in wanted) for axis, wanted in filters.items())
    }
    if not found:
        raise StudyError(f"no cell of this study has those values of {' and '.join(filters)} together")
    return found


def _equal(value: object, text: str) -> bool:
    try:
        if isinstance(value, bool):
            return str(value).lower() == text.lower()
        return value == float(text) if isinstance(value, int | float) else str(value) == text
    except ValueError:
        return False
