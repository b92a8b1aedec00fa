"""Reductions over any dimensions. Chunks depend on the shape alone, and threads take whole chunks."""

from libc.stdint cimport int64_t

from ..backend cimport MAX_INPUTS, SUM, SUM_OF_MAGNITUDES, Map, Reduction, View, cpu
from ..dtypes cimport BOOL, FLOAT64, INT64, compute_dtype
from ..layout cimport DimMask, Shape, ceil_div, dim_bit, product
from ..streams cimport Stream, add_outer_dim, begin_stream, open_stream
from .blocks cimport BLOCK, LONG_ROW, Buffer, address, block_length, in_place, open_scalar, transfer
from .loops cimport LOOPS, OWN_LOOPS, FoldLoop, Loops, MapLoop
from .memory cimport Scratch, new_scratch
from .threads cimport parallel

from ..tables.formulas import ROWS

cdef int SQRT_KERNEL = ROWS["sqrt"].kernel, DIV_KERNEL = ROWS["div"].kernel

cdef enum:
    CHUNK = 16384  # elements
    MIN_CHUNK_ROWS = 256
    SHORT_LINE = 16
    MANY_ROWS = 64
    FEW = 8  # results, or units of work
    LINES = 64  # that a unit of work has at most

cdef int64_t ENDLESS = 1LL << 60


# The terms are read as (repeats, outer, rows, inner), of which the repeats and the rows are folded.
cdef struct Folding:
    Stream inputs[MAX_INPUTS]
    Stream out
    int count
    MapLoop formula  # makes the terms from the inputs; NULL takes the one input's elements
    const double* params
    int dtype  # in which the inputs are read
    int total_dtype
    FoldLoop fold, join  # of terms, and of totals
    int64_t repeats, outer, rows, inner, chunk_rows, lines
    double divisor
    bint root


cdef inline bint lies_ready(const Folding* job, int64_t position, int64_t n) noexcept nogil:
    return job.formula == NULL and in_place(&job.inputs[0], job.dtype, position, n)


cdef void fold_block(
    const Folding* job, char* totals, int64_t position, int64_t rows, int64_t columns, int64_t step, bint first
) noexcept nogil:
    """Fold consecutive terms, at most a block of them."""
    cdef const Loops* loops = OWN_LOOPS[job.dtype]
    cdef Buffer buffers[MAX_INPUTS + 1]
    cdef const char* blocks[MAX_INPUTS]
    cdef const Stream* stream
    cdef int64_t n = rows * columns
    cdef int i
    for i in range(job.count):
        stream = &job.inputs[i]
        if in_place(stream, job.dtype, position, n):
            blocks[i] = address(stream, position)
        else:
            blocks[i] = <char*>&buffers[i]
            transfer(stream, position, n, <char*>&buffers[i], loops.itemsize, loops.load[stream.dtype], False)
    if job.formula != NULL:
        job.formula(<char*>&buffers[<int>MAX_INPUTS], blocks, job.params, n)
        blocks[0] = <char*>&buffers[<int>MAX_INPUTS]
    job.fold(totals, blocks[0], rows, columns, step, first)


