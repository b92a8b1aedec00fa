from ...dtypes cimport FLOAT32, compute_dtype, itemsize
from ...tensor cimport Tensor


cdef Tensor to_rows(Tensor input, int axis, int dtype)
cdef Tensor from_rows(Tensor result, int axis, int dtype)
cdef bint goes_in_slabs(Tensor input) except -1
cdef object values_and_indices(Tensor values, Tensor indices)
cdef Tensor insertion_points(Tensor table, Tensor values, bint right)


cdef inline int comparison_dtype(int dtype) noexcept:
    """float32 holds every value of a narrower dtype, and has the faster loops."""
    return FLOAT32 if itemsize(dtype) < 4 else compute_dtype(dtype)
