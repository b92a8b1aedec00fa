cimport cython
from libc.stdint cimport int64_t
from libcpp.map cimport map
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from ..backend cimport View
from ..interpose.calls cimport Call, Interposer
from .steps cimport Access, Region


@cython.final
cdef class Recorder(Interposer):
    cdef readonly list steps
    cdef list regions
    cdef map[size_t, int] alive  # the regions by their first address
    cdef vector[Access] inputs  # where each guarded tensor begins
    cdef vector[pair[size_t, size_t]] storages  # their whole memory
    cdef int64_t constant_bytes
    cdef object trace, locate, takes_number
    cdef public list old_gradients  # of the guarded tensors, while nothing has been asked of their watches
    cdef readonly set freed_early  # the ids of those that went before any step that may fail
    cdef public str refusal
    cdef public bint is_paused
    cdef readonly int calls

    cdef int free_old_gradients(self) except -1
    cdef Region region_at(self, size_t address, int64_t size)
    cdef Region region_of(self, const View* view)
    cdef Region capture(self, const View* view)
    cdef bint add_access(self, vector[Access]* accesses, const View* view, bint reads, bint writes) except -1
    cdef int record(self, Call call) except -1
    cdef int record_read(self, Call call) except -1
    cdef int refuse(self, str reason) except -1
