"""Device memory from CuPy's pool, pinned host memory, and copies to and from devices."""

from ..backend cimport cpu
from ..dtypes cimport itemsize
from ..layout cimport set_dense
from . cimport launching
from .launching cimport Card, card_for, card_of, table, wait

import os

from ..backend import OutOfMemoryError

cdef enum:
    GRAIN = 512  # CuPy's pool rounds to this
    # Blocks of up to this many grains are kept here, since a call to the pool costs more than a small operation.
    SMALL = 128
    MAX_IDLE = 256  # of each size

# For memory checkers, which have to see each tensor's exact size and lifetime. It is read when it is first needed.
cdef object uncached = None


cdef bint caching() except -1:
    global uncached
    if uncached is None:
        uncached = os.environ.get("DYNGRAPH_CUDA_NO_CACHING") == "1"
    return uncached is False


cdef inline int64_t grains(int64_t size) noexcept:
    return max((size + GRAIN - 1) // GRAIN, 1)


cdef int drop_idle(Card card) except -1:
    idle, card.idle = card.idle, []
    for addresses in idle:
        for address in addresses:
            del card.blocks[address]
    with launching.seam.on_device(card.index):
        launching.seam.pool().free_all_blocks()
    return 0


cdef object from_pool(Card card, int64_t size):
    seam = launching.seam
    with seam.on_device(card.index):
        try:
            return seam.pool().malloc(size)
        except seam.PoolExhausted:
            drop_idle(card)
        try:
            return seam.pool().malloc(size)
        except seam.PoolExhausted:
            free, total = seam.free_and_total_memory()
            limit = seam.pool().get_limit()
            raise OutOfMemoryError(
                f"cuda:{card.index} is out of memory: cannot allocate {size:,} bytes; tensors hold {card.allocated:,}, "
                f"and {free:,} of {total:,} are free" + (f"; the limit is {limit:,}" if limit else "")
            ) from None


cdef char* allocate(Backend* backend, int64_t size) except NULL:
    cdef Card card = card_of(backend)
    cdef int64_t count = grains(size)
    if count < len(card.idle) and <list>card.idle[count]:
        address = (<list>card.idle[count]).pop()
    else:
        block = from_pool(card, count * GRAIN if caching() else max(size, 1))
        address = block.ptr
        card.blocks[address] = block
    card.allocated += count * GRAIN
    card.peak = max(card.peak, card.allocated)
    return <char*><size_t>address


cdef void release(Backend* backend, char* data, int64_t size) noexcept:
    cdef Card card = card_of(backend)
    cdef int64_t count = grains(size)
    card.allocated -= count * GRAIN
    while count <= SMALL and len(card.idle) <= count:
        card.idle.append([])
    if uncached is False and count <= SMALL and len(<list>card.idle[count]) < MAX_IDLE:
        (<list>card.idle[count]).append(<size_t>data)
    else:
        del card.blocks[<size_t>data]


cdef class Temporary:
    def __dealloc__(self):
        if self.view.data != NULL:
            release(self.view.backend, self.view.data, self.size)


cdef Temporary temporary(Backend* backend, int dtype, Shape shape):
    cdef Temporary result = Temporary.__new__(Temporary)
    set_dense(&result.view.layout, &shape)
    result.view.backend = backend
    result.view.dtype = dtype
    result.size = result.view.layout.count * itemsize(dtype)
    result.view.data = allocate(backend, result.size)
    return result


cdef int take_back(Card card) except -1:
    """Let go of the host memory whose copies are done."""
    while card.lent:
        oldest = card.lent[0]
        if not oldest[0].done:
            break
        # Asking the event lets other threads run, and one of them may have been here.
        if card.lent and card.lent[0] is oldest:
            del card.lent[0]
    return 0


cdef int transfer(const View* out, const View* source, object pinned, bint non_blocking) except -1:
    cdef int64_t size = out.layout.count * itemsize(out.dtype)
    cdef Card card = card_of(source.backend if out.backend == &cpu else out.backend)
    seam = launching.seam
    with seam.on_device(card.index):
        if out.backend != &cpu and source.backend != &cpu:
            seam.copy_between(<size_t>out.data, card.index, <size_t>source.data, card_of(source.backend).index, size)
            return 0
        seam.copy(<size_t>out.data, <size_t>source.data, size)
        take_back(card)
        if pinned is not None and non_blocking:
            event = seam.Event(disable_timing=True)
            seam.record(event)
            card.lent.append((event, pinned))
            return 0
        # The driver has taken its copy of pageable memory by now. Borrowed memory may be pinned without our knowing.
        if out.backend != &cpu and pinned is None and not seam.is_pinned(<size_t>source.data):
            return 0
    return wait(card)


class PinnedBlock:
    """Page-locked host memory, which a device can read and write while the host goes on."""

    pinned = True

    def __init__(self, size):
        cdef Card card = card_for("pin_memory", None)
        with launching.seam.on_device(card.index):
            self.block = launching.seam.allocate_pinned(max(size, 1))
        self.address = self.block.ptr


def memory_allocated(device=None):
    """The bytes that tensors hold on a device."""
    return card_for("memory_allocated", device).allocated


def max_memory_allocated(device=None):
    """The most that `memory_allocated` has been since the start or since `reset_peak_memory_stats`."""
    return card_for("max_memory_allocated", device).peak


def reset_peak_memory_stats(device=None):
    """Start `max_memory_allocated` afresh."""
    cdef Card card = card_for("reset_peak_memory_stats", device)
    card.peak = card.allocated


def release_cache(device):
    drop_idle(card_for("empty_cache", device))


table.allocate = allocate
table.release = release
table.transfer = transfer
