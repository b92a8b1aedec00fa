from libc.stdint cimport int64_t

# The build makes this from tables/dtypes.py.
cdef extern from "dtype_table.h" nogil:
    cdef enum:
        BOOL "DG_BOOL"
        UINT8 "DG_UINT8"
        INT32 "DG_INT32"
        INT64 "DG_INT64"
        FLOAT16 "DG_FLOAT16"
        BFLOAT16 "DG_BFLOAT16"
        FLOAT32 "DG_FLOAT32"
        FLOAT64 "DG_FLOAT64"
        COMPLEX64 "DG_COMPLEX64"
        COMPLEX128 "DG_COMPLEX128"
        DTYPE_COUNT "DG_DTYPES"

    cdef enum:
        INTEGER_CATEGORY "DG_INTEGER_CATEGORY"
        FLOAT_CATEGORY "DG_FLOAT_CATEGORY"
        COMPLEX_CATEGORY "DG_COMPLEX_CATEGORY"

    cdef struct DgTraits:
        signed char category, itemsize, computes_in, real, complex
        signed char* promoted

    const DgTraits* DG_TRAITS

cdef enum:
    NO_DTYPE = -1  # which has no traits


cdef class DType:
    cdef readonly int code
    cdef readonly str name
    cdef readonly object element  # its row of the table


# A Python number. Its dtype is BOOL, INT64, FLOAT64 or COMPLEX128.
cdef struct Scalar:
    double real, imag
    int64_t whole
    int dtype
    bint too_large  # an integer beyond int64, of which only `real` is valid


cdef tuple DTYPES
cdef int default_float

cdef int parse_dtype(str op, object value, int default) except -2
cdef bint read_other_scalar(object value, Scalar* scalar) except -1
cdef int check_fits(str op, object value, const Scalar* scalar, int dtype) except -1
cdef int check_finite(str op, object value, const Scalar* scalar, int dtype) except -1
cdef int check_real(str op, int dtype) except -1


cdef inline int category(int dtype) noexcept nogil:
    """Categories are in order: bool, integer, float, complex."""
    return DG_TRAITS[dtype].category


cdef inline bint is_integer(int dtype) noexcept nogil:
    return category(dtype) == INTEGER_CATEGORY


cdef inline bint is_float(int dtype) noexcept nogil:
    return category(dtype) == FLOAT_CATEGORY


cdef inline bint is_complex(int dtype) noexcept nogil:
    return category(dtype) == COMPLEX_CATEGORY


cdef inline bint is_inexact(int dtype) noexcept nogil:
    """Float or complex, which are the dtypes that have gradients."""
    return category(dtype) >= FLOAT_CATEGORY


cdef inline int64_t itemsize(int dtype) noexcept nogil:
    return DG_TRAITS[dtype].itemsize


cdef inline int compute_dtype(int dtype) noexcept nogil:
    """Kernels compute in a few types only; the others are storage."""
    return DG_TRAITS[dtype].computes_in


cdef inline int real_dtype(int dtype) noexcept nogil:
    return DG_TRAITS[dtype].real


cdef inline int complex_dtype(int dtype) noexcept nogil:
    return DG_TRAITS[dtype].complex


cdef inline int promote(int a, int b) noexcept nogil:
    return DG_TRAITS[a].promoted[b]


cdef inline int natural_dtype(int scalar) noexcept nogil:
    """The dtype of a tensor that is made from a number whose `Scalar` has this one."""
    return default_float if scalar == FLOAT64 else complex_dtype(default_float) if scalar == COMPLEX128 else scalar


cdef inline Scalar real_scalar(double value) noexcept nogil:
    return Scalar(value, 0, 0, FLOAT64, False)


cdef inline bint read_scalar(object value, Scalar* scalar) except -1:
    """Whether the value is a Python or NumPy number."""
    if type(value) is float:
        scalar[0] = real_scalar(value)
        return True
    return read_other_scalar(value, scalar)
