from ...tensor cimport Tensor

# How many threads have autocast on. While it is 0, nothing else is looked at.
cdef int threads_casting

cdef Tensor cast_for(str op, Tensor tensor)
cdef dict swap_targets(dict targets)


cdef inline Tensor cast_input(str op, Tensor tensor):
    """An input of `op`, which may be None, in the dtype that autocast runs it in."""
    return cast_for(op, tensor) if threads_casting and tensor is not None else tensor
