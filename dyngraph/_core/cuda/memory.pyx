"""Device memory from CuPy's pools, pinned host memory, and copies to and from devices."""

from libc.string cimport memcpy

from ..backend cimport cpu
from ..dtypes cimport itemsize
from ..layout cimport set_dense
from ..tensor cimport Tensor
from . cimport launching
from .launching cimport Card, card_for, card_of, table, wait

import os

from ..backend import OutOfMemoryError
from .current import current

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


cdef int collect(Card card, bint waits) except -1:
    """Give the pools back those dropped blocks that the other streams are done with."""
    seam = launching.seam
    dropped, held, card.dropped, card.held = card.dropped, card.held, [], []
    with seam.on_device(card.index):
        try:
            # An event after the block's last use is as good as one right at it.
            held += [(block, [seam.mark(stream) for stream in users]) for block, users in dropped]
            if waits:
                seam.synchronize_device()
            while held and all([seam.has_happened(event) for event in held[0][1]]):
                del held[0]
        finally:
            card.held[:0] = held
    return 0


cdef int drop_idle(Card card) except -1:
    if card.dropped or card.held:
        collect(card, True)
    idle, card.idle = card.idle, []
    for addresses in idle:
        for address in addresses:
            del card.blocks[address]
    with launching.seam.on_device(card.index):
        launching.seam.free_cache()
    return 0


cdef object from_pool(Card card, int64_t size):
    seam = launching.seam
    with seam.on_device(card.index):
        for _ in range(2):
            block = seam.allocate(size)
            if block is not None:
                return block
            drop_idle(card)
        free, total = seam.free_and_total_memory()
        limit = seam.pool().get_limit()
    raise OutOfMemoryError(
        f"cuda:{card.index} is out of memory: cannot allocate {size:,} bytes; tensors hold {card.allocated:,}, "
        f"and {free:,} of {total:,} are free" + (f"; the limit is {limit:,}" if limit else "")
    )


cdef char* allocate(Backend* backend, int64_t size) except NULL:
    """A block goes back to the stream that it came from, whose order makes it safe to use again at once."""
    cdef Card card = card_of(backend)
    cdef int64_t count = grains(size)
    cdef bint is_default = not card.has_streams or card.index not in current.streams
    if card.has_streams and (card.dropped or card.held):
        collect(card, False)
    if is_default and count < len(card.idle) and <list>card.idle[count]:
        address = (<list>card.idle[count]).pop()
    else:
        block = from_pool(card, count * GRAIN if caching() else max(size, 1))
        address = block.ptr
        card.blocks[address] = block
        if not is_default:
            card.users[address] = set()
    card.allocated += count * GRAIN
    card.peak = max(card.peak, card.allocated)
    return <char*><size_t>address


cdef void release(Backend* backend, char* data, int64_t size) noexcept:
    cdef Card card = card_of(backend)
    cdef int64_t count = grains(size)
    card.allocated -= count * GRAIN
    if card.has_streams and <size_t>data in card.users:
        block, users = card.blocks.pop(<size_t>data), card.users.pop(<size_t>data)
        if users:
            card.dropped.append((block, users))
        return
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
        if not launching.seam.has_happened(oldest[0]):
            break
        # Asking the event lets other threads run, and one of them may have been here.
        if card.lent and card.lent[0] is oldest:
            del card.lent[0]
    return 0


cdef int transfer(const View* out, const View* source, object pinned, bint non_blocking) except -1:
    cdef int64_t size = out.layout.count * itemsize(out.dtype)
    cdef Card card = card_of(source.backend if out.backend == &cpu else out.backend)
    cdef size_t address = <size_t>source.data
    seam = launching.seam
    with seam.on_device(card.index):
        if out.backend != &cpu and source.backend != &cpu:
            seam.copy_from(card_of(source.backend).index, <size_t>out.data, address, size)
            return 0
        take_back(card)
        if non_blocking and pinned is None and source.backend == &cpu:
            # The driver does not promise to have read ordinary memory by the time that it returns.
            pinned = seam.allocate_pinned(size)
            address = pinned.ptr
            memcpy(<char*>address, source.data, size)
        seam.copy(<size_t>out.data, address, size)
        if non_blocking and pinned is not None:
            card.lent.append((seam.mark(), pinned))
            return 0
    return wait(card)


def note_user(Tensor tensor not None, stream):
    """Once it is dropped, the tensor's block waits for this stream of its device. Borrowed memory is its owner's."""
    cdef Card card = card_of(tensor.view.backend)
    address = <size_t>tensor.storage.data
    if card.has_streams and address in card.blocks:
        card.users.setdefault(address, set()).add(stream)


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
