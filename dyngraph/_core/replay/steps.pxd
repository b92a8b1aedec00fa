cimport cython
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from ..backend cimport Backend, View
from ..interpose.calls cimport Call

cdef enum Origin:
    NOWHERE  # of empty views
    INPUT  # the memory of guarded tensors
    FRESH  # allocated during the call
    CONSTANT

cdef enum:
    DONE, MISSED


# A stretch of memory, which has another address in each replay.
@cython.final
cdef class Region:
    cdef int number
    cdef Origin origin
    cdef Backend* backend
    cdef size_t start  # as recorded; of a constant, for good
    cdef int64_t size
    cdef bint escapes  # a tensor on it outlives the call
    cdef bint is_written
    cdef object owner  # of a constant's memory
    cdef int first, last  # the steps that use it; -1 if none does


cdef struct Access:
    int region
    int64_t offset
    bint reads, writes
    const View* view


# What the steps of one replay share.
@cython.final
cdef class Replay:
    cdef list values  # the guard's slots
    cdef vector[char*] bases  # of the regions
    cdef list storages  # of the regions that have one of their own
    cdef list undo  # (function, *arguments) for each change so far; None once nothing can fail


cdef class Step:
    cdef vector[Access] accesses
    cdef bint is_pure  # it does nothing but write its regions
    cdef readonly bint may_fail  # with other values it may raise or miss, and then the call runs eagerly
    cdef readonly str reason  # why it would

    cdef int run(self, Replay replay) except -1


cdef class KernelStep(Step):
    cdef Call call
    cdef int stream  # the slot of the stream that its draw is from; -1 if it has none, or always the same
    cdef int64_t draw_offset


cdef inline char* address_in(Replay replay, const Access* access) noexcept:
    return replay.bases[access.region] + access.offset


cdef Region new_region(list regions, Origin origin, Backend* backend, size_t start, int64_t size)
