"""Element types, their promotion, and Python numbers as operands."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport INFINITY, fabs

import numpy

from .tables.dtypes import ELEMENTS

cdef tuple NAMES = tuple([each.name for each in ELEMENTS])
cdef dict CODES = {name: code for code in range(len(NAMES)) for name in (NAMES[code], ELEMENTS[code].alias) if name}
cdef dict PYTHON_TYPES = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}
cdef tuple NUMPY_NUMBERS = (numpy.bool_, numpy.integer, numpy.floating)
cdef tuple COMPLEX_NUMBERS = (complex, numpy.complexfloating)


cdef class DType:
    """The type of a tensor's elements. There is one object for each, such as `dyngraph.float32`."""

    def __init__(self):
        raise TypeError("dtype: new dtypes cannot be made; use one such as dyngraph.float32")

    @property
    def itemsize(self):
        return itemsize(self.code)

    @property
    def is_floating_point(self):
        return is_float(self.code)

    @property
    def is_complex(self):
        return is_complex(self.code)

    @property
    def is_signed(self):
        return is_inexact(self.code) or self.element.integers.start < 0

    def to_real(self):
        """The dtype of a complex one's parts. Any other is its own."""
        return DTYPES[real_dtype(self.code)]

    def to_complex(self):
        """The smallest complex dtype that holds this one's values."""
        return DTYPES[complex_dtype(self.code)]

    def __repr__(self):
        return f"{type(self).__module__.partition('.')[0]}.{self.name}"

    def __reduce__(self):
        return as_dtype, (self.name,)


cdef DType new_dtype(int code):
    cdef DType dtype = DType.__new__(DType)
    dtype.code = code
    dtype.name = NAMES[code]
    dtype.element = ELEMENTS[code]
    return dtype


DTYPES = tuple([new_dtype(code) for code in range(len(NAMES))])
ALL_DTYPES = DTYPES
default_float = FLOAT32


cdef int parse_dtype(str op, object value, int default) except -2:
    if value is None:
        return default
    if type(value) is DType:
        return (<DType>value).code
    name = value
    if isinstance(value, type) and value in PYTHON_TYPES:
        return PYTHON_TYPES[value]
    if isinstance(value, numpy.dtype) or (isinstance(value, type) and issubclass(value, numpy.generic)):
        name = numpy.dtype(value).name
    if isinstance(name, str) and name in CODES:
        return CODES[name]
    raise TypeError(f"{op}: {value!r} is not a dtype; choose from {', '.join(NAMES)}")


cdef bint read_other_scalar(object value, Scalar* scalar) except -1:
    cdef int overflow = 0
    if isinstance(value, int):
        scalar.whole = PyLong_AsLongLongAndOverflow(value, &overflow)
        scalar.real = float(value) if overflow else <double>scalar.whole
        scalar.imag = 0
        scalar.dtype = BOOL if type(value) is bool else INT64
        scalar.too_large = overflow != 0
        return True
    if isinstance(value, float):
        scalar[0] = real_scalar(value)
        return True
    if isinstance(value, NUMPY_NUMBERS):
        return read_scalar(float(value) if isinstance(value, numpy.floating) else value.item(), scalar)
    if isinstance(value, COMPLEX_NUMBERS):
        scalar[0] = Scalar(value.real, value.imag, 0, COMPLEX128, False)
        return True
    return False


# For each dtype, the least and the greatest integer, and the least finite number that becomes an infinity.
cdef int64_t[DTYPE_COUNT] lowest, highest
cdef double[DTYPE_COUNT] overflows_at
for code, element in enumerate(ELEMENTS):
    overflows_at[code] = element.format.overflows_at if element.format else INFINITY
    if element.integers:
        lowest[code], highest[code] = element.integers.start, element.integers.stop - 1


cdef int check_fits(str op, object value, const Scalar* scalar, int dtype) except -1:
    """Refuse to store a number in an integer type that cannot hold it, or an imaginary part in a real type."""
    if scalar.imag != 0 and not is_complex(dtype):
        raise RuntimeError(f"{op}: {value!r} cannot be converted to {NAMES[dtype]} without losing its imaginary part")
    if not is_integer(dtype):
        return 0
    cdef int64_t low = lowest[dtype], high = highest[dtype]
    cdef bint fits
    if is_inexact(scalar.dtype):
        fits = (scalar.real > low - 1.0 or scalar.real == low) and scalar.real < high + 1.0
    else:
        fits = not scalar.too_large and low <= scalar.whole <= high
    if not fits:
        raise RuntimeError(f"{op}: {value!r} cannot be converted to {NAMES[dtype]} without overflow")
    return 0


cdef int check_finite(str op, object value, const Scalar* scalar, int dtype) except -1:
    """Refuse to store a finite number that a float type would round to an infinity."""
    cdef double size = max(fabs(scalar.real), fabs(scalar.imag))
    if overflows_at[dtype] <= size < INFINITY:
        raise RuntimeError(f"{op}: {value!r} cannot be converted to {NAMES[dtype]} without overflow")
    return 0


cdef int check_real(str op, int dtype) except -1:
    if is_complex(dtype):
        raise RuntimeError(f"{op}: not defined for complex numbers, got {NAMES[dtype]}; take real, imag or abs() first")
    return 0


def check_storable(str op, value, DType dtype not None):
    """Refuse a number that would wrap in the dtype, or become an infinity."""
    cdef Scalar scalar
    if read_scalar(value, &scalar):
        check_fits(op, value, &scalar, dtype.code)
        check_finite(op, value, &scalar, dtype.code)


def as_dtype(value, str op="dtype"):
    """The dtype that a dtype, its name, or a Python or NumPy type stands for."""
    if value is None:
        raise TypeError(f"{op}: expected a dtype, got None")
    return DTYPES[parse_dtype(op, value, NO_DTYPE)]


def promote_types(type1, type2):
    """The smallest dtype that is not of a lower kind or size than either."""
    return DTYPES[promote(as_dtype(type1, "promote_types").code, as_dtype(type2, "promote_types").code)]


def get_default_dtype():
    """The dtype of tensors made from Python floats."""
    return DTYPES[default_float]


def set_default_dtype(dtype):
    """Set the dtype of tensors made from Python floats."""
    global default_float
    cdef DType chosen = as_dtype(dtype, "set_default_dtype")
    if not is_float(chosen.code):
        raise TypeError(f"set_default_dtype: the default must be a floating-point dtype, got {chosen.name}")
    default_float = chosen.code
