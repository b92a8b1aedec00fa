from ...backend cimport View
from ...tensor cimport Tensor


cdef Tensor share_array(str op, object array)
cdef object as_array(Tensor tensor)
cdef Tensor on_host(Tensor tensor)
cdef Tensor wrap_memory(str op, View view, object owner, bint read_only)
