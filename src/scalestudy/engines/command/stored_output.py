"""Which of a run's stored lines and files are read."""

from fnmatch import fnmatchcase
from pathlib import Path

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.engines.command.divergence import DivergenceWatch
from scalestudy.engines.command.formats import FORMATS, file_patterns_of
from scalestudy.engines.command.output import Output
from scalestudy.engines.command.printed import PrintedLines
from scalestudy.engines.command.reading.events import named_formats, sources_of
from scalestudy.engines.command.reading.names import MARKS, OF_PATTERNS
from scalestudy.store.attempts import Attempt

_FOLDERS_OF_FILES = ("output", "kept")  # The program's {output_dir}, and copies of what it wrote elsewhere.


def output_of(cell: Cell, attempt: Attempt, process: int) -> Output:
    formats = FORMATS.values() if cell.is_probed else named_formats(cell)
    files = _files(attempt, file_patterns_of(formats))
    return Output(lines=PrintedLines(attempt, process), files=files, devices=cell.devices)


def files_of_any_format(attempt: Attempt) -> list[Path]:
    return _files(attempt, file_patterns_of(FORMATS.values()))


def _files(attempt: Attempt, patterns: list[str]) -> list[Path]:
    """The oldest comes first."""
    if not patterns:
        return []
    paths = (path for folder in _FOLDERS_OF_FILES for path in (attempt.folder / folder).rglob("*"))
    named = [path for path in paths if any(fnmatchcase(path.name, pattern) for pattern in patterns)]
    return sorted(filter(Path.is_file, named), key=lambda path: (path.stat().st_mtime_ns, path))


def processes_with_a_log(cell: Cell) -> list[int]:
    """The processes whose lines may be read. One that drives a whole node prints for all its ranks."""
    if not cell.log_rank:
        return list(range(len(cell.worker_devices)))
    last = cell.devices - 1
    rank = last if cell.log_rank == "last" else min(int(cell.log_rank), last)
    return [process for process, ranks in enumerate(cell.worker_devices) if rank in ranks]


def process_to_read(cell: Cell, attempt: Attempt) -> int:
    """The first whose lines have all that `metrics` names; or else the first with any figures."""
    processes = processes_with_a_log(cell)
    if len(processes) == 1:
        return processes[0]
    with_some_figures = []
    for process in processes:
        try:
            sources, complaints = sources_of(cell, Output(lines=PrintedLines(attempt, process), devices=cell.devices))
        except StudyError:  # A pattern has misread a number, which the reading will report.
            return process
        if any(source.having(*set(OF_PATTERNS).difference(MARKS)) for source in sources):
            if not complaints:
                return process
            with_some_figures.append(process)
    return (with_some_figures or processes)[0]


def process_that_diverged(cell: Cell, attempt: Attempt) -> int | None:
    """The first whose lines would have had the program stopped."""
    for process in processes_with_a_log(cell):
        watch = DivergenceWatch(cell)
        if any(watch.shows_divergence(line.text) for line in PrintedLines(attempt, process)):
            return process
    return None
