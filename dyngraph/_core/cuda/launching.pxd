from libc.stdint cimport int64_t

from ..backend cimport Backend, View
from ..streams cimport Stream

cdef extern from "cuda/kernels/jobs.h":
    cdef struct Fault:
        unsigned long long op
        long long index, length

cdef enum:
    THREADS = 256


# What the host keeps for one device.
cdef class Card:
    cdef Backend backend
    cdef int index
    cdef str architecture
    cdef dict modules, kernels
    cdef object fault_block
    cdef bint may_have_fault
    cdef list lent  # (event, host memory that a queued copy reads or writes)
    # For memory.pyx.
    cdef dict blocks  # CuPy's, by address
    cdef list idle
    cdef int64_t allocated, peak


# Each module of this back end enters its kernels here, and every card starts with a copy.
cdef Backend table
# The module `driver`, once a device has been opened.
cdef object seam

cdef Card card_for(str op, object device)
cdef size_t find_kernel(Card card, str module, int dtype, str name) except 0
cdef int submit(Card card, size_t kernel, int64_t blocks, int threads, void** arguments) except -1
cdef int launch(const View* on, str module, str name, int64_t blocks, int threads, tuple arguments) except -1
cdef tuple fault_arguments(const View* on, str message)
cdef int wait(Card card) except -1


cdef inline Card card_of(const Backend* backend):
    return <Card>backend.state


cdef inline int launch_each(const View* on, str module, str name, int64_t count, tuple arguments) except -1:
    """With a thread for each of `count` elements."""
    cdef int threads = THREADS if count > THREADS else (count + 31) // 32 * 32
    return launch(on, module, name, (count + THREADS - 1) // THREADS, threads, arguments)


cdef inline int threads_for_row(int64_t length) noexcept:
    cdef int threads = 32
    while threads < 512 and 4 * threads < length:
        threads *= 2
    return threads


cdef inline object at(const View* view):
    return 0 if view == NULL else <size_t>view.data


cdef inline bytes by_value(const Stream* stream):
    return (<char*>stream)[:sizeof(Stream)]
