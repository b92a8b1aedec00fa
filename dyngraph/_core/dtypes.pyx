"""Element types, their promotion, and Python numbers as operands."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport INFINITY, fabs

import numpy

cdef tuple NAMES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64")
cdef dict ALIASES = {"short": INT16, "int": INT32, "long": INT64, "half": FLOAT16, "float": FLOAT32, "double": FLOAT64}
cdef dict CODES = {name: code for code, name in enumerate(NAMES)} | ALIASES
cdef dict PYTHON_TYPES = {bool: BOOL, int: INT64, float: FLOAT64}
cdef tuple NUMPY_NUMBERS = (numpy.bool_, numpy.integer, numpy.floating)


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
        return False

    @property
    def is_signed(self):
        return self.code > UINT8

    def __repr__(self):
        return f"dyngraph.{self.name}"

    def __reduce__(self):
        return as_dtype, (self.name,)


cdef DType new_dtype(int code):
    cdef DType dtype = DType.__new__(DType)
    dtype.code = code
    dtype.name = NAMES[code]
    return dtype


DTYPES = tuple([new_dtype(code) for code in range(len(NAMES))])
default_float = FLOAT32


cdef int promote(int a, int b) noexcept nogil:
    cdef int low = min(a, b), high = max(a, b)
    if low == UINT8 and high == INT8:
        return INT16
    if low == FLOAT16 and high == BFLOAT16:
        return FLOAT32
    return high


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
        scalar.dtype = BOOL if type(value) is bool else INT64
        scalar.too_large = overflow != 0
        return True
    if isinstance(value, float):
        scalar[0] = real_scalar(value)
        return True
    if isinstance(value, NUMPY_NUMBERS):
        return read_scalar(float(value) if isinstance(value, numpy.floating) else value.item(), scalar)
    return False


# Half a step beyond the largest number, rounding goes up.
cdef dict OVERFLOWS = {FLOAT16: 2.0**16 - 2.0**4, BFLOAT16: 2.0**128 - 2.0**119, FLOAT32: 2.0**128 - 2.0**103}


cdef int check_fits(str op, object value, const Scalar* scalar, int dtype) except -1:
    """Refuse to store a number in an integer type that cannot hold it."""
    if category(dtype) != 1:
        return 0
    cdef int64_t high = 255 if dtype == UINT8 else 0x7fffffffffffffffLL >> (64 - 8 * itemsize(dtype))
    cdef int64_t low = 0 if dtype == UINT8 else -high - 1
    cdef bint fits
    if scalar.dtype == FLOAT64:
        fits = (scalar.real > low - 1.0 or scalar.real == low) and scalar.real < high + 1.0
    else:
        fits = not scalar.too_large and low <= scalar.whole <= high
    if not fits:
        raise RuntimeError(f"{op}: {value!r} cannot be converted to {NAMES[dtype]} without overflow")
    return 0


cdef int check_finite(str op, object value, const Scalar* scalar, int dtype) except -1:
    """Refuse to store a finite number that a float type would round to an infinity."""
    cdef double size = fabs(scalar.real)
    if size >= 65520 and size >= OVERFLOWS.get(dtype, INFINITY) and size != INFINITY:
        raise RuntimeError(f"{op}: {value!r} cannot be converted to {NAMES[dtype]} without overflow")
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
