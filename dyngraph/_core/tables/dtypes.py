"""The table of dtypes. A dtype's code is its place here, and means nothing else."""

from enum import IntEnum
from typing import NamedTuple


class Category(IntEnum):
    """A value of one category can be stored in any higher one."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


class Format:
    """A floating-point type with `fraction` bits after the point, and exponents from `1 - top` to `top`."""

    def __init__(self, fraction: int, top: int, digits: int) -> None:
        self.fraction = fraction
        self.digits = digits  # decimal ones
        self.eps = 2.0**-fraction
        self.largest = (2 - self.eps) * 2.0**top
        self.smallest_normal = 2.0 ** (1 - top)
        self.smallest = self.smallest_normal * self.eps
        # Half a step beyond the largest number, rounding goes up.
        self.overflows_at = self.largest + self.eps * 2.0 ** (top - 1)


class Element(NamedTuple):
    """All that is known of one dtype."""

    name: str  # NumPy's too
    category: Category
    itemsize: int
    cpp: str
    computes_in: str
    title: str  # as in `ByteTensor`, PyTorch's `ByteStorage` and, in lower case, the method `byte`
    safetensors: str
    dlpack: int
    integers: range | None = None  # its values
    format: Format | None = None  # of its values, or of their parts
    alias: str | None = None
    cublas: int | None = None


BOOL, INTEGER, FLOAT, COMPLEX = Category
_HALF, _BRAIN, _SINGLE, _DOUBLE = Format(10, 15, 3), Format(7, 127, 2), Format(23, 127, 6), Format(52, 1023, 15)


def _signed(bits: int) -> range:
    return range(-(1 << bits - 1), 1 << bits - 1)


ELEMENTS = (
    Element("bool", BOOL, 1, "Bool", "int64", "Bool", "BOOL", 6, range(2)),
    Element("uint8", INTEGER, 1, "unsigned char", "int64", "Byte", "U8", 1, range(256)),
    Element("int8", INTEGER, 1, "signed char", "int64", "Char", "I8", 0, _signed(8)),
    Element("int16", INTEGER, 2, "short", "int64", "Short", "I16", 0, _signed(16), alias="short"),
    Element("int32", INTEGER, 4, "int", "int64", "Int", "I32", 0, _signed(32), alias="int"),
    Element("int64", INTEGER, 8, "long long", "int64", "Long", "I64", 0, _signed(64), alias="long"),
    Element("float16", FLOAT, 2, "Half", "float32", "Half", "F16", 2, None, _HALF, "half", cublas=2),
    Element("bfloat16", FLOAT, 2, "BFloat", "float32", "BFloat16", "BF16", 4, None, _BRAIN, cublas=14),
    Element("float32", FLOAT, 4, "float", "float32", "Float", "F32", 2, None, _SINGLE, "float", cublas=0),
    Element("float64", FLOAT, 8, "double", "float64", "Double", "F64", 2, None, _DOUBLE, "double", cublas=1),
    Element(
        "complex64",
        COMPLEX,
        8,
        "Complex<float>",
        "complex64",
        "ComplexFloat",
        "C64",
        5,
        None,
        _SINGLE,
        "cfloat",
        cublas=4,
    ),
    Element(
        "complex128",
        COMPLEX,
        16,
        "Complex<double>",
        "complex128",
        "ComplexDouble",
        "C128",
        5,
        None,
        _DOUBLE,
        "cdouble",
        cublas=5,
    ),
)


def _holds(wide: Element, narrow: Element) -> bool:
    """Whether promotion may take one to the other. Any float will do for any integer."""
    if wide.integers and narrow.integers:
        return wide.integers.start <= narrow.integers.start and narrow.integers.stop <= wide.integers.stop
    if (
        wide.format
        and narrow.format
        and (wide.format.eps > narrow.format.eps or wide.format.largest < narrow.format.largest)
    ):
        return False
    return wide.category >= narrow.category


def promoted(*elements: Element) -> Element:
    """The lowest and then smallest dtype that holds them all; one of them, if that will do."""
    holding = [wide for wide in (*elements, *ELEMENTS) if all(_holds(wide, each) for each in elements)]
    return min(holding, key=lambda each: (each.category, each.itemsize))


def to_real(element: Element) -> Element:
    """The dtype of a complex one's parts. Any other as it is."""
    return next(each for each in ELEMENTS if each.format is element.format) if element.category == COMPLEX else element


def to_complex(element: Element) -> Element:
    return promoted(element, next(each for each in ELEMENTS if each.category == COMPLEX))
