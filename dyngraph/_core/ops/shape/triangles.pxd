from libc.stdint cimport int64_t

from ...tensor cimport Tensor


cdef Tensor triangle(str op, Tensor input, int64_t offset, bint upper)
