"""Factorizations and solvers, for batches of matrices. Threads take whole matrices if there are enough."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from ..backend cimport View, cpu
from ..dtypes cimport FLOAT64, itemsize
from ..layout cimport broadcast_stride, ceil_div, product, round_up
from ..streams cimport Stream, add_outer_dim, begin_stream
from .blocks cimport address, left_in_row
from .loops cimport CHAIN, LOOPS, Loops, Tile
from .matrix_loops cimport LEAF, MATRIX_LOOPS, SOLVED_VECTORS, LaneLoop, LaneMatrices, Lanes, MatrixLoops
from .products cimport Matrix, Panels, flipped, multiply_packed, packed, panel_bytes, panels_from, shifted, tile_of
from .threads cimport Task, parallel, threads_for

from ..backend import LinAlgError

include "blocked.pxi"


# An operand's matrices, or its vectors as single rows.
cdef struct Matrices:
    Stream batch
    int64_t row_step, column_step


cdef struct Job:
    Work work
    void (*each)(Job* job, const Work* work, int64_t index, char* room) noexcept nogil
    LaneLoop in_lanes  # does what `each` does, for several small matrices at once
    Matrices out, a, b, pivots
    int64_t count, rows, columns, depth  # `out` is `count` times `rows` by `columns`
    char* tau
    int32_t* info
    bint upper, unit, transposed, hermitian, pivot, has_b, has_pivots, failed


cdef inline Matrix matrix_of(const Matrices* matrices, int64_t index) noexcept nogil:
    return Matrix(address(&matrices.batch, index), matrices.row_step, matrices.column_step)


cdef inline int64_t size_from_end(const View* view, int place) noexcept:
    return view.layout.shape.sizes[view.layout.shape.ndim - place]


cdef void open_matrices(Matrices* matrices, const View* view, int rank, const View* out, int out_rank) noexcept:
    """The last `rank` dimensions of the view, for each place in the batch of `out`."""
    cdef int d, batch = out.layout.shape.ndim - out_rank, ndim = view.layout.shape.ndim
    begin_stream(&matrices.batch, view.data, view.dtype)
    for d in range(batch - 1, -1, -1):
        add_outer_dim(&matrices.batch, out.layout.shape.sizes[d], broadcast_stride(&view.layout, d, batch + rank))
    matrices.row_step = view.layout.strides[ndim - 2] if rank == 2 else 0
    matrices.column_step = view.layout.strides[ndim - 1]


cdef void begin_job(Job* job, const View* out, const View* a) noexcept:
    job.work.loops, job.work.leaves = LOOPS[a.dtype], &MATRIX_LOOPS[a.dtype]
    job.count = product(&out.layout.shape, 0, out.layout.shape.ndim - 2)
    job.rows, job.columns, job.failed = size_from_end(out, 2), size_from_end(out, 1), False
    job.in_lanes = NULL
    job.info = NULL
    job.upper = job.unit = job.transposed = job.pivot = job.has_b = job.has_pivots = False
    open_matrices(&job.out, out, 2, out, 2)
    job.out.row_step, job.out.column_step = job.columns, 1
    open_matrices(&job.a, a, 2, out, 2)


cdef void run_matrices(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>data
    cdef Work work = job.work
    cdef int64_t index
    work.scratch = scratch
    for index in range(begin, end):
        job.each(job, &work, index, scratch + work.scratch_size)


cdef inline void find_lanes(char** found, const Stream* batch, int64_t first, int count, int width) noexcept nogil:
    """The lanes beyond `count` repeat the first."""
    cdef char* data = address(batch, first)
    cdef int64_t step = batch.strides[0] * itemsize(batch.dtype)
    cdef int lane
    if count == width <= left_in_row(batch, first):
        for lane in range(width):
            found[lane] = data + lane * step
    else:
        for lane in range(width):
            found[lane] = address(batch, first + lane) if lane < count else data


cdef inline void fill_lanes(
    LaneMatrices* lanes, const Matrices* matrices, int64_t first, int count, int width
) noexcept nogil:
    lanes.row_step, lanes.column_step = matrices.row_step, matrices.column_step
    find_lanes(lanes.data, &matrices.batch, first, count, width)


cdef void run_lanes(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Job* job = <Job*>data
    cdef Lanes lanes
    cdef int lane, count, width = job.work.loops.vector_lanes
    lanes.rows, lanes.columns, lanes.has_b = job.rows, job.columns, job.has_b
    lanes.upper, lanes.unit, lanes.transposed, lanes.pivot = job.upper, job.unit, job.transposed, job.pivot
    while begin < end:
        count = min(width, end - begin)
        fill_lanes(&lanes.out, &job.out, begin, count, width)
        fill_lanes(&lanes.a, &job.a, begin, count, width)
        if job.has_b:
            fill_lanes(&lanes.b, &job.b, begin, count, width)
        if job.has_pivots:
            find_lanes(<char**>lanes.pivots, &job.pivots.batch, begin, count, width)
        job.in_lanes(&lanes)
        for lane in range(count):
            if job.info != NULL:
                job.info[begin + lane] = lanes.info[lane]
            elif lanes.info[lane]:
                job.failed = True
        begin += count


cdef void run_all_matrices(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    run_matrices(data, 0, (<Job*>data).count, scratch)


cdef int run(Job* job, double multiplications, int64_t room) except -1:
    """Each matrix takes so many multiplications, and gets `room` bytes."""
    cdef const Loops* loops = job.work.loops
    cdef int64_t side = max(job.rows, job.columns), depth = min(side, <int64_t>CHAIN)
    if job.in_lanes != NULL and side <= LEAF and job.count >= 4:
        return parallel(run_lanes, job, job.count, job.count * (4.0 + side * side), 0)
    job.work.scratch_size = 0
    if side > LEAF:
        job.work.scratch_size = round_up(
            max(panel_bytes(loops, depth, min(side, STRIP_ROW // loops.itemsize)), job.rows * 64 * 2)
            + BAND * (depth + 32) * loops.itemsize, 64
        )
    cdef double each = cost_of(loops, multiplications) + 30 + job.rows * job.columns
    cdef int threads = threads_for(job.count * each)
    job.work.alone = job.count % threads == 0 or job.count > 4 * threads or side <= 8 * LEAF
    if job.work.alone and (job.count > 1 or threads == 1):
        return parallel(run_matrices, job, job.count, job.count * each, job.work.scratch_size + room)
    job.work.alone = False
    return parallel(run_all_matrices, job, 1, job.count * each, job.work.scratch_size + room)


cdef inline int64_t copy_bytes(const Job* job, int64_t columns) noexcept nogil:
    """Of a transposed copy of so many columns."""
    return round_up(columns * padded(job.work.loops, job.rows) * job.work.loops.itemsize, 64)


cdef inline Matrix transposed_copy(const Job* job, int64_t index, int64_t columns, char* room) noexcept nogil:
    cdef Matrix x = Matrix(room, padded(job.work.loops, job.rows), 1)
    copy_block(&job.work, x, flipped(matrix_of(&job.a, index)), columns, job.rows)
    return x


cdef inline int32_t first_failure(const Job* job, Matrix a, int64_t n, bint positive) noexcept nogil:
    return job.work.leaves.first_failure(a.data, a.row_step + a.column_step, n, positive)


cdef void set_identity(const Work* work, Matrix x, int64_t rows, int64_t columns) noexcept nogil:
    cdef double one = 1
    memset(x.data, 0, rows * x.row_step * work.loops.itemsize)
    work.loops.load[FLOAT64](x.data, x.row_step + 1, <char*>&one, 0, min(rows, columns))


cdef int refuse(str op, const Job* job, const Matrices* factors, bint positive) except -1:
    """Raises for the first matrix that failed."""
    for index in range(job.count):
        step = first_failure(job, matrix_of(factors, index), job.rows, positive)
        if step:
            fault = "not positive definite or not finite" if positive else "singular"
            found = f"leading minor of order {step} is not positive" if positive else f"pivot {step} is zero"
            place = f" (batch element {index})" if job.count > 1 else ""
            raise LinAlgError(f"{op}: a matrix is {fault}{place}: its {found}")
    return 0


cdef void store_lower_triangle(const Job* job, int64_t index, Matrix transposed) noexcept nogil:
    cdef int64_t row
    for row in range(1, job.rows):
        memset(at(&job.work, transposed, row, 0).data, 0, row * job.work.loops.itemsize)
    copy_block(&job.work, matrix_of(&job.out, index), flipped(transposed), job.rows, job.rows)


cdef void cholesky_of_one(Job* job, const Work* work, int64_t index, char* room) noexcept nogil:
    cdef int64_t n = job.rows
    cdef Matrix x = transposed_copy(job, index, n, room)
    cholesky_rows(work, x, n, n)
    store_lower_triangle(job, index, x)
    cdef int32_t step = first_failure(job, x, n, True)
    if job.info != NULL:
        job.info[index] = step
    elif step:
        job.failed = True


cdef int cholesky(str op, const View* out, const View* info, const View* a) except -1:
    cdef Job job
    begin_job(&job, out, a)
    job.each, job.info = cholesky_of_one, <int32_t*>NULL if info == NULL else <int32_t*>info.data
    job.in_lanes = job.work.leaves.cholesky_in_lanes
    run(&job, job.rows / 5.0 * job.rows * job.rows, copy_bytes(&job, job.rows))
    return refuse(op, &job, &job.out, True) if job.failed else 0


cdef void lu_of_one(Job* job, const Work* work, int64_t index, char* room) noexcept nogil:
    cdef Matrix x = transposed_copy(job, index, job.columns, room)
    if job.depth:
        lu_rows(work, x, 0, job.columns, job.rows, <int32_t*>address(&job.pivots.batch, index), job.pivot)
    copy_block(work, matrix_of(&job.out, index), flipped(x), job.rows, job.columns)
    job.info[index] = first_failure(job, x, job.depth, False)


cdef int factor_lu(const View* out, const View* pivots, const View* info, const View* a, bint pivot) except -1:
    cdef Job job
    begin_job(&job, out, a)
    open_matrices(&job.pivots, pivots, 1, out, 2)
    job.each, job.info, job.pivot, job.has_pivots = lu_of_one, <int32_t*>info.data, pivot, True
    if job.rows == job.columns:
        job.in_lanes = job.work.leaves.lu_in_lanes
    job.depth = min(job.rows, job.columns)
    return run(&job, job.depth / 2.0 * job.rows * job.columns, copy_bytes(&job, job.columns))


cdef void substitute_one(Job* job, const Work* work, int64_t index, char* room) noexcept nogil:
    cdef Matrix x = matrix_of(&job.out, index), a = matrix_of(&job.a, index)
    if not job.unit and first_failure(job, a, job.rows, False):
        job.failed = True
    copy_block(work, x, matrix_of(&job.b, index), job.rows, job.columns)
    solve_triangle(work, x, a, job.rows, job.columns, job.upper, job.unit)


cdef int substitute(str op, const View* out, const View* a, const View* b, bint upper, bint unit) except -1:
    cdef Job job
    if out.layout.count == 0:
        return 0
    begin_job(&job, out, a)
    open_matrices(&job.b, b, 2, out, 2)
    job.each, job.upper, job.unit = substitute_one, upper, unit
    job.in_lanes, job.has_b = job.work.leaves.substitute_in_lanes, True
    run(&job, 0.5 * job.rows * job.rows * (job.columns + 4), 0)
    return refuse(op, &job, &job.a, False) if job.failed else 0


cdef void solve_one(Job* job, const Work* work, int64_t index, char* room) noexcept nogil:
    cdef Matrix x = matrix_of(&job.out, index), a = matrix_of(&job.a, index)
    cdef const int32_t* pivots = <int32_t*>address(&job.pivots.batch, index)
    cdef int64_t n = job.rows, columns = job.columns
    if first_failure(job, a, n, False):
        job.failed = True
        memset(x.data, 0, n * columns * work.loops.itemsize)
        return
    if job.has_b:
        copy_block(work, x, matrix_of(&job.b, index), n, columns)
    else:
        set_identity(work, x, n, n)
    if not job.transposed:
        work.leaves.exchange_rows(x.data, columns, 1, columns, pivots, 0, n, False)
    solve_triangle(work, x, a, n, columns, False, not job.transposed)
    solve_triangle(work, x, a, n, columns, True, job.transposed)
    if job.transposed:
        work.leaves.exchange_rows(x.data, columns, 1, columns, pivots, 0, n, True)


cdef int solve_lu(
    str op, const View* out, const View* factors, const View* pivots, const View* b, bint transposed, bint strict
) except -1:
    cdef Job job
    if out.layout.count == 0:
        return 0
    begin_job(&job, out, factors)
    open_matrices(&job.pivots, pivots, 1, out, 2)
    job.each, job.in_lanes = solve_one, job.work.leaves.solve_in_lanes
    job.transposed, job.has_b, job.has_pivots = transposed, b != NULL, True
    if transposed:
        job.a.row_step, job.a.column_step = job.a.column_step, job.a.row_step
    if job.has_b:
        open_matrices(&job.b, b, 2, out, 2)
    run(&job, <double>job.rows * job.rows * (job.columns + 4), 0)
    return refuse(op, &job, &job.a, False) if job.failed and strict else 0


cdef int determinant(const View* out, const View* logarithm, const View* factors, const View* pivots) except -1:
    cdef Matrices matrices, exchanges
    open_matrices(&matrices, factors, 2, out, 0)
    open_matrices(&exchanges, pivots, 1, out, 0)
    for index in range(out.layout.count):
        MATRIX_LOOPS[out.dtype].determinant(
            out.data + index * itemsize(out.dtype),
            <char*>NULL if logarithm == NULL else logarithm.data + index * itemsize(logarithm.dtype),
            address(&matrices.batch, index), matrices.row_step + matrices.column_step,
            <int32_t*>address(&exchanges.batch, index), size_from_end(factors, 1),
        )
    return 0


cdef int order_rows(const View* out, const View* pivots) except -1:
    cdef Matrices exchanges
    cdef int64_t row, rows = size_from_end(out, 1)
    open_matrices(&exchanges, pivots, 1, out, 1)
    for index in range(product(&out.layout.shape, 0, out.layout.shape.ndim - 1)):
        order, targets = <int64_t*>out.data + index * rows, <int32_t*>address(&exchanges.batch, index)
        for row in range(rows):
            order[row] = row
        for row in range(size_from_end(pivots, 1)):
            order[row], order[targets[row] - 1] = order[targets[row] - 1], order[row]
    return 0


cdef void ldl_of_one(Job* job, const Work* work, int64_t index, char* room) noexcept nogil:
    cdef Matrix x = transposed_copy(job, index, job.rows, room)
    cdef int32_t* pivots = <int32_t*>address(&job.pivots.batch, index)
    job.info[index] = work.leaves.ldl(x.data, x.row_step, job.rows, pivots, job.hermitian)
    store_lower_triangle(job, index, x)


cdef int factor_ldl(const View* out, const View* pivots, const View* info, const View* a, bint hermitian) except -1:
    cdef Job job
    begin_job(&job, out, a)
    open_matrices(&job.pivots, pivots, 1, out, 2)
    job.each, job.info, job.hermitian = ldl_of_one, <int32_t*>info.data, hermitian
    return run(&job, <double>job.rows * job.rows * job.rows, copy_bytes(&job, job.rows))


cdef void solve_one_ldl(Job* job, const Work* work, int64_t index, char* room) noexcept nogil:
    cdef Matrix x = matrix_of(&job.out, index), a = matrix_of(&job.a, index)
    cdef const int32_t* pivots = <int32_t*>address(&job.pivots.batch, index)
    copy_block(work, x, matrix_of(&job.b, index), job.rows, job.columns)
    job.info[index] = work.leaves.solve_ldl(
        x.data, job.rows, job.columns, a.data, a.row_step, a.column_step, pivots, job.hermitian
    )


cdef int solve_ldl(
    const View* out, const View* info, const View* factors, const View* pivots, const View* b, bint hermitian
) except -1:
    cdef Job job
    begin_job(&job, out, factors)
    open_matrices(&job.pivots, pivots, 1, out, 2)
    open_matrices(&job.b, b, 2, out, 2)
    job.each, job.info, job.hermitian = solve_one_ldl, <int32_t*>info.data, hermitian
    return run(&job, 4.0 * job.rows * job.rows * (job.columns + 8), 0)


cdef void qr_of_one(Job* job, const Work* work, int64_t index, char* room) noexcept nogil:
    cdef Matrix x = transposed_copy(job, index, job.columns, room)
    cdef char* tau = job.tau + index * job.depth * work.loops.itemsize
    qr_rows(work, x, job.columns, job.rows, tau, room + copy_bytes(job, job.columns))
    copy_block(work, matrix_of(&job.out, index), flipped(x), job.rows, job.columns)


cdef int factor_qr(const View* out, const View* tau, const View* a) except -1:
    cdef Job job
    begin_job(&job, out, a)
    job.each, job.tau, job.depth = qr_of_one, tau.data, min(job.rows, job.columns)
    cdef int64_t room = reflection_bytes(job.work.loops, job.rows, job.columns)
    return run(&job, 2.0 * job.depth * job.rows * job.columns, copy_bytes(&job, job.columns) + room)


cdef void q_of_one(Job* job, const Work* work, int64_t index, char* room) noexcept nogil:
    cdef Matrix stored = transposed_copy(job, index, job.depth, room), tau = matrix_of(&job.b, index)
    cdef Matrix x = Matrix(room + copy_bytes(job, job.depth), stored.row_step, 1)
    set_identity(work, x, job.columns, job.rows)
    room = x.data + copy_bytes(job, job.columns)
    form_q_rows(work, x, job.columns, job.rows, stored, job.depth, tau.data, tau.column_step, room)
    copy_block(work, matrix_of(&job.out, index), flipped(x), job.rows, job.columns)


cdef int form_q(const View* out, const View* factors, const View* tau) except -1:
    cdef Job job
    begin_job(&job, out, factors)
    open_matrices(&job.b, tau, 1, out, 2)
    job.each, job.depth = q_of_one, size_from_end(tau, 1)
    cdef int64_t room = reflection_bytes(job.work.loops, job.rows, job.columns) + copy_bytes(&job, job.depth)
    return run(&job, 2.0 * job.depth * job.rows * job.columns, copy_bytes(&job, job.columns) + room)


cdef struct Triangle:
    Matrices x
    char* out
    int64_t rows, columns, size, offset
    bint upper


cdef void copy_triangle_rows(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Triangle* job = <Triangle*>data
    cdef int64_t index = begin // job.rows, row = begin % job.rows, edge, first, last
    cdef char* out = job.out + begin * job.columns * job.size
    cdef const char* x = address(&job.x.batch, index)
    if job.columns * job.size < 256:
        memset(out, 0, (end - begin) * job.columns * job.size)
    for _ in range(begin, end):
        if row == job.rows:
            index, row = index + 1, 0
            x = address(&job.x.batch, index)
        edge = max(0, min(row + job.offset + (not job.upper), job.columns)) * job.size
        first, last = edge if job.upper else 0, job.columns * job.size if job.upper else edge
        if job.columns * job.size >= 256:
            memset(out if job.upper else out + edge, 0, job.columns * job.size - (last - first))
        memcpy(out + first, x + row * job.x.row_step * job.size + first, last - first)
        out, row = out + job.columns * job.size, row + 1


cdef int copy_triangle(const View* out, const View* x, int64_t offset, bint upper) except -1:
    cdef Triangle job
    if out.layout.count == 0:
        return 0
    open_matrices(&job.x, x, 2, out, 2)
    job.out, job.size, job.offset, job.upper = out.data, itemsize(out.dtype), offset, upper
    job.rows, job.columns = size_from_end(out, 2), size_from_end(out, 1)
    cdef int64_t rows = out.layout.count // job.columns
    return parallel(copy_triangle_rows, &job, rows, rows * (5 + job.columns * job.size / 40.0), 0)


cdef struct Cross:
    Matrices vectors[3]
    int dtype


cdef void cross_vectors(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef Cross* job = <Cross*>data
    cdef const Matrices* vectors = &job.vectors[0]
    cdef int64_t count
    cdef int64_t steps[6]
    while begin < end:
        count = end - begin
        for each in range(3):
            count = min(count, left_in_row(&vectors[each].batch, begin))
            steps[2 * each], steps[2 * each + 1] = vectors[each].batch.strides[0], vectors[each].column_step
        MATRIX_LOOPS[job.dtype].cross(
            address(&vectors[0].batch, begin), address(&vectors[1].batch, begin), address(&vectors[2].batch, begin),
            steps, count,
        )
        begin += count


cdef int cross(const View* out, const View* a, const View* b) except -1:
    cdef Cross job
    job.dtype = out.dtype
    open_matrices(&job.vectors[0], out, 1, out, 1)
    open_matrices(&job.vectors[1], a, 1, out, 1)
    open_matrices(&job.vectors[2], b, 1, out, 1)
    return parallel(cross_vectors, &job, out.layout.count // 3, 0.5 * out.layout.count, 0)


cpu.cholesky = cholesky
cpu.factor_lu = factor_lu
cpu.substitute = substitute
cpu.solve_lu = solve_lu
cpu.determinant = determinant
cpu.order_rows = order_rows
cpu.factor_ldl = factor_ldl
cpu.solve_ldl = solve_ldl
cpu.factor_qr = factor_qr
cpu.form_q = form_q
cpu.copy_triangle = copy_triangle
cpu.cross = cross
