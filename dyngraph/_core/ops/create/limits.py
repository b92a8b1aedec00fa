"""Which numbers each dtype holds."""

from ...dtypes import ALL_DTYPES, DType

FLOAT_FORMATS = {dtype: dtype.element.format for dtype in ALL_DTYPES if dtype.element.format}


def integer_range(dtype: DType) -> tuple[int, int]:
    """The dtype holds every integer from the first up to, but without, the second."""
    if dtype.element.integers:
        return dtype.element.integers.start, dtype.element.integers.stop
    reach = 2 << FLOAT_FORMATS[dtype].fraction
    return -reach, reach + 1
