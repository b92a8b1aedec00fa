from ...backend cimport Span
from ...tensor cimport Tensor


cdef Tensor as_source(str op, object value, Tensor target)
cdef int send(str op, Tensor target, Span span, Tensor slots, Tensor source, int how, bint include_self=*) except -1
