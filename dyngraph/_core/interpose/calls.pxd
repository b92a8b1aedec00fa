cimport cython
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from ..backend cimport (
    Attention, Backend, Chained, Distribution, Draw, Map, Pooling, Recurrence, Reduction, Sliding, Span, Step, View,
)
from ..dtypes cimport Scalar

# `Kernel`, with a name such as MAP_KERNEL for each row, and `Arguments`, a union with a struct for each.
include "table_arguments.pxi"


cdef struct Operand:
    View view  # may be changed: the kernel gets what is here when it runs
    const View** place  # among the call's arguments
    const char* role  # its name in the table
    bint reads, writes


@cython.final
cdef class Call:
    cdef Kernel kernel
    cdef Backend* backend
    cdef vector[Operand] operands  # all views that are not NULL, the main result first
    cdef Arguments arguments
    cdef list kept
    cdef int64_t result
    cdef Draw* draw  # among the arguments, if the kernel draws random numbers

    cdef int add(self, const char* role, const View** place, bint reads, bint writes) except -1
    cdef void* keep(self, object value) except NULL
    cdef void* copy_of(self, const void* data, size_t size) except NULL
    cpdef int64_t forward(self) except -1
    cdef Call clone(self)
    cdef int64_t launch(self) except -1


cdef class Interposer:
    cdef Interposer outer

    cpdef int64_t handle(self, Call call) except -1
    cpdef size_t allocated(self, size_t address, int64_t size) except 0
    cpdef size_t released(self, size_t address, int64_t size) noexcept


cdef int observe(Interposer interposer) except -1
cdef Interposer innermost_interposer()
