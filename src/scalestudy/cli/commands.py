"""The commands that read a study: plan, status, rerun and report."""

import sys
from collections import Counter

from rich.console import Console
from rich.table import Table
from rich.text import Text

from scalestudy.errors import StudyError
from scalestudy.plan.selection import select
from scalestudy.plan.state import Plan
from scalestudy.store import outputs


def _print_table(columns: list[str], rows: list[list[object]]) -> None:
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(value)) for value in row))
    # Wider than any terminal, since a cell's name that is cut or folded cannot be copied.
    console = Console(width=10_000, color_system=None)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def plan(study: Plan) -> None:
    study.check_machine()
    rows: list[list[object]] = []
    for name in study.to_train:
        entry, stored = study.cells[name], study.stored[name]
        cell = entry.cell
        why = (
            "rerun"
            if stored.rerun_requested
            else "running"
            if stored.running
            else "failed"
            if stored.failure
            else "new"
        )
        rows.append([name, entry.axes["experiment"], cell.devices, cell.global_batch, f"{cell.lr:g}", why])
    if rows:
        _print_table(["cell", "experiment", "devices", "global_batch", "lr", "why"], rows)
    print(
        f"{study.study.name}: {len(study.cells):,} cells, {len(study.cells) - len(rows):,} finished, "
        f"{len(rows):,} to train, {len(study.to_evaluate):,} to evaluate"
    )


def status(study: Plan, summary: bool) -> None:
    statuses = study.statuses()
    if not summary:
        rows: list[list[object]] = []
        for name, stored in study.stored.items():
            speed = stored.result and stored.result.outcome.get("samples_per_second")
            notes = [stored.rerun_requested and "marked to run again", stored.progress, stored.note]
            rows.append([name, statuses[name], f"{speed:,.1f}" if speed else "", "; ".join(n for n in notes if n)])
        _print_table(["cell", "status", "samples/s", "note"], rows)
    counts = ", ".join(f"{count:,} {name}" for name, count in Counter(statuses.values()).most_common())
    print(f"{study.study.name}: {len(statuses):,} cells, {counts}")
    if (page := study.folder / "report.html").exists():
        current = outputs.stamp_of(study.folder) == study.fingerprint
        print(f"Report{'' if current else ' (out of date; `scalestudy report` renews it)'}: {page.absolute()}")


def rerun(study: Plan, selectors: list[str], cancel: bool) -> None:
    chosen = [study.stored[name] for name in select(study, selectors)]
    if cancel:
        marked = [stored for stored in chosen if stored.rerun_requested]
        if not marked:
            raise StudyError("none of those cells is marked to run again")
        for stored in marked:
            stored.cancel_rerun()
            print(f"unmarked {stored.name}")
        return
    for stored in chosen:
        if stored.result:
            stored.request_rerun()
        print(f"marked {stored.name}" if stored.result else f"{stored.name} has no result yet, and will run anyway")
    print("Run snakemake next. Each old result stays in use until a new attempt has finished.", file=sys.stderr)


def report(study: Plan) -> None:
    from scalestudy.plan.publish import publish

    print(publish(study))
