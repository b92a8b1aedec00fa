"""PyTorch's dtypes that no tensor has here. Libraries still put their sizes and limits in tables."""

from typing import Any

from .. import _core
from .._missing import Missing

# For each 8-bit float: the largest value, the spacing at 1, and the smallest normal value.
FLOAT8 = {
    "float8_e4m3fn": (448.0, 2.0**-3, 2.0**-6),
    "float8_e4m3fnuz": (240.0, 2.0**-3, 2.0**-7),
    "float8_e5m2": (57344.0, 2.0**-2, 2.0**-14),
    "float8_e5m2fnuz": (57344.0, 2.0**-3, 2.0**-15),
    "float8_e8m0fnu": (2.0**127, 1.0, 2.0**-127),
}
# For each integer type: its bits, and whether it has a sign.
INTEGERS = {f"uint{bits}": (bits, False) for bits in (16, 32, 64)}
INTEGERS |= {"qint8": (8, True), "quint8": (8, False), "qint32": (32, True)}


class MissingDType(Missing):
    def __init__(self, name: str, bits: int, is_signed: bool) -> None:
        super().__init__(f"torch.{name}")
        self.itemsize, self.is_signed = bits // 8, is_signed
        self.is_floating_point, self.is_complex = name.startswith("float"), name.startswith("complex")

    def __bool__(self) -> bool:
        return True


MISSING = {name: MissingDType(name, 8, not name.endswith("nu")) for name in FLOAT8}
MISSING |= {name: MissingDType(name, *form) for name, form in (INTEGERS | {"complex32": (32, True)}).items()}
MISSING["chalf"] = MISSING["complex32"]


class finfo(_core.finfo):
    """The limits of a floating-point dtype, or of the default one."""

    def __init__(self, type: Any = None) -> None:
        if not (isinstance(type, MissingDType) and type.is_floating_point):
            super().__init__(type)
            return
        self.dtype, self.bits, self.resolution = type.__name__, 8, 1.0
        self.max, self.eps, self.tiny = FLOAT8[type.__name__]
        self.min, self.smallest_normal = -self.max if type.is_signed else self.tiny, self.tiny


class iinfo(_core.iinfo):
    """The limits of an integer dtype."""

    def __init__(self, type: Any) -> None:
        if not (isinstance(type, MissingDType) and type.__name__ in INTEGERS):
            super().__init__(type)
            return
        self.dtype, self.bits = type.__name__, 8 * type.itemsize
        self.min = -(1 << self.bits - 1) if type.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1
