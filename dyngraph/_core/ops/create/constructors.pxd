from ...backend cimport Backend
from ...tensor cimport Tensor


cdef Tensor from_data(str op, object data, int dtype, Backend* backend)
