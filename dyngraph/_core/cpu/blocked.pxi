# The blocked algorithms for one matrix. This is compiled as a part of linalg.pyx.
#
# They halve a problem until a loop of simd/matrix/ takes it, and leave nearly all the arithmetic to the tile. Where
# they cut depends on the shape alone, and threads share only rows or columns that do not depend on each other: so the
# bits never change. A factorization works on a transposed copy, in which the matrix's columns are contiguous.

cdef enum:
    FEW_COLUMNS = 8  # up to here, substitution reads a triangle of any size where it lies
    BAND = 48  # rows that meet a packed strip together
    STRIP_ROW = 2048  # bytes in a row of that strip
    TURNED = 32  # rows that a transposition reads together, as streams that the processor can follow
    REFLECTIONS = 24  # that are applied together


# What one thread needs. A task finds the loops here too.
cdef struct Work:
    Loops* loops
    MatrixLoops* leaves
    char* scratch
    int64_t scratch_size
    bint alone  # the other threads have matrices of their own


cdef void copy_block(const Work* work, Matrix out, Matrix source, int64_t rows, int64_t columns) noexcept nogil:
    if out.column_step != 1:
        out, source, rows, columns = flipped(out), flipped(source), columns, rows
    cdef int64_t count, done = 0
    while done < columns:
        count = columns - done if source.column_step == 1 or columns - done < 2 * TURNED else <int64_t>TURNED
        work.loops.copy_matrix(
            shifted(work.loops, out, 0, done).data, out.row_step, out.column_step,
            shifted(work.loops, source, 0, done).data, source.row_step, source.column_step, rows, count,
        )
        done += count


cdef inline Matrix at(const Work* work, Matrix matrix, int64_t row, int64_t column) noexcept nogil:
    return shifted(work.loops, matrix, row, column)


cdef inline int64_t padded(const Loops* loops, int64_t columns) noexcept nogil:
    """A row's length in an odd number of cache lines, which spreads a column over the whole cache."""
    return columns if columns <= LEAF else (ceil_div(columns * loops.itemsize, 64) | 1) * 64 // loops.itemsize


