from ...backend cimport Backend
from ...tensor cimport Tensor


cdef Tensor duplicate(Tensor input, int dtype)
cdef Tensor copy_to(Tensor input, int dtype, Backend* backend, bint non_blocking)
cdef int assign(str op, Tensor target, object value, bint non_blocking=*) except -1


cdef inline Tensor cast(Tensor input, int dtype):
    return input if input is None or input.view.dtype == dtype else duplicate(input, dtype)


cdef inline Tensor contiguous_as(Tensor input, int dtype):
    """Like `buffers.dense`, but the copy, if one is needed, is recorded."""
    if input is None or (input.view.layout.contiguous and input.view.dtype == dtype):
        return input
    return duplicate(input, dtype)
