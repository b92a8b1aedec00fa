"""Gather and its adjoint. No two threads add to one place, so sums keep their order."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from ..backend cimport Span, View, cpu
from ..crowding cimport CROWDED, maybe_crowded, surely_crowded
from ..dtypes cimport FLOAT32, Scalar, itemsize, real_scalar
from ..layout cimport ceil_div, extent, product
from ..streams cimport Stream, offset_of, open_dims
from .loops cimport LOOPS, Loops, Scatter
from .threads cimport parallel, threads_for

cdef enum:
    STRIP = 256  # columns of whole rows that one thread scatters
    MANY_LINES = 16


cdef struct Picking:
    Loops* loops
    char* table
    char* picked
    const int64_t* index
    int64_t steps[3]  # of the index
    int64_t outer, length, count, inner, width
    bint whole_rows  # the index does not vary along the inner dimension
    bint clears
    int64_t strip, ranges
    bint failed
    int64_t culprit


cdef struct Gathering:
    Picking picking
    Stream outer, indexed, inner  # the table's dimensions; `inner` counts pieces
    int64_t piece  # bytes that lie together on both sides
    int64_t row  # pieces for each place of the index
    bint back


cdef Picking describe(const View* table, const View* picked, const View* index, int64_t length) noexcept:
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
    job.length = length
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


cdef void check_range(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Picking* job = <Picking*>data
    cdef int64_t index, length = job.length
    for index in job.index[begin:end]:
        if <uint64_t>index >= <uint64_t>length:
            in_range(job, index)
            return


cdef int check_indices(str op, Picking* job, const View* index) except -1:
    """A write checks all of them first, so that a bad one leaves the table as it was."""
    cdef int64_t indices = extent(&index.layout)[1]
    parallel(check_range, job, indices, 0.4 * indices, 0)
    return report(op, job)


cdef inline void move(char* out, const char* source, int64_t size) noexcept nogil:
    if size == 4:
        (<int32_t*>out)[0] = (<int32_t*>source)[0]
    elif size == 8:
        (<int64_t*>out)[0] = (<int64_t*>source)[0]
    elif size == 2:
        (<int16_t*>out)[0] = (<int16_t*>source)[0]
    else:
        memcpy(out, source, size)


cdef inline void gather_pieces(
    Gathering* job, int64_t begin, int64_t end, int64_t piece, bint back, bint evenly
) noexcept nogil:
    """Each caller passes constants, and so gets a loop of its own. `evenly`: one stride serves every index."""
    cdef Picking sizes = job.picking
    cdef int64_t index, at, row = job.row, spacing = job.indexed.strides[0] * sizes.width
    # A line is what the innermost loop covers: the places of one outer index, or a run of one place's pieces.
    cdef int64_t line = sizes.count if row == 1 else job.inner.sizes[0]
    cdef int64_t step = sizes.steps[1 if row == 1 else 2], drift = 0 if row == 1 else job.inner.strides[0] * sizes.width
    cdef int64_t first = begin % line, start = begin - first
    cdef int64_t outer = start // row // sizes.count, place = start // row % sizes.count, column = start % row
    while start < end:
        indices = sizes.index + outer * sizes.steps[0] + place * sizes.steps[1] + column * sizes.steps[2]
        table = sizes.table + (offset_of(&job.outer, outer) + offset_of(&job.inner, column)) * sizes.width
        picked = sizes.picked + start * piece
        for at in range(first, min(line, end - start)):
            index = indices[at * step]
            if <uint64_t>index >= <uint64_t>sizes.length:
                in_range(&job.picking, index)
                return
            entry = table + at * drift + (index * spacing if evenly else offset_of(&job.indexed, index) * sizes.width)
            move(entry if back else picked + at * piece, picked + at * piece if back else entry, piece)
        start, first, column = start + line, 0, column + line
        if column >= row:
            place, column = place + (line if row == 1 else 1), 0
            if place == sizes.count:
                outer, place = outer + 1, 0


cdef void gather_any(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Gathering* job = <Gathering*>data
    if job.back:
        # Writes to one place have one outer index, so they keep their order.
        begin, end = begin * job.picking.count * job.row, end * job.picking.count * job.row
    if job.piece == 4 and not job.back and job.indexed.ndim == 1:
        gather_pieces(job, begin, end, 4, False, True)
    else:
        gather_pieces(job, begin, end, job.piece, job.back, job.indexed.ndim == 1)


cdef int gather(str op, const View* picked, const View* table, Span span, const View* index, bint back) except -1:
    if picked.layout.count == 0:
        return 0
    cdef Gathering job
    cdef const int64_t* sizes = &table.layout.shape.sizes[0]
    cdef int64_t run = 1
    cdef int end = table.layout.shape.ndim
    job.picking = describe(table, picked, index, product(&table.layout.shape, span.first, span.end))
    while job.picking.whole_rows and end > span.end and (table.layout.strides[end - 1] == run or sizes[end - 1] == 1):
        end -= 1
        run *= sizes[end]
    open_dims(&job.outer, table, 0, span.first)
    open_dims(&job.indexed, table, span.first, span.end)
    open_dims(&job.inner, table, span.end, end)
    job.piece, job.row, job.back = run * job.picking.width, job.picking.inner // run, back
    if back:
        check_indices(op, &job.picking, index)
    cdef int64_t pieces = picked.layout.count // run
    parallel(gather_any, &job, job.picking.outer if back else pieces, pieces + 0.15 * picked.layout.count, 0)
    return report(op, &job.picking)


cdef void scatter_strips(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Picking* job = <Picking*>data
    cdef Scatter part
    cdef int64_t unit, strips = ceil_div(job.inner, job.strip)
    part.step, part.index_step, part.count = job.inner, job.steps[1], job.count
    part.totals = <double*>scratch
    for unit in range(begin, end):
        outer, column = unit // job.ranges // strips, unit // job.ranges % strips * job.strip
        part.table = job.table + (outer * job.length * job.inner + column) * job.width
        part.source = job.picked + (outer * job.count * job.inner + column) * job.width
        part.index = job.index + outer * job.steps[0] + column * job.steps[2]
        part.width = min(job.strip, job.inner - column)
        part.low = unit % job.ranges * job.length // job.ranges
        part.high = (unit % job.ranges + 1) * job.length // job.ranges
        if job.clears:
            memset(part.table, 0, job.length * job.width)
        job.loops.scatter_add(&part)


cdef bint is_crowded(const Picking* job) except -1:
    """Where only some place may be, a vector of indices is counted through."""
    if not maybe_crowded(job.count, job.length):
        return False
    if surely_crowded(job.count, job.length) or job.steps[0] or not job.whole_rows:
        return True
    cdef vector[int64_t] terms = vector[int64_t](job.length)
    for place in range(job.count):
        index = min(<uint64_t>job.index[place], <uint64_t>job.length - 1)
        terms[index] += 1
        if terms[index] > CROWDED:
            return True
    return False


cdef int scatter_add(str op, const View* table, const View* picked, const View* index, bint clear) except -1:
    cdef Picking job = describe(table, picked, index, table.layout.shape.sizes[1])
    cdef Scalar zero = real_scalar(0)
    # Many lines are each cleared just before use, so that the table goes through memory once.
    job.clears = clear and job.inner == 1 and job.outer >= MANY_LINES and picked.layout.count > 0
    if clear and not job.clears:
        cpu.fill(table, &zero)
    if picked.layout.count == 0:
        return 0
    check_indices(op, &job, index)
    job.strip = STRIP if job.whole_rows else 1
    cdef double cost = job.outer * job.count + picked.layout.count * (0.25 if job.whole_rows else 2.0)
    cost += 0.1 * table.layout.count if job.clears else 0
    cdef int64_t strips = job.outer * ceil_div(job.inner, job.strip), totals = 0
    # Where there are too few strips, each thread takes the terms for a range of the table.
    job.ranges = ceil_div(threads_for(cost), strips) if job.inner >= 16 else 1
    if table.dtype == FLOAT32 and is_crowded(&job):
        totals = ceil_div(job.length, job.ranges) * min(job.strip, job.inner)
    return parallel(scatter_strips, &job, strips * job.ranges, cost, 8 * totals)


cdef int64_t list_true(const View* out, const View* mask) except -1:
    cdef const char* flags = mask.data
    cdef int64_t position, found = 0, count = mask.layout.count
    if out == NULL:
        for position in range(count):
            found += flags[position] != 0
        return found
    cdef int64_t* positions = <int64_t*>out.data
    cdef int64_t wanted = out.layout.count
    for position in range(count):
        if found == wanted:
            break
        positions[found] = position
        found += flags[position] != 0
    # Shared memory can change behind our back.
    memset(positions + found, 0, 8 * (wanted - found))
    return found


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
cpu.list_true = list_true
cpu.gather = gather
cpu.scatter_add = scatter_add
