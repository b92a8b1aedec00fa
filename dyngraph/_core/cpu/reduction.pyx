"""Reductions over any dimensions. Chunks depend on the shape alone, and threads take whole chunks."""

from libc.math cimport sqrt
from libc.stdint cimport int64_t

from ..backend cimport SUM, SUM_OF_MAGNITUDES, Reduction, View, cpu
from ..dtypes cimport FLOAT64, INT64, compute_dtype
from ..layout cimport ceil_div
from ..streams cimport Stream, add_outer_dim, begin_stream, open_stream
from .blocks cimport BLOCK, address, in_place, transfer
from .loops cimport LOOPS, FoldLoop, Loops
from .memory cimport Scratch, new_scratch
from .threads cimport parallel

cdef enum:
    CHUNK = 16384  # elements
    MIN_CHUNK_ROWS = 256
    SHORT_LINE = 16


# The source is read as (outer, rows, inner), and the rows are folded.
cdef struct Folding:
    Stream source, out
    Reduction kind
    int64_t outer, rows, inner, chunk_rows
    double divisor
    bint root


cdef void fold_rows(const Folding* job, char* totals, int64_t position, int64_t rows, int64_t columns) noexcept nogil:
    cdef int dtype = compute_dtype(job.source.dtype)
    cdef Loops* loops = LOOPS[dtype]
    cdef FoldLoop fold = loops.fold[<int>job.kind]
    cdef double buffer[BLOCK]
    cdef const char* block
    cdef int64_t taken, n, done = 0
    if (columns > 1 or job.inner == 1) and in_place(&job.source, dtype, position, (rows - 1) * job.inner + columns):
        fold(totals, address(&job.source, position), rows, columns, job.inner, True)
        return
    while done < rows:
        taken = min(rows - done, BLOCK // columns if columns == job.inner else 1)
        n = taken * columns
        block = <char*>buffer
        if in_place(&job.source, dtype, position, n):
            block = address(&job.source, position)
        else:
            transfer(&job.source, position, n, <char*>buffer, loops.itemsize, loops.load[job.source.dtype], False)
        fold(totals, block, taken, columns, columns, done == 0)
        position += taken * job.inner
        done += taken


cdef void fold_chunks(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Folding* job = <Folding*>data
    cdef Loops* wide = LOOPS[<int>INT64 if compute_dtype(job.source.dtype) == INT64 else <int>FLOAT64]
    cdef double totals[BLOCK]
    cdef int64_t chunks = ceil_div(job.rows, job.chunk_rows), strips = ceil_div(job.inner, BLOCK)
    cdef int64_t unit, line, row, column, columns, j
    for unit in range(begin, end):
        line = unit // strips
        row = line % chunks * job.chunk_rows
        column = unit % strips * BLOCK
        columns = min(<int64_t>BLOCK, job.inner - column)
        fold_rows(
            job, <char*>totals, (line // chunks * job.rows + row) * job.inner + column,
            min(job.chunk_rows, job.rows - row), columns,
        )
        if job.divisor != 1 or job.root:
            for j in range(columns):
                totals[j] = sqrt(totals[j] / job.divisor) if job.root else totals[j] / job.divisor
        transfer(&job.out, line * job.inner + column, columns, <char*>totals, 8, wide.store[job.out.dtype], True)


cdef int fold_all(Folding job) except -1:
    cdef int64_t chunks = max(1, job.rows // max(CHUNK // job.inner, <int64_t>MIN_CHUNK_ROWS))
    job.chunk_rows = ceil_div(job.rows, chunks)
    chunks = ceil_div(job.rows, job.chunk_rows)
    cdef int64_t units = job.outer * chunks * ceil_div(job.inner, BLOCK)
    cdef double cost = 0.15 * job.outer * job.rows * job.inner + 15.0 * units
    if chunks == 1:
        return parallel(fold_chunks, &job, units, cost, 0)

    # Each chunk leaves a partial total, and those are folded in turn.
    cdef Scratch partials = new_scratch(8 * job.outer * chunks * job.inner)
    cdef Folding first = job
    begin_stream(&first.out, partials.data, INT64 if compute_dtype(job.source.dtype) == INT64 else FLOAT64)
    add_outer_dim(&first.out, job.outer * chunks * job.inner, 1)
    first.divisor = 1
    first.root = False
    parallel(fold_chunks, &first, units, cost, 0)
    job.source = first.out
    job.rows = chunks
    if job.kind <= SUM_OF_MAGNITUDES:
        job.kind = SUM
    return fold_all(job)


cdef int reduce(Reduction kind, const View* out, const View* source, int mask, double divisor, bint root) except -1:
    if out.layout.count == 0:
        return 0
    cdef Folding job
    cdef const int64_t* sizes = &source.layout.shape.sizes[0]
    cdef int d, last = source.layout.shape.ndim - 1
    job.kind = kind
    job.divisor = divisor
    job.root = root
    job.outer = job.rows = job.inner = 1
    open_stream(&job.out, out, &out.layout.shape)
    begin_stream(&job.source, source.data, source.dtype)
    # Short lines are gathered side by side, and folded as columns.
    cdef bint gathers = mask >> max(last, 0) & 1 and source.layout.count < SHORT_LINE * out.layout.count
    while last >= 0 and (sizes[last] == 1 or not mask >> last & 1 or gathers):
        if not mask >> last & 1:
            add_outer_dim(&job.source, sizes[last], source.layout.strides[last])
            job.inner *= sizes[last]
        last -= 1
    for d in range(source.layout.shape.ndim - 1, -1, -1):
        if mask >> d & 1:
            add_outer_dim(&job.source, sizes[d], source.layout.strides[d])
            job.rows *= sizes[d]
    for d in range(last, -1, -1):
        if not mask >> d & 1:
            add_outer_dim(&job.source, sizes[d], source.layout.strides[d])
            job.outer *= sizes[d]
    return fold_all(job)


cdef bint all_finite(const View* view) except -1:
    return LOOPS[view.dtype].all_finite(view.data, view.layout.count)


cpu.reduce = reduce
cpu.all_finite = all_finite
