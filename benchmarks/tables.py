"""Markdown tables, and the numbers in them."""


def table(header, rows, text_columns=1):
    """A table whose columns after the first `text_columns` are aligned to the right."""
    rule = "|" + "---|" * text_columns + "--:|" * (len(header) - text_columns)
    first, *rest = ("| " + " | ".join(row) + " |" for row in (header, *rows))
    return "\n".join([first, rule, *rest])


def quantity(value, units):
    """Three digits of `value` in the largest of `units`, a falling map from size to name, that does not exceed it."""
    value = float(f"{value:.3g}")
    size = next((size for size in units if value >= size), min(units))
    return f"{value / size:g} {units[size]}"


def duration(seconds):
    return quantity(seconds, {1: "s", 1e-3: "ms", 1e-6: "µs", 1e-9: "ns"})


def size(count):
    return quantity(count, {1e9: "GB", 1e6: "MB", 1e3: "kB", 1: "B"})


def times(ratio):
    return f"{ratio:.{2 if ratio < 10 else 1 if ratio < 100 else 0}f}x"


def threads(count):
    return f"{count} thread{'s' * (count > 1)}"
