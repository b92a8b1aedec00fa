from ..tensor cimport Tensor


cdef Tensor from_data(str op, object data, int dtype)
