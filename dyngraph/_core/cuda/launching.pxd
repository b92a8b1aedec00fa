from libc.stdint cimport int64_t

from ..backend cimport Backend, View
from ..dtypes cimport BFLOAT16, BOOL, FLOAT16, FLOAT32, compute_dtype, itemsize
from ..streams cimport Stream

cdef extern from "cuda/kernels/jobs.h":
    enum:
        DG_KEPT

    cdef struct Fault:
        unsigned long long op
        long long index, length

cdef enum:
    THREADS = 256
    MAX_THREADS = 512


# What the host keeps for one device.
cdef class Card:
    cdef Backend backend
    cdef int index
    cdef str architecture
    cdef dict modules, kernels
    cdef object fault_block
    cdef bint may_have_fault
    cdef bint has_streams  # besides the default one
    cdef list lent  # (event, host memory that a queued copy reads or writes)
    # For memory.pyx.
    cdef dict blocks  # CuPy's, by address
    cdef list idle  # the default stream's
    cdef dict users  # by address, the other streams that use a block; also of each block that one of them allocated
    cdef list dropped, held  # blocks with their users, and then with events of those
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
    while threads < MAX_THREADS and 4 * threads < length:
        threads *= 2
    return threads


cdef inline int pack_of(int dtype) noexcept:
    """`PACK` of kernels/packs.h."""
    return 16 // itemsize(compute_dtype(dtype))


cdef inline int threads_to_keep(int64_t packs) noexcept:
    """For a `Row` of kernels/row.h."""
    return threads_for_row(packs * 4 // DG_KEPT)


cdef inline bint is_common(int dtype, int compute) noexcept:
    return dtype == compute or dtype == BOOL or (compute == FLOAT32 and (dtype == FLOAT16 or dtype == BFLOAT16))


cdef inline bint in_packs(const Stream* stream, int pack) noexcept:
    """Whether each pack of a tensor's stream is one element repeated, or neighbours at an aligned address."""
    if stream.ndim > 1 and stream.sizes[0] % pack:
        return False
    if stream.strides[0] != 1:
        return stream.strides[0] == 0
    cdef int d
    for d in range(1, stream.ndim):
        if stream.strides[d] % pack:
            return False
    return <size_t>stream.data & (min(pack * itemsize(stream.dtype), 16) - 1) == 0


cdef inline object at(const View* view):
    return 0 if view == NULL else <size_t>view.data


cdef inline bytes by_value(const Stream* stream):
    return (<char*>stream)[:sizeof(Stream)]
