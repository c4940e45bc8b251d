"""Opens a table that a person or a spreadsheet saved. Only the driver has the library, so no worker imports this."""

import io
from pathlib import Path
from typing import TextIO

import charset_normalizer

from scalestudy.core.errors import StudyError

_ZIP_START = b"PK\x03\x04"  # An .xlsx and an .ods are zip archives.
_UTF_16_MARKS_IN_WINDOWS_1252 = ("ÿþ", "þÿ")


def open_table(path: Path, newline: str | None = None) -> TextIO:
    """The text of a file in UTF-8, in UTF-16 or UTF-32 with a byte order mark, or else in Windows-1252."""
    content = path.read_bytes()
    if content.startswith(_ZIP_START):
        raise StudyError(f"{path} is a spreadsheet's own file; save it as CSV")
    # With one empty sample the library takes the first encoding that fits every byte. With real samples it judges
    # which text looks most like prose, and so refuses some short tables and misreads others.
    match = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"], steps=1, chunk_size=0, preemptive_behaviour=False
    ).best()
    if match is None or str(match).startswith(_UTF_16_MARKS_IN_WINDOWS_1252):  # The second is UTF-16 that is damaged.
        raise StudyError(
            f"{path} cannot be read as a table (it is damaged, or is not UTF-8, UTF-16 or Windows-1252); "
            "save it as CSV in UTF-8"
        )
    # A StringIO would hold four bytes for each character of a long manifest.
    return io.TextIOWrapper(io.BytesIO(str(match).encode()), encoding="utf-8", newline=newline)
