"""The passes that make recorded steps runnable: which to drop, where their memory lies, and how to undo them."""

cimport cython
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from ..backend cimport Backend, View
from ..buffers cimport coincide, copied, tensor_on
from ..dtypes cimport itemsize
from ..interpose.calls cimport COPY_KERNEL, FILL_KERNEL, MAP_KERNEL
from ..layout cimport round_up
from ..tensor cimport Storage, Tensor, borrow_storage
from .steps cimport DONE, FRESH, INPUT, Access, KernelStep, Region, Replay, Step, address_in

cdef enum:
    # Regions up to this size share one block. Larger ones come from the pool as in an eager call, and go back sooner.
    SMALL = 1 << 14


cdef bint overwrites(Step step, const Access* access, Region region) noexcept:
    if type(step) is not KernelStep or (<KernelStep>step).call.kernel not in (MAP_KERNEL, COPY_KERNEL, FILL_KERNEL):
        return False
    return access.view.layout.contiguous and access.view.layout.count * itemsize(access.view.dtype) == region.size


def without_dead_steps(list steps, list regions):
    """Drops the pure steps whose results nothing reads."""
    cdef vector[char] is_read = vector[char](len(regions))
    cdef list kept = []
    cdef Region region
    cdef Step step
    cdef bint is_needed
    for step in reversed(steps):
        is_needed = not step.is_pure
        for access in step.accesses:
            region = regions[access.region]
            is_needed |= access.writes and (is_read[access.region] or region.origin == INPUT or region.escapes)
        if is_needed:
            kept.append(step)
            for access in step.accesses:
                if access.writes and overwrites(step, &access, regions[access.region]):
                    is_read[access.region] = False
            for access in step.accesses:
                is_read[access.region] |= access.reads
    return kept[::-1]


@cython.final
cdef class Keep(Step):
    """Copies the elements that the next step writes over."""

    cdef View view

    cdef int run(self, Replay replay) except -1:
        self.view.data = address_in(replay, &self.accesses[0])
        cdef Tensor target = tensor_on(&self.view)
        replay.undo.append((put_back, target, copied(target, target.view.dtype)))
        return DONE


cdef object put_back(Tensor target, Tensor elements):
    target.view.backend.copy(&target.view, &elements.view)


@cython.final
cdef class Settle(Step):
    """From here on, nothing has to be undone."""

    cdef int run(self, Replay replay) except -1:
        replay.undo = None
        return DONE


def with_undo(list steps, list regions):
    """Keeps what is written before the last step that may fail."""
    cdef Py_ssize_t last = len(steps) - 1
    while last >= 0 and not (<Step>steps[last]).may_fail:
        last -= 1
    cdef list result = []
    cdef dict kept = {}
    cdef Step step
    cdef Keep keep
    for step in steps[:last + 1]:
        for access in step.accesses:
            if access.writes and (<Region>regions[access.region]).origin == INPUT:
                others = kept.setdefault((access.region, access.offset), [])
                if not any([coincide(&(<Keep>other).view, access.view) for other in others]):
                    keep = Keep.__new__(Keep)
                    keep.view = access.view[0]
                    keep.accesses.push_back(Access(access.region, access.offset, True, False, &keep.view))
                    others.append(keep)
                    result.append(keep)
        result.append(step)
    return [*result, Settle(), *steps[last + 1:]]


@cython.final
cdef class Allocate(Step):
    cdef int region
    cdef Backend* backend
    cdef int64_t size
    cdef vector[int] tenants  # the small regions that share this one
    cdef vector[int64_t] offsets

    cdef int run(self, Replay replay) except -1:
        cdef Storage storage = borrow_storage(NULL, self.size, self.backend, None)
        storage.data = self.backend.allocate(self.backend, self.size)
        replay.storages[self.region] = storage
        # The pool mostly hands out the same block again.
        if replay.bases[self.region] != storage.data:
            replay.bases[self.region] = storage.data
            for index in range(self.tenants.size()):
                replay.bases[self.tenants[index]] = storage.data + self.offsets[index]
        return DONE


cdef Allocate allocation(int region, Backend* backend, int64_t size):
    cdef Allocate step = Allocate.__new__(Allocate)
    step.region, step.backend, step.size = region, backend, size
    return step


@cython.final
cdef class Release(Step):
    cdef int region

    def __init__(self, int region):
        self.region = region

    cdef int run(self, Replay replay) except -1:
        replay.storages[self.region] = None
        return DONE


def with_memory(list steps, list regions):
    """Gives each fresh region memory from its first use to its last. Adds a None to `regions` for each shared block."""
    cdef Region region
    cdef Step step
    cdef Allocate block
    cdef int index
    for region in regions:
        region.first = region.last = -1
    for index, step in enumerate(steps):
        for access in step.accesses:
            region = regions[access.region]
            region.first, region.last = index if region.first < 0 else region.first, index
    cdef list result = []
    cdef dict blocks = {}, idle = {}, offsets = {}
    for index, step in enumerate(steps):
        for access in step.accesses:
            region = regions[access.region]
            if region.origin != FRESH or region.first != index or region.number in offsets:
                continue
            if region.escapes or region.size > SMALL:
                offsets[region.number] = None
                result.append(allocation(region.number, region.backend, region.size))
                continue
            if (block := blocks.get(<size_t>region.backend)) is None:
                block = blocks[<size_t>region.backend] = allocation(len(regions), region.backend, 0)
                regions.append(None)
            # The place that was freed last is still in the cache.
            if places := idle.get((<size_t>region.backend, round_up(region.size, 64))):
                offsets[region.number] = places.pop()
            else:
                offsets[region.number] = block.size
                block.size += round_up(region.size, 64)
            block.tenants.push_back(region.number)
            block.offsets.push_back(offsets[region.number])
        result.append(step)
        for access in step.accesses:
            region = regions[access.region]
            if region.origin == FRESH and region.last == index and region.number in offsets:
                if (offset := offsets.pop(region.number)) is None:
                    result.append(Release(region.number))
                else:
                    idle.setdefault((<size_t>region.backend, round_up(region.size, 64)), []).append(offset)
    return [*blocks.values(), *result, *[Release((<Allocate>each).region) for each in blocks.values()]]
