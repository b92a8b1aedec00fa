"""A program is a list of steps over regions of memory and the guard's slots. These are the general kinds."""

cimport cython
from libc.stdint cimport uint64_t


@cython.final
cdef class Region:
    pass


cdef Region new_region(list regions, Origin origin, Backend* backend, size_t start, int64_t size):
    cdef Region region = Region.__new__(Region)
    region.number, region.origin, region.backend = len(regions), origin, backend
    region.start, region.size = start, size
    regions.append(region)
    return region


@cython.final
cdef class Replay:
    pass


cdef class Step:
    cdef int run(self, Replay replay) except -1:
        """DONE or MISSED."""
        return DONE


cdef class KernelStep(Step):
    cdef int run(self, Replay replay) except -1:
        cdef Call call = self.call
        for index in range(self.accesses.size()):
            call.operands[index].view.data = address_in(replay, &self.accesses[index])
        if self.stream >= 0:
            stream = replay.values[self.stream]
            call.draw.seed, call.draw.number = stream.key, <uint64_t>stream.counter + self.draw_offset
        return DONE if call.launch() == call.result else MISSED


@cython.final
cdef class Apply(Step):
    """Calls a function with the values of some slots, and puts its result in `target` unless that is -1.

    While the replay may still fail, `keep` first gets the same values, and returns how to undo the call.
    """

    cdef object function, keep
    cdef vector[int] sources
    cdef int target

    def __init__(self, function, sources, int target=-1, keep=None):
        self.function, self.sources, self.target, self.keep = function, sources, target, keep

    cdef int run(self, Replay replay) except -1:
        cdef list values = replay.values
        cdef tuple arguments = tuple([values[source] for source in self.sources])
        if replay.undo is not None and self.keep is not None:
            replay.undo.append(self.keep(*arguments))
        result = self.function(*arguments)
        if self.target >= 0:
            values[self.target] = result
        return DONE


@cython.final
cdef class Store(Step):
    """`swap(owner, key, value)` sets something, and returns what was there."""

    cdef object swap
    cdef int owner, key, value

    def __init__(self, swap, int owner, int key, int value):
        self.swap, self.owner, self.key, self.value = swap, owner, key, value

    cdef int run(self, Replay replay) except -1:
        owner, key = replay.values[self.owner], replay.values[self.key]
        former = self.swap(owner, key, replay.values[self.value])
        if replay.undo is not None:
            replay.undo.append((self.swap, owner, key, former))
        return DONE


@cython.final
cdef class Take(Step):
    """Takes from a generator's stream all the numbers that the coming steps draw."""

    cdef int source, target
    cdef uint64_t count

    def __init__(self, int source, uint64_t count, int target):
        self.source, self.count, self.target = source, count, target

    cdef int run(self, Replay replay) except -1:
        stream = replay.values[self.source]
        taken = replay.values[self.target] = stream.take(self.count)
        if replay.undo is not None:
            replay.undo.append((give_back, stream, taken.counter, self.count))
        return DONE


cdef object give_back(object stream, uint64_t first, uint64_t count):
    # Another thread may have drawn since, and must not see its numbers again.
    if stream.counter == first + count:
        stream.counter = first
