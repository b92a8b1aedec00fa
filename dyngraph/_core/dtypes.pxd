from libc.stdint cimport int64_t

cdef enum:
    BOOL, UINT8, INT8, INT16, INT32, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64

cdef enum:
    NO_DTYPE = -1


cdef class DType:
    cdef readonly int code
    cdef readonly str name


# A Python number. Its dtype is BOOL, INT64 or FLOAT64.
cdef struct Scalar:
    double real
    int64_t whole
    int dtype
    bint too_large  # an integer beyond int64, of which only `real` is valid


cdef tuple DTYPES
cdef int default_float

cdef int promote(int a, int b) noexcept nogil
cdef int parse_dtype(str op, object value, int default) except -2
cdef bint read_other_scalar(object value, Scalar* scalar) except -1
cdef int check_fits(str op, object value, const Scalar* scalar, int dtype) except -1
cdef int check_finite(str op, object value, const Scalar* scalar, int dtype) except -1


cdef inline bint is_float(int dtype) noexcept nogil:
    return dtype >= FLOAT16


cdef inline int category(int dtype) noexcept nogil:
    """0 for bool, 1 for integers, 2 for floats."""
    return (dtype > BOOL) + is_float(dtype)


cdef inline int64_t itemsize(int dtype) noexcept nogil:
    # One hexadecimal digit a dtype, from the right.
    return (0x8422842111LL >> (4 * dtype)) & 15


cdef inline int compute_dtype(int dtype) noexcept nogil:
    """Kernels compute in three types only; the others are storage."""
    if dtype <= INT64:
        return INT64
    return FLOAT64 if dtype == FLOAT64 else FLOAT32


cdef inline Scalar real_scalar(double value) noexcept nogil:
    return Scalar(value, 0, FLOAT64, False)


cdef inline bint read_scalar(object value, Scalar* scalar) except -1:
    """Whether the value is a Python or NumPy number."""
    if type(value) is float:
        scalar[0] = real_scalar(value)
        return True
    return read_other_scalar(value, scalar)
