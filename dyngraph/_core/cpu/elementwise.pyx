"""Pointwise kernels, copies and fills."""

from libc.stdint cimport int64_t

from ..backend cimport MAX_INPUTS, Map, View, cpu
from ..dtypes cimport BOOL, FLOAT_CATEGORY, INT64, UINT8, Scalar, category, itemsize, promote
from ..layout cimport broadcast_stride, ceil_div, set_dense
from ..streams cimport Stream, add_outer_dim, begin_stream, open_stream, scalar_source
from .blocks cimport BLOCK, LONG_ROW, Buffer, address, block_length, in_place, left_in_row, open_scalar, transfer
from .loops cimport OWN_LOOPS, Loops, MapLoop
from .memory cimport Scratch, new_scratch
from .threads cimport parallel

from ..tables.formulas import ROWS

cdef int ADD_KERNEL = ROWS["add"].kernel, MUL_KERNEL = ROWS["mul"].kernel

cdef enum:
    SQUARE = 64  # the side of the pieces in which a transposition goes through the cache
    PART = 256  # elements of a row that meet one broadcast value at a time

cdef double COST = 0.25  # of an element


cdef struct Pass:
    MapLoop loop  # NULL copies the one input
    MapLoop by_value  # may be NULL
    const double* params
    int dtype
    int result_dtype
    int count
    bint unbuffered  # nothing goes through a block
    int64_t elements, row_length
    Stream out
    Stream inputs[MAX_INPUTS]


cdef inline int64_t cut_at_row(const Stream* stream, int64_t position, int64_t n) noexcept nogil:
    return min(n, left_in_row(stream, position)) if stream.sizes[0] >= LONG_ROW else n


cdef inline int64_t evenly_apart(const Stream* stream, int64_t row, int64_t length, int64_t* step) noexcept nogil:
    """How many rows of that length, from this one on, lie a constant step apart. That is in bytes."""
    if stream.sizes[0] > length:
        step[0] = length * stream.strides[0] * itemsize(stream.dtype)
        return left_in_row(stream, row * length) // length
    step[0] = stream.strides[1] * itemsize(stream.dtype)
    return stream.sizes[1] - row % stream.sizes[1]


