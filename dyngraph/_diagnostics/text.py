"""Names and tables as plain text, for the diagnostic tools."""

from collections.abc import Sequence
from unicodedata import combining, east_asian_width


def printable(name: str) -> str:
    """One line, with Python's escape for each character that cannot be shown."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in name)


def _width(text: str) -> int:
    """In a terminal's columns."""
    return sum(0 if combining(each) else 2 if east_asian_width(each) in ("W", "F") else 1 for each in text)


def tabulated(rows: Sequence[Sequence[str]], numbers: range) -> str:
    """The first row is the heading. The columns in `numbers` are aligned to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])

    def aligned(column: int, cell: str) -> str:
        padding = " " * (widths[column] - _width(cell))
        return padding + cell if column in numbers else cell + padding

    return "\n".join("  ".join(aligned(*each) for each in enumerate(row)).rstrip() for row in cells)
