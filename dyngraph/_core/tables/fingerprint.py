"""Tells whether compiled loops belong to the tables as they are now; others would be called with the wrong operands."""

from zlib import crc32

from .formulas import ROWS
from .updates import UPDATES


def fingerprint() -> int:
    rows = [(row.name, *row.params, *(each.reads for each in row.gradients)) for row in ROWS.values()]
    updates = [(update.arrays, update.coefficients) for update in UPDATES.values()]
    return crc32(repr((rows, updates)).encode())
