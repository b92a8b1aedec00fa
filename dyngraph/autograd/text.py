"""Names and tables as plain text, for the diagnostic tools."""

from collections.abc import Sequence


def printable(name: str) -> str:
    """One line, with Python's escape for each character that cannot be shown."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in name)


def tabulated(rows: Sequence[Sequence[str]], numbers: range) -> str:
    """The first row is the heading. The columns in `numbers` are aligned to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])

    def aligned(column: int, cell: str) -> str:
        return cell.rjust(widths[column]) if column in numbers else cell.ljust(widths[column])

    return "\n".join("  ".join(aligned(*each) for each in enumerate(row)).rstrip() for row in cells)
