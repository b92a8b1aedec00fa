cimport cython
from libc.stdint cimport uint64_t

from ..backend cimport View
from ..batches cimport Batch
from ..interpose.calls cimport Interposer


@cython.final
cdef class Batching(Interposer):
    cdef readonly Batch batch
    cdef readonly object level  # the dual level that it was made in
    cdef uint64_t first_block
    cdef tuple outer_batches

    cdef bint made(self, const View* view) noexcept
