"""Tables for the terminal."""

from collections.abc import Sequence

from rich.cells import cell_len


def print_table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Nothing is cut or folded, so that a cell's name can be copied. rich's own tables take seconds for 10,000 rows."""
    lines = [[" ".join(str(value).split()) for value in row] for row in (columns, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = [text + " " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True)]
        print("  ".join(padded).rstrip())
