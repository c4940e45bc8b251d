"""What was packed, in words. It loads no table library, as `scalestudy pack` prints it too."""

from collections.abc import Iterator
from typing import Any

from scalestudy.core.words import counted

MOST_CLASSES = 30
MOST_NAMES = 5


def headline(summary: dict[str, Any]) -> str:
    totals = {split: sum(counts) for split, counts in summary["images_per_class"].items()}
    splits = []
    for split, count in totals.items():
        origin = " (carved from train)" if split in summary.get("carved", []) else ""
        splits.append(f"{count:,} {split}{origin}")
    classes = "1 class" if summary["classes"] == 1 else f"{summary['classes']:,} classes"
    return f"{counted(sum(totals.values()), 'image')} in {classes}, from {summary['kind']}: {', '.join(splits)}"


def class_rows(summary: dict[str, Any]) -> list[tuple[Any, ...]]:
    """The label, the name, and the count in each split."""
    return list(zip(summary["labels"], summary["class_names"], *summary["images_per_class"].values(), strict=True))


def remarks(summary: dict[str, Any]) -> Iterator[str]:
    for reason, skipped in summary["skipped"].items():
        more = f" and {skipped['count'] - MOST_NAMES:,} more" if skipped["count"] > MOST_NAMES else ""
        yield f"skipped {skipped['count']:,} ({reason}): {', '.join(skipped['names'][:MOST_NAMES])}{more}"
    yield from summary["warnings"]


def summary_lines(summary: dict[str, Any]) -> Iterator[str]:
    yield headline(summary)
    rows = class_rows(summary)
    shown = [("label", "class", *summary["images_per_class"]), *rows[:MOST_CLASSES]]
    width = max(len(row[1]) for row in shown)
    for label, name, *counts in shown:
        yield f"{label:>7}  {name:<{width}}" + "".join(f"{count:>9}" for count in counts)
    if len(rows) > MOST_CLASSES:
        yield f"  ... and {len(rows) - MOST_CLASSES:,} more; dataset.json has all"
    yield from (f"Warning: {remark}" for remark in remarks(summary))
