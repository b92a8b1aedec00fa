from libc.stdint cimport int64_t

from ...tensor cimport Tensor


cdef Tensor scatter_into_zeros(str op, Tensor picked, int dim, Tensor index, int64_t length)
