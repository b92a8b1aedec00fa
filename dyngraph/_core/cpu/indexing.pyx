"""Gather and its adjoint. Threads split the dimensions that an index cannot cross, so sums keep their order."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from ..backend cimport View, cpu
from ..dtypes cimport itemsize
from ..layout cimport ceil_div
from .loops cimport LOOPS, Loops
from .threads cimport parallel

cdef enum:
    STRIP = 256  # columns of whole rows that one thread scatters


cdef struct Picking:
    Loops* loops
    char* table
    char* picked
    const int64_t* index
    int64_t steps[3]  # of the index
    int64_t outer, length, count, inner, width
    bint whole_rows  # the index does not vary along the inner dimension
    bint back
    int64_t strip
    bint failed
    int64_t culprit


cdef Picking describe(const View* table, const View* picked, const View* index) noexcept:
    cdef Picking job
    job.loops = LOOPS[table.dtype]
    job.table = table.data
    job.picked = picked.data
    job.index = <int64_t*>index.data
    for d in range(3):
        job.steps[d] = index.layout.strides[d]
    job.outer = picked.layout.shape.sizes[0]
    job.count = picked.layout.shape.sizes[1]
    job.inner = picked.layout.shape.sizes[2]
    job.length = table.layout.shape.sizes[1]
    job.width = itemsize(table.dtype)
    job.whole_rows = job.steps[2] == 0 or job.inner == 1
    job.failed = False
    return job


cdef inline bint in_range(Picking* job, int64_t index) noexcept nogil:
    if <uint64_t>index < <uint64_t>job.length:
        return True
    job.failed = True
    job.culprit = index
    return False


cdef int report(str op, const Picking* job) except -1:
    if job.failed:
        raise IndexError(f"{op}: index {job.culprit} is out of range for a dimension of size {job.length}")
    return 0


cdef inline void move(char* out, const char* source, int64_t size) noexcept nogil:
    if size == 4:
        (<int32_t*>out)[0] = (<int32_t*>source)[0]
    elif size == 8:
        (<int64_t*>out)[0] = (<int64_t*>source)[0]
    elif size == 2:
        (<int16_t*>out)[0] = (<int16_t*>source)[0]
    else:
        memcpy(out, source, size)


cdef void gather_rows(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Picking* shared = <Picking*>data
    cdef Picking job = shared[0]
    cdef int64_t row, column, index, outer = begin // job.count, place = begin % job.count
    cdef int64_t row_bytes = job.inner * job.width, piece = row_bytes if job.whole_rows else job.width
    for row in range(begin, end):
        for column in range(1 if job.whole_rows else job.inner):
            index = job.index[outer * job.steps[0] + place * job.steps[1] + column * job.steps[2]]
            if not in_range(shared, index):
                return
            picked = job.picked + row * row_bytes + column * piece
            entry = job.table + (outer * job.length + index) * row_bytes + column * piece
            move(entry if job.back else picked, picked if job.back else entry, piece)
        place += 1
        if place == job.count:
            place = 0
            outer += 1


cdef int gather(str op, const View* picked, const View* table, const View* index, bint back) except -1:
    cdef Picking job = describe(table, picked, index)
    job.back = back
    cdef int64_t rows = job.outer * job.count
    parallel(gather_rows, &job, rows, 2.0 * rows + picked.layout.count * (0.15 if job.whole_rows else 1.0), 0)
    return report(op, &job)


cdef void scatter_strips(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Picking* job = <Picking*>data
    cdef int64_t unit, outer, column, place, step = job.steps[1], strips = ceil_div(job.inner, job.strip)
    cdef const int64_t* index
    for unit in range(begin, end):
        outer = unit // strips
        column = unit % strips * job.strip
        index = job.index + outer * job.steps[0] + column * job.steps[2]
        for place in range(job.count):
            if not in_range(job, index[place * step]):
                return
        job.loops.scatter_add(
            job.table + (outer * job.length * job.inner + column) * job.width, job.inner, index, step,
            job.picked + (outer * job.count * job.inner + column) * job.width, job.inner,
            job.count, min(job.strip, job.inner - column),
        )


cdef int scatter_add(str op, const View* table, const View* picked, const View* index) except -1:
    cdef Picking job = describe(table, picked, index)
    job.strip = STRIP if job.whole_rows else 1
    cdef double cost = 2.0 * job.outer * job.count + picked.layout.count * (0.25 if job.whole_rows else 2.0)
    parallel(scatter_strips, &job, job.outer * ceil_div(job.inner, job.strip), cost, 0)
    return report(op, &job)


cdef int wrap_indices(str op, const View* out, const View* index, int64_t length) except -1:
    cdef Picking job
    cdef int64_t value
    job.length = length
    job.failed = False
    for i in range(out.layout.count):
        value = (<int64_t*>index.data)[i]
        if -length <= value < 0:
            value += length
        if not in_range(&job, value):
            break
        (<int64_t*>out.data)[i] = value
    return report(op, &job)


cpu.wrap_indices = wrap_indices
cpu.gather = gather
cpu.scatter_add = scatter_add
