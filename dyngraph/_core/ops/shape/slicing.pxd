from libc.stdint cimport int64_t

from ...tensor cimport Tensor


cdef Tensor narrow_dim(Tensor input, int dim, int64_t start, int64_t length, bint keepdim)
cdef Tensor basic_view(Tensor input, tuple items)
