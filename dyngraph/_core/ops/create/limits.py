"""Which numbers each dtype holds."""

from ...dtypes import DType, as_dtype


class Format:
    """A floating-point type with `fraction` bits after the point, and exponents from `1 - top` to `top`."""

    def __init__(self, fraction: int, top: int) -> None:
        self.fraction = fraction
        self.eps = 2.0**-fraction
        self.largest = (2 - self.eps) * 2.0**top
        self.smallest_normal = 2.0 ** (1 - top)
        self.smallest = self.smallest_normal * self.eps


FORMATS = {
    as_dtype("float16"): Format(10, 15),
    as_dtype("bfloat16"): Format(7, 127),
    as_dtype("float32"): Format(23, 127),
    as_dtype("float64"): Format(52, 1023),
}


def integer_range(dtype: DType) -> tuple[int, int]:
    """The dtype holds every integer from the first up to, but without, the second."""
    if dtype.is_floating_point:
        reach = 2 << FORMATS[dtype].fraction
        return -reach, reach + 1
    count = 2 if dtype.name == "bool" else 1 << 8 * dtype.itemsize
    return (-count // 2, count // 2) if dtype.is_signed else (0, count)