cdef inline void run_row(const Pass* job, char* result, const char** rows) noexcept nogil:
    """An operand that is one value fills only a short block, for all parts of the row."""
    cdef Loops* loops = OWN_LOOPS[job.dtype]
    cdef Buffer buffers[MAX_INPUTS]
    cdef const char* blocks[MAX_INPUTS]
    cdef int64_t n, done = 0, length = job.row_length, size = loops.itemsize
    cdef int i
    cdef bint by_value = job.by_value != NULL and job.inputs[0].strides[0] != 0 and job.inputs[1].strides[0] == 0
    if by_value and job.inputs[1].dtype == job.dtype:
        job.by_value(result, rows, job.params, length)
        return
    for i in range(job.count):
        blocks[i] = rows[i]
        if job.inputs[i].strides[0] == 0:
            blocks[i] = <char*>&buffers[i]
            n = 1 if by_value else min(<int64_t>PART, length)
            loops.load[job.inputs[i].dtype](<char*>blocks[i], 1, rows[i], 0, n)
    if by_value:
        job.by_value(result, blocks, job.params, length)
        return
    while done < length:
        # The first part ends where the result is aligned to the cache's lines.
        n = min(PART - <int64_t>(<size_t>result % 64) // size, length - done)
        job.loop(result, blocks, job.params, n)
        for i in range(job.count):
            blocks[i] += n * size * job.inputs[i].strides[0]
        result += n * size
        done += n


cdef void run_rows(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    """A pass in which each operand's row lies ready, or is one value."""
    cdef const Pass* job = <Pass*>data
    cdef const char* rows[MAX_INPUTS]
    cdef int64_t steps[MAX_INPUTS]
    cdef int64_t count, result_step, length = job.row_length
    cdef int i
    while begin < end:
        result = address(&job.out, begin * length)
        count = min(end - begin, evenly_apart(&job.out, begin, length, &result_step))
        for i in range(job.count):
            rows[i] = address(&job.inputs[i], begin * length)
            count = min(count, evenly_apart(&job.inputs[i], begin, length, &steps[i]))
        for _ in range(count):
            run_row(job, result, rows)
            result += result_step
            for i in range(job.count):
                rows[i] += steps[i]
        begin += count


cdef bint has_ready_rows(Pass* job) noexcept:
    cdef const Stream* stream
    cdef bint constant = False
    job.row_length = job.out.sizes[0]
    for i in range(job.count):
        stream = &job.inputs[i]
        job.row_length = min(job.row_length, stream.sizes[0])
        constant |= stream.strides[0] == 0 and stream.ndim > 1
        if stream.strides[0] != 0 and not in_place(stream, job.dtype, 0, 1):
            return False
    cdef bint long_rows = job.row_length >= (32 if job.by_value else 2 * PART)
    return constant and long_rows and job.result_dtype == job.dtype and in_place(&job.out, job.dtype, 0, 1)


cdef void run_pass(void* data, int64_t first, int64_t last, char* scratch) noexcept nogil:
    cdef const Pass* job = <Pass*>data
    cdef const Stream* stream
    cdef Loops* loops = OWN_LOOPS[job.dtype]
    cdef Loops* results = OWN_LOOPS[job.result_dtype]
    cdef Buffer buffers[MAX_INPUTS + 1]
    cdef const char* blocks[MAX_INPUTS]
    cdef char* result
    cdef int64_t n, position = first * BLOCK, end = min(last * BLOCK, job.elements), block = block_length(loops)
    cdef int i
    cdef bint direct
    if job.unbuffered:
        block = end
    while position < end:
        n = cut_at_row(&job.out, position, min(block, end - position))
        for i in range(job.count):
            n = cut_at_row(&job.inputs[i], position, n)
        direct = in_place(&job.out, job.result_dtype, position, n)
        result = address(&job.out, position) if direct else <char*>&buffers[<int>MAX_INPUTS]
        for i in range(job.count):
            stream = &job.inputs[i]
            blocks[i] = result if direct and job.loop == NULL else <char*>&buffers[i]
            if in_place(stream, job.dtype, position, n):
                blocks[i] = address(stream, position)
            elif stream.ndim > 1 or stream.strides[0] != 0 or blocks[i] == result:
                transfer(stream, position, n, <char*>blocks[i], loops.itemsize, loops.load[stream.dtype], False)
            elif position == first * BLOCK:
                # One value throughout: its block is filled once.
                loops.load[stream.dtype](<char*>blocks[i], 1, stream.data, 0, min(block, end - position))
        if job.loop != NULL:
            job.loop(result, blocks, job.params, n)
        elif not direct:
            result = <char*>blocks[0]
        elif blocks[0] != result:
            loops.load[job.dtype](result, 1, blocks[0], 1, n)
        if not direct:
            transfer(&job.out, position, n, result, results.itemsize, results.store[job.out.dtype], True)
        position += n


cdef int launch(Pass* job, const View* out) except -1:
    job.elements = out.layout.count
    open_stream(&job.out, out, &out.layout.shape)
    job.unbuffered = in_place(&job.out, job.result_dtype, 0, job.elements)
    for i in range(job.count):
        job.unbuffered &= job.loop == NULL or in_place(&job.inputs[i], job.dtype, 0, job.elements)
    if job.loop != NULL and job.elements and has_ready_rows(job) and job.elements >= 16 * job.row_length:
        return parallel(run_rows, job, job.elements // job.row_length, job.elements * COST, 0)
    return parallel(run_pass, job, ceil_div(job.elements, BLOCK), job.elements * COST, 0)


cdef inline bint map_one_block(const Map* job) noexcept:
    """The fast path: one block of scalars and of contiguous operands that have the result's size and dtype."""
    cdef Loops* loops = OWN_LOOPS[job.dtype]
    cdef Buffer buffers[MAX_INPUTS]
    cdef const char* blocks[MAX_INPUTS]
    cdef const View* view = job.out
    cdef MapLoop loop = loops.map[job.kernel]
    cdef int64_t n = view.layout.count
    cdef int i
    if n > block_length(loops) or not view.layout.contiguous or view.dtype != (BOOL if job.predicate else job.dtype):
        return False
    for i in range(job.count):
        view = job.inputs[i]
        if view == NULL:
            source, dtype = scalar_source(&job.scalars[i])
            if i == 1 and loops.map_by_value != NULL and loops.map_by_value[job.kernel] != NULL:
                loop = loops.map_by_value[job.kernel]
                loops.load[dtype](<char*>&buffers[i], 1, source, 1, 1)
            else:
                loops.load[dtype](<char*>&buffers[i], 1, source, 0, n)
            blocks[i] = <char*>&buffers[i]
        elif view.layout.count == n and view.layout.contiguous and view.dtype == job.dtype:
            blocks[i] = view.data
        else:
            return False
    loop(job.out.data, blocks, job.params, n)
    return True


cdef inline bint is_transposed(const View* view) noexcept:
    """Whether copying it in squares first is cheaper than gathering its rows from far-apart elements."""
    cdef int d, last = view.layout.shape.ndim - 1
    if view.layout.count < 4 * BLOCK or view.layout.strides[last] < 8 or view.layout.shape.sizes[last] < 8:
        return False
    for d in range(last):
        if view.layout.strides[d] == 1 and view.layout.shape.sizes[d] >= 8:
            return True
    return False


cdef bint holds(int dtype, int64_t number) noexcept:
    cdef int64_t stored, loaded
    OWN_LOOPS[<int>INT64].store[dtype](<char*>&stored, 1, <char*>&number, 1, 1)
    OWN_LOOPS[<int>INT64].load[dtype](<char*>&loaded, 1, <char*>&stored, 1, 1)
    return loaded == number


cdef int narrowest_dtype(const Map* job) noexcept:
    """Bools and small integers are not converted, if they have the kernel's loop and all the operands fit."""
    cdef int i, dtype = BOOL if job.predicate else job.out.dtype
    for i in range(job.count):
        if job.inputs[i] != NULL:
            dtype = promote(dtype, job.inputs[i].dtype)
    if category(dtype) >= FLOAT_CATEGORY or OWN_LOOPS[dtype].map[job.kernel] == NULL:
        return job.dtype
    for i in range(job.count):
        if job.inputs[i] == NULL and not (
            job.dtype == INT64 and category(job.scalars[i].dtype) < FLOAT_CATEGORY
            and holds(dtype, job.scalars[i].whole)
        ):
            return job.dtype
    return dtype if job.dtype == INT64 or dtype == BOOL else job.dtype


cdef int map_elements(const Map* job) except -1:
    if map_one_block(job):
        return 0
    cdef Map narrow
    cdef int dtype = narrowest_dtype(job)
    if dtype != job.dtype:
        narrow = job[0]
        narrow.dtype = dtype
        job = &narrow
        if map_one_block(job):
            return 0
    cdef Pass general
    cdef View straightened
    cdef list memory = None
    cdef int i
    general.loop = OWN_LOOPS[job.dtype].map[job.kernel]
    general.by_value = NULL
    if OWN_LOOPS[job.dtype].map_by_value != NULL:
        general.by_value = OWN_LOOPS[job.dtype].map_by_value[job.kernel]
    general.params = &job.params[0]
    general.dtype = job.dtype
    general.result_dtype = BOOL if job.predicate else job.dtype
    general.count = job.count
    for i in range(job.count):
        if job.inputs[i] == NULL:
            open_scalar(&general.inputs[i], &job.scalars[i], job.out.layout.count)
        elif is_transposed(job.inputs[i]):
            straightened = job.inputs[i][0]
            memory = [new_scratch(straightened.layout.count * itemsize(straightened.dtype)), memory]
            straightened.data = (<Scratch>memory[0]).data
            set_dense(&straightened.layout, &straightened.layout.shape)
            copy(&straightened, job.inputs[i])
            open_stream(&general.inputs[i], &straightened, &job.out.layout.shape)
        else:
            open_stream(&general.inputs[i], job.inputs[i], &job.out.layout.shape)
    if job.kernel in (ADD_KERNEL, MUL_KERNEL) and general.inputs[0].strides[0] == 0:
        # `by_value` wants the value second. Both kernels are symmetric to the bit, for complex numbers too.
        general.inputs[0], general.inputs[1] = general.inputs[1], general.inputs[0]
    return launch(&general, job.out)


cdef int launch_copy(Pass* job, const View* out) except -1:
    job.loop = NULL
    job.dtype = job.result_dtype = out.dtype
    job.count = 1
    return launch(job, out)


# A copy as a batch of matrices. Between dtypes, each piece goes through the scratch.
cdef struct Matrices:
    Loops* loops  # of the source
    Stream out, source  # over the batch
    int64_t rows, columns, out_row, source_row, source_column
    int64_t piece_rows, piece_columns


cdef void copy_pieces(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Matrices* job = <Matrices*>data
    cdef int64_t across = ceil_div(job.columns, job.piece_columns), down = ceil_div(job.rows, job.piece_rows)
    cdef int64_t piece, matrix, row, column, rows, columns, width = job.loops.itemsize, size = itemsize(job.out.dtype)
    for piece in range(begin, end):
        matrix = piece // (across * down)
        row, column = piece // across % down * job.piece_rows, piece % across * job.piece_columns
        rows, columns = min(job.piece_rows, job.rows - row), min(job.piece_columns, job.columns - column)
        out = address(&job.out, matrix) + (row * job.out_row + column) * size
        source = address(&job.source, matrix) + (row * job.source_row + column * job.source_column) * width
        if job.out.dtype == job.source.dtype:
            job.loops.copy_matrix(out, job.out_row, 1, source, job.source_row, job.source_column, rows, columns)
            continue
        job.loops.copy_matrix(scratch, columns, 1, source, job.source_row, job.source_column, rows, columns)
        for row in range(rows):
            job.loops.store[job.out.dtype](out, 1, scratch + row * columns * width, 1, columns)
            out += job.out_row * size


cdef bint copy_as_matrices(const View* out, const View* source) except -1:
    """Copy runs of rows, or a transposition, if the layouts are of that kind."""
    cdef Matrices job
    cdef int d, ndim = out.layout.shape.ndim, row_dim = ndim - 2, inmost = ndim - 2
    if ndim < 2 or out.layout.strides[ndim - 1] != 1 or out.layout.shape.sizes[ndim - 1] < 2:
        return False
    job.source_column = broadcast_stride(&source.layout, ndim - 1, ndim)
    job.piece_columns = 4 * BLOCK if job.source_column == 1 else SQUARE
    if job.source_column != 1:
        while row_dim >= 0 and broadcast_stride(&source.layout, row_dim, ndim) != 1:
            row_dim -= 1
        if row_dim < 0 or job.source_column == 0:
            return False
    job.columns = out.layout.shape.sizes[ndim - 1]
    # Runs that follow each other on both sides are one.
    while job.source_column == 1 and row_dim and (
        out.layout.strides[row_dim] == job.columns == broadcast_stride(&source.layout, row_dim, ndim)
    ):
        job.columns *= out.layout.shape.sizes[row_dim]
        inmost = row_dim = row_dim - 1
    job.loops = OWN_LOOPS[source.dtype]
    job.rows = out.layout.shape.sizes[row_dim]
    job.piece_rows = max(<int64_t>SQUARE, BLOCK // job.columns)
    job.out_row = out.layout.strides[row_dim]
    job.source_row = broadcast_stride(&source.layout, row_dim, ndim)
    begin_stream(&job.out, out.data, out.dtype)
    begin_stream(&job.source, source.data, source.dtype)
    for d in range(inmost, -1, -1):
        if d != row_dim:
            add_outer_dim(&job.out, out.layout.shape.sizes[d], out.layout.strides[d])
            add_outer_dim(&job.source, out.layout.shape.sizes[d], broadcast_stride(&source.layout, d, ndim))
    cdef int64_t matrices = out.layout.count // (job.rows * job.columns)
    cdef int64_t pieces = matrices * ceil_div(job.rows, job.piece_rows) * ceil_div(job.columns, job.piece_columns)
    cdef int64_t scratch = 0 if out.dtype == source.dtype else SQUARE * SQUARE * job.loops.itemsize
    parallel(copy_pieces, &job, pieces, out.layout.count * COST, scratch)
    return True


cdef struct Bytes:
    char* out
    const char* source


cdef void copy_bytes(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Bytes* job = <Bytes*>data
    OWN_LOOPS[<int>UINT8].load[<int>UINT8](job.out + begin, 1, job.source + begin, 1, end - begin)


cdef int copy(const View* out, const View* source) except -1:
    cdef Pass job
    cdef Bytes plain = Bytes(out.data, source.data)
    cdef int64_t count = out.layout.count
    if count == 0:
        return 0
    if out.dtype == source.dtype:
        if out.layout.contiguous and source.layout.contiguous and count == source.layout.count:
            if out.data != source.data:
                parallel(copy_bytes, &plain, count * itemsize(out.dtype), count * COST / 2, 0)
            return 0
    if (out.dtype == source.dtype or is_transposed(source)) and copy_as_matrices(out, source):
        return 0
    open_stream(&job.inputs[0], source, &out.layout.shape)
    return launch_copy(&job, out)


cdef int fill(const View* out, const Scalar* value) except -1:
    cdef Pass job
    open_scalar(&job.inputs[0], value, out.layout.count)
    return launch_copy(&job, out)


cpu.map = map_elements
cpu.copy = copy
cpu.fill = fill
