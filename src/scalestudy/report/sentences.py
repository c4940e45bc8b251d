"""What the sections' answers share."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from scalestudy.analysis.points import Row, grouped, is_absent
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings

Answers = list[tuple[str, str]]  # A series, and a few sentences on it.


def largest_points(rows: Iterable[Row], focus: int | None = None) -> Iterator[tuple[Row, Row]]:
    """For each series, its largest point that has results, and its baseline. Never the best one."""
    for series in grouped(rows, "series"):
        point = max(series, key=lambda row: (row["repeats"] > 0, row["devices"] == focus, *size_of(row)))
        baselines = [row for row in series if row["is_baseline"]]
        yield point, next((row for row in baselines if row["device_model"] == point["device_model"]), baselines[0])


def size_of(row: Row) -> tuple[int, int]:
    return row["devices"] or 0, row["global_batch"] or 0


def speedups(findings: Findings) -> list[Row]:
    """Those that may stand in a headline: on more devices than the baseline, and with timings that are not in doubt."""
    return [
        row
        for row in findings.timed
        if row["speedup"] > 0 and row["devices"] > row["baseline_devices"] and not row["unreliable"]
    ]


def largest_of(rows: Iterable[Row], focus: int | None) -> Row:
    return max(rows, key=lambda row: (row["devices"] == focus, *size_of(row)))


def supported(findings: Findings) -> list[Row]:
    """Each series' largest such speedup. Never its best."""
    return [largest_of(rows, findings.focus_devices) for rows in grouped(speedups(findings), "series", "device_model")]


def has_strong_scaling(findings: Findings) -> bool:
    fixed = (row for row in findings.timed if row["scaling"] == "fixed" and row["repeats"] and not row["unreliable"])
    same_total = any(rows[1:] for rows in grouped(fixed, "series", "device_model", "global_batch"))
    return same_total or any(row["scaling"] == "strong" for row in speedups(findings))


def spanned(rows: Sequence[Row], column: str, write: Callable[[Row], str]) -> str:
    """Up to three rows in full; of more, the two ends, so that the best never stands alone."""
    ordered = sorted(rows, key=lambda row: row[column])
    if len(ordered) <= 3:
        return "; ".join(map(write, ordered))
    return f"the worst of {len(ordered):,} series gives {write(ordered[0])}, the best {write(ordered[-1])}"


def short_name(row: Row, among: Sequence[Row]) -> str:
    """The model and what tells the rows apart; or, where that is not enough, the whole series."""
    more = [key for key in ("engine", "algorithm", "device_model") if len({one[key] for one in among}) > 1]
    if sum(all(one[key] == row[key] for key in ("model", *more)) for one in among) > 1:
        return f"\N{LEFT DOUBLE QUOTATION MARK}{row['series']}\N{RIGHT DOUBLE QUOTATION MARK}"
    return " ".join([row["model"], *(f"{'with' if key == 'algorithm' else 'on'} {row[key]}" for key in more)])


def caveats(row: Row, *more: str, timed: bool = True) -> str:
    notes = [
        row["note"],
        *more,
        "the timings are unreliable, and cells.csv says why" * bool(timed and row["unreliable"]),
    ]
    return f" Note: {'; '.join(filter(None, notes))}." if any(notes) else ""


def where(row: Row) -> str:
    """A published table may state only one of the two."""
    kind = "simulated device" if row["basis"] == "simulated" else "device"
    devices = [f"on {counted(row['devices'], kind)}"] if not is_absent(row["devices"]) else []
    batch = [f"at a global batch of {row['global_batch']:,}"] if not is_absent(row["global_batch"]) else []
    return " ".join(devices + batch)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