cdef inline int64_t first_half(int64_t n) noexcept nogil:
    return round_up(n // 2, LEAF)


cdef inline double cost_of(const Loops* loops, double multiplications) noexcept nogil:
    return multiplications * loops.itemsize / 100


cdef void spread(const Work* work, Task task, void* job, int64_t units, double multiplications) noexcept nogil:
    # Handing work out takes the GIL, which is worth it only for much of it.
    cdef double cost = cost_of(work.loops, multiplications) / 4
    if not work.alone and units > 1 and threads_for(cost) > 1:
        with gil:
            try:
                parallel(task, job, units, cost, work.scratch_size)
                return
            except MemoryError:
                pass
    task(job, 0, units, work.scratch)


cdef struct Update:
    const Work* work
    Matrix c, a, b
    int64_t rows, depth, columns, strip
    bint gram


cdef void update_strips(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Update* job = <Update*>data
    cdef const Work* work = job.work
    cdef int64_t unit, column, columns, chain, start, depth, number, row, rows, skipped
    cdef int64_t last = ceil_div(job.columns, job.strip) - 1
    cdef Matrix band
    cdef Panels panels
    for unit in range(begin, end):
        # From both ends in turn, so that threads get equal shares of a triangle.
        column = (last - unit // 2 if unit % 2 else unit // 2) * job.strip
        columns = min(job.strip, job.columns - column)
        for chain in range(ceil_div(job.depth, CHAIN)):
            start = chain * CHAIN
            depth = min(<int64_t>CHAIN, job.depth - start)
            panels = packed(work.loops, scratch, at(work, job.b, start, column), depth, columns)
            band = Matrix(scratch + panel_bytes(work.loops, depth, columns), padded(work.loops, depth), 1)
            for number in range(ceil_div(min(job.rows, column + columns) if job.gram else job.rows, BAND)):
                row, rows = number * BAND, min(<int64_t>BAND, job.rows - number * BAND)
                skipped = max(row - column, 0) // work.loops.tile_columns * work.loops.tile_columns * job.gram
                copy_block(work, band, at(work, job.a, row, start), rows, depth)
                work.leaves.negate(band.data, rows * band.row_step, job.gram)
                multiply_packed(
                    work.loops, at(work, job.c, row, column + skipped), band,
                    panels_from(work.loops, panels, 0, skipped), rows, depth, columns - skipped, True,
                )


cdef void subtract_product(
    const Work* work, Matrix c, Matrix a, Matrix b, int64_t rows, int64_t depth, int64_t columns, bint gram
) noexcept nogil:
    """c -= a @ b. For a `gram` matrix, a is conjugated, and only the upper triangle of c is sure to be done."""
    if c.column_step != 1:
        c, a, b, rows, columns = flipped(c), flipped(b), flipped(a), columns, rows
    cdef double multiplications = <double>rows * depth * columns
    cdef int64_t threads = 1 if work.alone else threads_for(cost_of(work.loops, multiplications) / 4)
    cdef int64_t strips = round_up(ceil_div(columns * work.loops.itemsize, STRIP_ROW), threads)
    cdef int64_t strip = round_up(ceil_div(columns, max(strips, 1)), work.loops.tile_columns)
    cdef Update job = Update(work, c, a, b, rows, depth, columns, strip, gram)
    if multiplications:
        spread(work, update_strips, &job, ceil_div(columns, strip), multiplications)


cdef struct System:
    const Work* work
    Matrix x, a
    int64_t n, columns
    bint unit


cdef void substitute_panels(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    """The rows that are still to be solved are kept negated, since the tile can only add."""
    cdef const System* job = <System*>data
    cdef const Work* work = job.work
    cdef int64_t unit, columns, leaf, row, rows, lanes = work.loops.vector_lanes, width = SOLVED_VECTORS * lanes
    cdef Matrix panel, corner
    cdef Tile tile
    for unit in range(begin, end):
        columns = min(width, job.columns - unit * width)
        panel = Matrix(scratch, round_up(columns, lanes), 1)
        if columns % lanes:
            memset(scratch, 0, job.n * panel.row_step * work.loops.itemsize)
        copy_block(work, panel, at(work, job.x, 0, unit * width), job.n, columns)
        work.leaves.negate(scratch, job.n * panel.row_step, False)
        for leaf in range(ceil_div(job.n, LEAF)):
            row = leaf * LEAF
            rows, corner = min(<int64_t>LEAF, job.n - row), at(work, job.a, row, row)
            if row:
                tile = tile_of(
                    work.loops, at(work, panel, row, 0), at(work, job.a, row, 0), Panels(scratch, row), rows, row,
                    panel.row_step, True,
                )
                tile.b_step, tile.b_panel = panel.row_step, work.loops.tile_columns
                work.loops.tile(&tile)
            work.leaves.substitute(
                at(work, panel, row, 0).data, panel.row_step, rows, columns if columns <= 2 else panel.row_step,
                corner.data, corner.row_step, corner.column_step, job.unit, True,
            )
        copy_block(work, at(work, job.x, 0, unit * width), panel, job.n, columns)


cdef void solve_triangle(
    const Work* work, Matrix x, Matrix a, int64_t n, int64_t columns, bint upper, bint unit
) noexcept nogil:
    """x = a^-1 x, for one triangle of a."""
    cdef int64_t half = first_half(n), known = n - half if upper else 0, rest = 0 if upper else half
    if n > CHAIN and columns > FEW_COLUMNS:
        solve_triangle(work, at(work, x, known, 0), at(work, a, known, known), half, columns, upper, unit)
        subtract_product(
            work, at(work, x, rest, 0), at(work, a, rest, known), at(work, x, known, 0), n - half, half, columns, False
        )
        solve_triangle(work, at(work, x, rest, 0), at(work, a, rest, rest), n - half, columns, upper, unit)
        return
    if upper:
        # In reverse order it is a lower one.
        x = Matrix(at(work, x, n - 1, 0).data, -x.row_step, x.column_step)
        a = Matrix(at(work, a, n - 1, n - 1).data, -a.row_step, -a.column_step)
    cdef System job = System(work, x, a, n, columns, unit)
    if n <= LEAF and x.column_step == 1:
        work.leaves.substitute(x.data, x.row_step, n, columns, a.data, a.row_step, a.column_step, unit, False)
    else:
        panels = ceil_div(columns, SOLVED_VECTORS * work.loops.vector_lanes)
        spread(work, substitute_panels, &job, panels, 0.5 * n * n * columns)


cdef void cholesky_rows(const Work* work, Matrix x, int64_t rows, int64_t length) noexcept nogil:
    """The first rows of the upper triangle U with U^H U = x."""
    cdef int64_t half = first_half(rows)
    if rows <= LEAF:
        work.leaves.cholesky(x.data, x.row_step, rows, length)
        return
    cdef Matrix beside = at(work, x, 0, half), corner = at(work, x, half, half)
    cholesky_rows(work, x, half, length)
    subtract_product(work, corner, flipped(beside), beside, rows - half, half, length - half, True)
    cholesky_rows(work, corner, rows - half, length - half)


cdef void lu_rows(
    const Work* work, Matrix x, int64_t begin, int64_t end, int64_t length, int32_t* pivots, bint pivot
) noexcept nogil:
    """Factorizes the columns from `begin` to `end` of the matrix x^T, to which all earlier steps have been applied."""
    cdef Matrix corner = at(work, x, begin, begin)
    if end - begin <= LEAF:
        work.leaves.lu(corner.data, x.row_step, end - begin, length - begin, pivots, begin, pivot)
        return
    cdef int64_t half = min(first_half(end - begin), length - begin), middle = begin + half
    cdef Matrix beside = at(work, x, middle, begin)
    lu_rows(work, x, begin, middle, length, pivots, pivot)
    work.leaves.exchange_rows(at(work, x, middle, 0).data, 1, x.row_step, end - middle, pivots, begin, middle, False)
    solve_triangle(work, flipped(beside), flipped(corner), half, end - middle, False, True)
    if middle < length:
        corner = at(work, x, middle, middle)
        subtract_product(work, corner, beside, at(work, x, begin, middle), end - middle, half, length - middle, False)
        lu_rows(work, x, middle, end, length, pivots, pivot)
        work.leaves.exchange_rows(at(work, x, begin, 0).data, 1, x.row_step, half, pivots, middle, min(end, length), 0)


cdef struct Reflection:
    const Work* work
    Matrix x
    Panels amounts, vectors
    int64_t rows, count, length


cdef void reflect_bands(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Reflection* job = <Reflection*>data
    cdef Matrix band, amounts = Matrix(scratch, REFLECTIONS, 1)
    cdef int64_t unit, rows
    for unit in range(begin, end):
        band, rows = at(job.work, job.x, unit * BAND, 0), min(<int64_t>BAND, job.rows - unit * BAND)
        multiply_packed(job.work.loops, amounts, band, job.amounts, rows, job.length, job.count, False)
        multiply_packed(job.work.loops, band, amounts, job.vectors, rows, job.count, job.length, True)


cdef inline int64_t reflection_bytes(const Loops* loops, int64_t length, int64_t rows) noexcept nogil:
    """The `room` of `reflect_rows`."""
    if rows <= 2 * REFLECTIONS:
        return 0
    return 3 * panel_bytes(loops, REFLECTIONS, length + 32) + panel_bytes(loops, length, REFLECTIONS)


cdef void reflect_rows(
    const Work* work, Matrix x, int64_t rows, int64_t length, Matrix stored, int64_t count, const char* tau,
    int64_t tau_step, bint adjoint, char* room,
) noexcept nogil:
    """Multiplies each row by a product of reflections, or by its adjoint.

    How much of each vector is taken from a row depends on those before it: a triangular system, which is solved once.
    """
    cdef Loops* loops = work.loops
    cdef int64_t part = panel_bytes(loops, REFLECTIONS, length + 32)
    cdef Matrix vectors = Matrix(room, padded(loops, length), 1), weighted = Matrix(room + part, vectors.row_step, 1)
    cdef Matrix overlaps = Matrix(room + 2 * part, count, 1)
    copy_block(work, vectors, stored, count, length)
    work.leaves.spell_out(vectors.data, vectors.row_step, count, length, weighted.data, tau, tau_step, adjoint)
    cdef Panels amounts = packed(loops, room + 3 * part, flipped(vectors), length, count)
    multiply_packed(loops, overlaps, weighted, amounts, count, length, count, False)
    solve_triangle(work, weighted, overlaps, count, length, not adjoint, True)
    work.leaves.negate(weighted.data, count * weighted.row_step, False)
    amounts = packed(loops, room + 3 * part, flipped(weighted), length, count)
    cdef Reflection job = Reflection(
        work, x, amounts, packed(loops, room + 2 * part, vectors, count, length), rows, count, length
    )
    spread(work, reflect_bands, &job, ceil_div(rows, BAND), 2.0 * rows * count * length)


cdef void qr_rows(const Work* work, Matrix x, int64_t rows, int64_t length, char* tau, char* room) noexcept nogil:
    while rows > 2 * REFLECTIONS and length > REFLECTIONS:
        work.leaves.qr(x.data, x.row_step, REFLECTIONS, length, tau)
        reflect_rows(work, at(work, x, REFLECTIONS, 0), rows - REFLECTIONS, length, x, REFLECTIONS, tau, 1, True, room)
        x, rows, length = at(work, x, REFLECTIONS, REFLECTIONS), rows - REFLECTIONS, length - REFLECTIONS
        tau += REFLECTIONS * work.loops.itemsize
    work.leaves.qr(x.data, x.row_step, rows, length, tau)


cdef void form_q_rows(
    const Work* work, Matrix x, int64_t rows, int64_t length, Matrix stored, int64_t count, const char* tau,
    int64_t tau_step, char* room,
) noexcept nogil:
    """Turns rows of the identity into those of Q^T. The last reflections come first, and touch only a corner."""
    cdef int64_t start = min(count, round_up(max(rows - 2 * REFLECTIONS, 0), REFLECTIONS))
    cdef int64_t tau_bytes = tau_step * work.loops.itemsize, end
    if count > start:
        work.leaves.form_q(
            at(work, x, start, start).data, x.row_step, rows - start, length - start,
            at(work, stored, start, start).data, count - start, tau + start * tau_bytes, tau_step,
        )
    while start:
        start, end = (start - 1) // REFLECTIONS * REFLECTIONS, start
        reflect_rows(
            work, at(work, x, start, start), rows - start, length - start, at(work, stored, start, start), end - start,
            tau + start * tau_bytes, tau_step, False, room,
        )
