"""Gathers, scatters, and the positions that indices and masks name. No two threads write to one place."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from ..backend cimport LARGEST_TERM, LAST_TERM, PRODUCT_OF_TERMS, Span, View, cpu
from ..crowding cimport CROWDED, maybe_crowded, surely_crowded
from ..dtypes cimport FLOAT32, Scalar, itemsize, real_scalar
from ..layout cimport MAX_DIMS, ceil_div, extent, product
from ..streams cimport Stream, offset_of, open_dims
from .blocks cimport BLOCK
from .loops cimport LOOPS, Loops, Scatter
from .threads cimport Task, parallel, threads_for

cdef extern from "cpu/plain/scatter.h" nogil:
    cdef struct Merge:
        char* table
        char* by_table
        char* by_picked
        const char* picked
        const int64_t* index
        int64_t steps[3]
        int64_t length, count, inner, strip
        int dtype, how
        bint include_self, in_table

    void merge_strips(void*, int64_t, int64_t, char*) noexcept

cdef enum:
    CELLS = 1 << 16  # places of a strip whose totals stay in the cache
    STRIP = 256  # columns of whole rows that one thread scatters
    MANY_LINES = 16
    SHORT_LINE = 8  # terms
    SHORT_MOVE = 128  # bytes, up to which a call of memcpy costs more than the copy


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
    cdef int64_t index, signs = 0, last = job.length - 1
    for index in job.index[begin:end]:
        signs |= index | (last - index)
    if signs < 0:
        for index in job.index[begin:end]:
            if not in_range(job, index):
                return


cdef int check_indices(str op, Picking* job, const View* index) except -1:
    """A write checks all of them first, so that a bad one leaves the table as it was."""
    cdef int64_t indices = extent(&index.layout)[1]
    parallel(check_range, job, indices, 0.2 * indices, 0)
    return report(op, job)


cdef inline void move(char* out, const char* source, int64_t size) noexcept nogil:
    if size == 4:
        (<int32_t*>out)[0] = (<int32_t*>source)[0]
    elif size == 8:
        (<int64_t*>out)[0] = (<int64_t*>source)[0]
    elif size == 2:
        (<int16_t*>out)[0] = (<int16_t*>source)[0]
    elif size == 1:
        out[0] = source[0]
    elif 16 <= size <= SHORT_MOVE:
        # The last part may overlap the one before it.
        while size > 16:
            size -= 16
            memcpy(out + size, source + size, 16)
        memcpy(out, source, 16)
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


cdef void gather_short_lines(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    """Each outer index has a few pieces, and single strides lead to all of them."""
    cdef Gathering* job = <Gathering*>data
    cdef Picking sizes = job.picking
    cdef int64_t index, spacing = job.indexed.strides[0] * sizes.width, drift = job.outer.strides[0] * sizes.width
    cdef int64_t outer, place, piece = job.piece
    cdef char* picked = sizes.picked + begin * sizes.count * piece
    for outer in range(begin, end):
        for place in range(sizes.count):
            index = sizes.index[outer * sizes.steps[0] + place * sizes.steps[1]]
            if <uint64_t>index >= <uint64_t>sizes.length:
                in_range(&job.picking, index)
                return
            move(picked, sizes.table + outer * drift + index * spacing, piece)
            picked += piece


cdef void gather_any(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Gathering* job = <Gathering*>data
    if job.back:
        # Writes to one place have one outer index, so they keep their order.
        begin, end = begin * job.picking.count * job.row, end * job.picking.count * job.row
    if job.indexed.ndim > 1 or (job.piece != 4 and job.piece != 8):
        gather_pieces(job, begin, end, job.piece, job.back, job.indexed.ndim == 1)
    elif job.piece == 4 and job.back:
        gather_pieces(job, begin, end, 4, True, True)
    elif job.piece == 4:
        gather_pieces(job, begin, end, 4, False, True)
    elif job.back:
        gather_pieces(job, begin, end, 8, True, True)
    else:
        gather_pieces(job, begin, end, 8, False, True)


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
    cdef double cost = pieces + 0.15 * picked.layout.count
    cdef bint is_plain = job.row == job.outer.ndim == job.indexed.ndim == 1 and not back
    if is_plain and job.picking.count <= min(job.picking.outer, <int64_t>SHORT_LINE):
        parallel(gather_short_lines, &job, job.picking.outer, cost, 0)
    else:
        parallel(gather_any, &job, job.picking.outer if back else pieces, cost, 0)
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
            check_range(data, outer * job.steps[0], outer * job.steps[0] + job.count, NULL)
        job.loops.scatter_add(&part)


cdef void scatter_short_lines(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Picking* job = <Picking*>data
    cdef Scatter part
    cdef int64_t lines, together = ceil_div(BLOCK, job.length + 1)
    part.index_step, part.count, part.high = job.steps[1], job.count, job.length
    while begin < end:
        lines = min(together, end - begin)
        part.table = job.table + begin * job.length * job.width
        part.source, part.index = job.picked + begin * job.count * job.width, job.index + begin * job.steps[0]
        if job.clears:
            memset(part.table, 0, lines * job.length * job.width)
            check_range(data, begin * job.steps[0], (begin + lines - 1) * job.steps[0] + job.count, NULL)
        job.loops.scatter_lines(&part, lines, job.steps[0])
        begin += lines


cdef bint is_crowded(const Picking* job) except -1:
    """Where only some place may be, a vector of indices is counted through."""
    if not maybe_crowded(job.count, job.length):
        return False
    if surely_crowded(job.count, job.length) or job.steps[0] or not job.whole_rows:
        return True
    cdef vector[int16_t] terms = vector[int16_t](job.length)
    for place in range(job.count):
        index = min(<uint64_t>job.index[place], <uint64_t>job.length - 1)
        terms[index] += 1
        if terms[index] > CROWDED:
            return True
    return False


cdef int scatter_add(str op, const View* table, const View* picked, const View* index, bint clear) except -1:
    cdef Picking job = describe(table, picked, index, table.layout.shape.sizes[1])
    cdef Scalar zero = real_scalar(0)
    # Many lines are each cleared and checked just before use, so that they go through memory once.
    job.clears = clear and job.inner == 1 and job.outer >= MANY_LINES and picked.layout.count > 0
    if clear and not job.clears:
        cpu.fill(table, &zero)
    if picked.layout.count == 0:
        return 0
    if not job.clears:
        check_indices(op, &job, index)
    job.strip = STRIP if job.whole_rows else 1
    cdef double cost = job.outer * job.count + picked.layout.count * (0.25 if job.whole_rows else 2.0)
    cost += 0.1 * table.layout.count if job.clears else 0
    cdef int64_t strips = job.outer * ceil_div(job.inner, job.strip), totals = 0
    # Where there are too few strips, each thread takes the terms for a range of the table.
    job.ranges = ceil_div(threads_for(cost), strips) if job.inner >= 16 else 1
    if table.dtype == FLOAT32 and is_crowded(&job):
        totals = ceil_div(job.length, job.ranges) * min(job.strip, job.inner)
    cdef bint is_short = job.inner == 1 and job.count <= SHORT_LINE and not totals
    cdef Task task = scatter_short_lines if is_short else scatter_strips
    parallel(task, &job, strips * job.ranges, cost, 8 * totals)
    return report(op, &job)


cdef inline char* data_of(const View* view) noexcept:
    return <char*>NULL if view == NULL else view.data


cdef int merge(Merge* job, const View* whole, const View* index, int how, bint include_self) except -1:
    job.index, job.dtype, job.how, job.include_self = <int64_t*>index.data, whole.dtype, how, include_self
    job.length, job.count = whole.layout.shape.sizes[1], index.layout.shape.sizes[1]
    job.inner = whole.layout.shape.sizes[2]
    for d in range(3):
        job.steps[d] = index.layout.strides[d]
    if whole.layout.count == 0:
        return 0
    cdef bint is_exact = how >= LARGEST_TERM or (how == PRODUCT_OF_TERMS and job.dtype != FLOAT32)
    job.in_table = how == LAST_TERM or (include_self and is_exact and job.by_table == NULL)
    job.strip = min(<int64_t>STRIP if job.in_table else max(CELLS // job.length, 32), job.inner)
    cdef int64_t outer = whole.layout.shape.sizes[0], cells = 0 if job.in_table else job.length * job.strip
    cdef double cost = 2.0 * outer * job.count * job.inner + (whole.layout.count if cells else 0)
    cdef int64_t scratch = (24 if job.by_table else 16) * cells
    return parallel(merge_strips, job, outer * ceil_div(job.inner, job.strip), cost, scratch)


cdef int scatter_reduce(
    str op, const View* table, const View* picked, const View* index, int how, bint include_self
) except -1:
    cdef Picking bounds = describe(table, picked, index, table.layout.shape.sizes[1])
    check_indices(op, &bounds, index)
    cdef Merge job
    job.table, job.picked, job.by_table = table.data, picked.data, <char*>NULL
    return merge(&job, table, index, how, include_self)


cdef int scatter_gradient(
    const View* by_table, const View* by_picked, const View* table, const View* picked, const View* index, int how,
    bint include_self,
) except -1:
    cdef Merge job
    job.table, job.picked = data_of(table), data_of(picked)
    job.by_table, job.by_picked = by_table.data, data_of(by_picked)
    return merge(&job, by_table, index, how, include_self)


cdef int64_t count_true(const char* flags, int64_t count) noexcept:
    """Short runs are added up in bytes, many at a time."""
    cdef int64_t run, i, found = 0
    cdef unsigned char some
    for run in range(ceil_div(count, 240)):
        some = 0
        for i in range(run * 240, min(run * 240 + 240, count)):
            some += flags[i] != 0
        found += some
    return found


cdef int64_t list_true(const View* out, const View* mask) except -1:
    if out == NULL:
        return count_true(mask.data, mask.layout.count)
    if out.layout.count == 0:
        return 0
    cdef const char* flags = mask.data
    cdef int64_t* listed = <int64_t*>out.data
    cdef int64_t leading[MAX_DIMS]
    cdef int d, rank = 1 if out.layout.shape.ndim == 1 else mask.layout.shape.ndim
    cdef int64_t i, first, found = 0, wanted = out.layout.shape.sizes[0]
    cdef int64_t length = mask.layout.count if rank == 1 else mask.layout.shape.sizes[rank - 1]
    memset(leading, 0, 8 * rank)
    for _ in range(mask.layout.count // length):
        first = found
        for i in range(length):
            if found == wanted:
                break
            listed[found * rank + rank - 1] = i
            found += flags[i] != 0
        flags += length
        for d in range(rank - 1):
            for i in range(first, found):
                listed[i * rank + d] = leading[d]
        for d in range(rank - 2, -1, -1):
            leading[d] += 1
            if leading[d] < mask.layout.shape.sizes[d]:
                break
            leading[d] = 0
    # Shared memory can change behind our back.
    memset(listed + found * rank, 0, 8 * rank * (wanted - found))
    return found


cdef struct Wrapping:
    Picking bounds
    int64_t* out
    const int64_t* earlier


cdef void wrap_part(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Wrapping* job = <Wrapping*>data
    cdef int64_t i, value, signs = 0, length = job.bounds.length
    cdef int64_t* positions = job.out
    cdef const int64_t* given = job.bounds.index
    for i in range(begin, end):
        value = given[i] + (given[i] >> 63 & length)
        positions[i] = value
        signs |= value | (length - 1 - value)
    if signs < 0:
        job.bounds.failed = True
    given = job.earlier
    for i in range(begin, end if given != NULL else begin):
        positions[i] += given[i] * length


cdef int wrap_indices(str op, const View* out, const View* index, const View* earlier, int64_t length) except -1:
    cdef Wrapping job
    cdef int64_t value, count = out.layout.count
    job.out, job.earlier = <int64_t*>out.data, <int64_t*>data_of(earlier)
    job.bounds.index, job.bounds.length, job.bounds.failed = <int64_t*>index.data, length, False
    job.bounds.culprit = length
    parallel(wrap_part, &job, count, 0.4 * count, 0)
    for value in job.bounds.index[:count if job.bounds.failed else 0]:
        if not -length <= value < 0 and not in_range(&job.bounds, value):
            break
    return report(op, &job.bounds)


cpu.wrap_indices = wrap_indices
cpu.list_true = list_true
cpu.gather = gather
cpu.scatter_add = scatter_add
cpu.scatter_reduce = scatter_reduce
cpu.scatter_gradient = scatter_gradient
