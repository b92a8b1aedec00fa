from libc.stdint cimport int64_t

from ..backend cimport Backend, View
from ..layout cimport Shape


# Device memory for a kernel's temporary array. Work is queued in order, so it may be dropped right after a launch.
cdef class Temporary:
    cdef View view
    cdef int64_t size


cdef Temporary temporary(Backend* backend, int dtype, Shape shape)
