from libc.stdint cimport int64_t

from ...tensor cimport Tensor


cdef Tensor scattered(str op, Tensor picked, int dim, Tensor index, int64_t length)
