from ..tensor cimport Tensor


cdef Tensor share_array(str op, object array)
cdef object as_array(Tensor tensor)
