from ...backend cimport View
from ...tensor cimport Tensor


cdef Tensor share_array(str op, object array)
cdef object as_array(str op, Tensor tensor, bint lasting)
cdef Tensor wrap_memory(str op, View view, object owner, bint read_only)