cdef void fold_rows(
    const Folding* job, char* totals, int64_t position, int64_t rows, int64_t columns, bint first
) noexcept nogil:
    cdef int64_t taken, done = 0, step = job.inner if job.inner > 1 else 0
    cdef Buffer wide
    if 1 < job.inner < SHORT_LINE and rows >= MANY_ROWS and lies_ready(job, position, rows * columns):
        # Short rows fill no vector, so several are taken as one.
        taken = rows // SHORT_LINE
        job.fold(<char*>&wide, address(&job.inputs[0], position), taken, SHORT_LINE * step, SHORT_LINE * step, True)
        job.join(totals, <char*>&wide, SHORT_LINE, columns, step, first)
        done = taken * SHORT_LINE
    elif lies_ready(job, position, (rows - 1) * job.inner + columns):
        job.fold(totals, address(&job.inputs[0], position), rows, columns, step, first)
        return
    while done < rows:
        taken = min(rows - done, block_length(OWN_LOOPS[job.dtype]) // columns if columns == job.inner else 1)
        fold_block(job, totals, position + done * job.inner, taken, columns, step, first and done == 0)
        done += taken


cdef void fold_lines(const Folding* job, double* totals, int64_t line, int64_t count, bint first) noexcept nogil:
    """Fold whole lines, as many at a time as the layout allows."""
    cdef int64_t done = 0, n = job.rows, together = block_length(OWN_LOOPS[job.dtype]) // n
    if lies_ready(job, line * n, count * n):
        job.fold(<char*>totals, address(&job.inputs[0], line * n), n, count, 0, first)
    elif together < 2 or (n >= LONG_ROW and lies_ready(job, line * n, n)):
        for done in range(count):
            fold_rows(job, <char*>(totals + done), (line + done) * n, n, 1, first)
    else:
        while done < count:
            fold_block(job, <char*>(totals + done), (line + done) * n, n, min(together, count - done), 0, first)
            done += together


cdef inline void finish(double* totals, int64_t count, double divisor, bint root) noexcept nogil:
    cdef const char* operands[2]
    operands[0], operands[1] = <char*>totals, <char*>&divisor
    if divisor != 1:
        LOOPS[<int>FLOAT64].map_by_value[DIV_KERNEL](<char*>totals, operands, NULL, count)
    if root:
        LOOPS[<int>FLOAT64].map[SQRT_KERNEL](<char*>totals, operands, NULL, count)


cdef void fold_units(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Folding* job = <Folding*>data
    cdef Buffer buffer
    cdef double* totals = buffer.values
    cdef int64_t chunks = ceil_div(job.rows, job.chunk_rows), strips = ceil_div(job.inner, BLOCK)
    cdef int64_t unit, line, row, column, count, position, j
    for unit in range(begin, end):
        if job.lines:
            position = unit * job.lines
            count = min(job.lines, job.outer - position)
            for j in range(job.repeats):
                fold_lines(job, totals, j * job.outer + position, count, j == 0)
        else:
            line = unit // strips
            row = line % chunks * job.chunk_rows
            column = unit % strips * BLOCK
            position = line * job.inner + column
            count = min(<int64_t>BLOCK, job.inner - column)
            fold_rows(
                job, <char*>totals, (line // chunks * job.rows + row) * job.inner + column,
                min(job.chunk_rows, job.rows - row), count, True,
            )
        finish(totals, count, job.divisor, job.root)
        transfer(&job.out, position, count, <char*>totals, 8, LOOPS[job.total_dtype].store[job.out.dtype], True)


cdef inline int total_dtype(int dtype) noexcept nogil:
    return INT64 if compute_dtype(dtype) == INT64 else FLOAT64


cdef inline Reduction of_partials(Reduction kind) noexcept nogil:
    return SUM if kind <= SUM_OF_MAGNITUDES else kind


cdef int fold_all(Folding* job, Reduction kind) except -1:
    cdef int64_t chunks = max(1, job.rows // max(CHUNK // job.inner, <int64_t>MIN_CHUNK_ROWS))
    job.chunk_rows = ceil_div(job.rows, chunks)
    chunks = ceil_div(job.rows, job.chunk_rows)
    job.lines = min(ceil_div(CHUNK, job.rows), <int64_t>LINES) if job.inner == 1 and chunks == 1 else 0
    if job.repeats > 1:
        job.lines = min(job.lines, ceil_div(job.outer, FEW))
    cdef int64_t runs = job.outer * chunks * ceil_div(job.inner, BLOCK)
    cdef double cost = (0.15 if job.formula == NULL else 0.4) * job.outer * job.rows * job.inner + 5.0 * runs
    cost *= job.repeats
    if chunks == 1:
        return parallel(fold_units, job, ceil_div(runs, job.lines) if job.lines else runs, cost, 0)

    # Each chunk leaves a partial total, and those are folded in turn.
    cdef Buffer few
    cdef int64_t count = job.outer * chunks * job.inner
    cdef Scratch many = new_scratch(8 * count) if count > BLOCK else None
    cdef Folding second
    begin_folding(&second, of_partials(kind), job.total_dtype, job.divisor, job.root)
    second.out = job.out
    second.outer, second.rows, second.inner = job.outer, chunks, job.inner
    begin_stream(&job.out, <char*>&few if many is None else many.data, job.total_dtype)
    add_outer_dim(&job.out, count, 1)
    second.inputs[0] = job.out
    job.divisor, job.root = 1, False
    parallel(fold_units, job, runs, cost, 0)
    return fold_all(&second, of_partials(kind))


cdef void begin_folding(Folding* job, Reduction kind, int dtype, double divisor, bint root) noexcept nogil:
    """For terms of this dtype."""
    job.dtype = dtype if OWN_LOOPS[dtype].fold[<int>kind] != NULL else compute_dtype(dtype)
    job.total_dtype = total_dtype(dtype)
    job.fold = OWN_LOOPS[job.dtype].fold[<int>kind]
    job.join = LOOPS[job.total_dtype].fold[<int>of_partials(kind)]
    job.formula = NULL
    job.count = job.repeats = 1
    job.divisor, job.root = divisor, root


cdef void open_terms(Folding* job, int index, const View* view, DimMask mask, int64_t results) noexcept:
    """Order the dimensions as (repeats, outer, rows, inner)."""
    cdef Stream* stream = &job.inputs[index]
    cdef const Shape* shape = &view.layout.shape
    cdef int d, last = shape.ndim - 1, start = shape.ndim
    job.repeats = job.outer = job.rows = job.inner = 1
    begin_stream(stream, view.data, view.dtype)
    # Short lines are gathered side by side, and folded as columns.
    cdef bint gathers = mask >> max(last, 0) & 1 and view.layout.count < SHORT_LINE * results
    while last >= 0 and (shape.sizes[last] == 1 or not mask >> last & 1 or gathers):
        if not mask >> last & 1:
            add_outer_dim(stream, shape.sizes[last], view.layout.strides[last])
            job.inner *= shape.sizes[last]
        last -= 1
    # Lines of a moderate length are folded where they lie, and the folded dimensions before them are repeats.
    while start and mask >> (start - 1) & 1:
        start -= 1
    if results < FEW or not 2 * SHORT_LINE <= product(shape, start, shape.ndim) <= CHUNK:
        start = 0
    for d in range(shape.ndim - 1, start - 1, -1):
        if mask >> d & 1:
            add_outer_dim(stream, shape.sizes[d], view.layout.strides[d])
            job.rows *= shape.sizes[d]
    for d in range(last, -1, -1):
        if not mask >> d & 1:
            add_outer_dim(stream, shape.sizes[d], view.layout.strides[d])
            job.outer *= shape.sizes[d]
    for d in range(start - 1, -1, -1):
        if mask >> d & 1:
            add_outer_dim(stream, shape.sizes[d], view.layout.strides[d])
            job.repeats *= shape.sizes[d]


cdef int fold_views(Folding* job, Reduction kind, const View* out, const View** inputs, DimMask mask) except -1:
    cdef int i
    open_stream(&job.out, out, &out.layout.shape)
    for i in range(job.count):
        if inputs[i] != NULL:
            open_terms(job, i, inputs[i], mask, out.layout.count)
    return fold_all(job, kind)


cdef inline bint fold_one_block(
    Reduction kind, const View* out, const View* source, DimMask mask, double divisor, bint root
) noexcept:
    """The fast path: a small contiguous source, of which the first or the last dimensions are folded."""
    cdef FoldLoop fold = OWN_LOOPS[source.dtype].fold[<int>kind]
    if source.layout.count > BLOCK or fold == NULL or not (source.layout.contiguous and out.layout.contiguous):
        return False
    cdef DimMask kept = mask ^ (dim_bit(source.layout.shape.ndim) - 1)
    cdef int64_t results = out.layout.count, rows = source.layout.count // results
    cdef bint lines = results == 1 or kept & (kept + 1) == 0
    if not lines and (mask & (mask + 1) or rows >= MANY_ROWS):
        return False
    cdef Buffer totals
    fold(<char*>&totals, source.data, rows, results, 0 if lines else results, True)
    finish(totals.values, results, divisor, root)
    LOOPS[total_dtype(source.dtype)].store[out.dtype](out.data, 1, <char*>&totals, 1, results)
    return True


cdef int reduce(Reduction kind, const View* out, const View* source, int mask, double divisor, bint root) except -1:
    if out.layout.count == 0 or fold_one_block(kind, out, source, <unsigned>mask, divisor, root):
        return 0
    cdef Folding job
    begin_folding(&job, kind, source.dtype, divisor, root)
    return fold_views(&job, kind, out, &source, <unsigned>mask)


cdef int reduce_map(Reduction kind, const Map* terms, int mask, double divisor, bint root) except -1:
    if terms.out.layout.count == 0:
        return 0
    cdef Folding job
    cdef int i
    begin_folding(&job, kind, BOOL if terms.predicate else terms.dtype, divisor, root)
    job.dtype, job.count = terms.dtype, terms.count
    job.params = &terms.params[0]
    job.formula = LOOPS[terms.dtype].map[terms.kernel]
    for i in range(terms.count):
        if terms.inputs[i] == NULL:
            open_scalar(&job.inputs[i], &terms.scalars[i], terms.inputs[0].layout.count)
    return fold_views(&job, kind, terms.out, <const View**>terms.inputs, <unsigned>mask)


cdef struct LinePlan:
    Reduction kind
    Map terms
    int64_t length
    double divisor
    bint root


cdef bytearray plan_lines(Reduction kind, const Map* terms, int64_t length, double divisor, bint root):
    """For `fold_some_lines`, if lines of this length are folded each in one piece; else None.

    All is contiguous and of one dtype. A kernel of -1 takes the one input's elements.
    """
    cdef LinePlan plan = LinePlan(kind, terms[0], length, divisor, root)
    return bytearray((<char*>&plan)[:sizeof(plan)]) if SHORT_LINE <= length <= CHUNK else None


cdef void fold_some_lines(const void* data, char** operands, int64_t count) noexcept nogil:
    """The operands are the result and then the inputs."""
    cdef const LinePlan* plan = <LinePlan*>data
    cdef const Map* terms = &plan.terms
    cdef Folding job
    cdef int i
    begin_folding(&job, plan.kind, terms.dtype, plan.divisor, plan.root)
    job.count = terms.count
    job.params = &terms.params[0]
    if terms.kernel >= 0:
        job.formula = LOOPS[terms.dtype].map[terms.kernel]
    job.outer, job.rows, job.chunk_rows, job.inner, job.lines = count, plan.length, plan.length, 1, LINES
    for i in range(terms.count):
        if terms.inputs[i] == NULL:
            open_scalar(&job.inputs[i], &terms.scalars[i], ENDLESS)
        else:
            begin_stream(&job.inputs[i], operands[i + 1], terms.dtype)
            add_outer_dim(&job.inputs[i], ENDLESS, 1)
    begin_stream(&job.out, operands[0], terms.dtype)
    add_outer_dim(&job.out, ENDLESS, 1)
    fold_units(&job, 0, ceil_div(count, job.lines), NULL)


cdef struct Screening:
    const View* view
    bint finite  # threads only ever clear it


cdef void screen(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Screening* job = <Screening*>data
    cdef Loops* loops = LOOPS[job.view.dtype]
    if not loops.all_finite(job.view.data + begin * loops.itemsize, end - begin):
        job.finite = False


cdef bint all_finite(const View* view) except -1:
    if view.layout.count <= CHUNK:
        return LOOPS[view.dtype].all_finite(view.data, view.layout.count)
    cdef Screening job = Screening(view, True)
    parallel(screen, &job, view.layout.count, 0.15 * view.layout.count, 0)
    return job.finite


cpu.reduce = reduce
cpu.reduce_map = reduce_map
cpu.all_finite = all_finite
