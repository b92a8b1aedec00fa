from libc.stdint cimport int64_t

from ...backend cimport Backend
from ...tensor cimport Tensor


cdef Tensor from_data(str op, object data, int dtype, Backend* backend)
cdef Tensor set_requires_grad(Tensor tensor, object requires_grad)
cdef Tensor new_vector(str op, int64_t count, int dtype, object device)
