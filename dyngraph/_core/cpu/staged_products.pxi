# Products in a dtype that computes in a wider one. This is compiled as a part of products.pyx.
#
# A block of the result is summed in the wide dtype and rounded once. Blocks of the factors are staged for it: widened
# or, for bfloat16 where the CPU has the instruction, paired (simd/matrix/pairs.h). Both give the same sums.

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const char* address)

cdef enum:
    STAGED_ROWS = 192
    STAGED_COLUMNS = 256
    SWEPT_COLUMNS = 4096
    STORED_ROWS = 12  # at a time, whose lines of memory arrive while the tile sums them
    # Products of numbers with these biased exponents together are multiples of the least normal float32, as are their
    # sums. So none is subnormal.
    SAFE_EXPONENTS = 2 * (127 + 7) - 126


cdef inline int64_t staged_step(int64_t length) noexcept nogil:
    """Whole runs of the loops that pair, and some more to spread the rows over the cache."""
    return round_up(length, 32) + 16


cdef inline int64_t staged_bytes(const Product* job, int64_t lines, int64_t depth) noexcept nogil:
    return max(lines * staged_step(depth), depth * staged_step(lines)) * job.loops.itemsize


cdef int64_t plan_stages(Product* job) noexcept:
    """Return how much scratch memory they take."""
    cdef int64_t rows = STAGED_ROWS, depth = CHAIN, columns = STAGED_COLUMNS
    # A few rows wait for b to come from memory, which is quicker in long runs.
    if job.method == STAGED_DOTS:
        depth = DOT_BLOCK
    elif job.method == STAGED_SWEEP:
        depth, columns = DOT_BLOCK, SWEPT_COLUMNS // job.m
    elif job.m <= TURNED_ROWS and job.b_depth == 1 and job.k > CHAIN:
        depth, columns = 4 * depth, columns // 4
    elif job.m <= SWEPT_ROWS:
        columns *= 2
    elif job.k * min(job.n, columns) <= columns * depth and job.k <= 4 * depth:
        # All of b's depth is staged once, so a may come in blocks that stay in the cache.
        rows, depth = ROW_BLOCK // (2 if job.k > depth and job.a_depth == 1 else 1), job.k
    rows = job.block_rows = min(job.m, rows)
    depth = job.block_depth = min(job.k, depth)
    job.block_columns = min(job.n, columns)
    cdef int64_t size = rows * staged_step(job.block_columns) * job.loops.itemsize + staged_bytes(job, rows, depth)
    if job.method == STAGED_TILES:
        size += staged_bytes(job, job.block_columns, depth) + panel_bytes(job.loops, depth, job.block_columns)
    return size


cdef inline Matrix stored_at(const Product* job, Matrix matrix, int64_t row, int64_t column) noexcept nogil:
    matrix.data += (row * matrix.row_step + column * matrix.column_step) * itemsize(job.dtype)
    return matrix


cdef void widen(const Product* job, Matrix out, Matrix source, int64_t rows, int64_t columns) noexcept nogil:
    cdef int64_t row
    for row in range(rows):
        job.loops.load[job.dtype](
            shifted(job.loops, out, row, 0).data, 1, stored_at(job, source, row, 0).data, source.column_step, columns
        )


cdef Matrix stage(
    const Product* job, char* room, Matrix source, int64_t lines, int64_t depth, int* exponent
) noexcept nogil:
    """Rows of a or columns of b, which stay the way round that they lie. They are paired if there is an `exponent`."""
    cdef Matrix out
    if source.row_step == 1 and source.column_step != 1:
        out = Matrix(room, staged_step(lines), 1)
        if exponent == NULL:
            widen(job, out, flipped(source), depth, lines)
        else:
            exponent[0] = job.special.pair_across(room, out.row_step, source.data, source.column_step, depth, lines)
        return flipped(out)
    out = Matrix(room, staged_step(depth if exponent == NULL else (depth + 1) // 2), 1)
    if exponent == NULL:
        widen(job, out, source, lines, depth)
    else:
        exponent[0] = job.special.pair_along(room, out.row_step, source.data, source.row_step, lines, depth)
    return out


cdef inline void fetch_rows(const Product* job, Piece block, int64_t begin, int64_t end) noexcept nogil:
    cdef Matrix c = stored_at(job, Matrix(block.c, job.n, 1), block.row, block.column)
    cdef int64_t row, line, lines = ceil_div((block.column_end - block.column) * itemsize(job.dtype), 64)
    for row in range(begin, end):
        for line in range(lines):
            prefetch(stored_at(job, c, row, 0).data + 64 * line)


cdef void store_rows(const Product* job, Piece block, Matrix sums, int64_t begin, int64_t end) noexcept nogil:
    cdef Matrix c = stored_at(job, Matrix(block.c, job.n, 1), block.row, block.column)
    cdef int64_t row, columns = block.column_end - block.column
    for row in range(begin, end):
        job.loops.store[job.dtype](stored_at(job, c, row, 0).data, 1, shifted(job.loops, sums, row, 0).data, 1, columns)


cdef void multiply_band(const Product* job, Tile tile, int64_t begin, int64_t end, bint paired) noexcept nogil:
    cdef int64_t left = tile.depth, size = job.loops.itemsize
    tile.a += begin * tile.a_row * size
    tile.c += begin * tile.c_step * size
    tile.rows, tile.initial = end - begin, tile.c if tile.initial != NULL else <char*>NULL
    if not paired:
        job.loops.tile(&tile)
    while paired and left:
        tile.depth = min(left, CHAIN // 2)
        job.special.pair_tile(&tile)
        tile.a += tile.depth * tile.a_depth * size
        tile.b += tile.depth * tile.b_step * size
        left, tile.initial = left - tile.depth, tile.c


# A block of b, as the tile reads it.
cdef struct StagedBlock:
    const char* data  # NULL until one is staged
    bint paired
    int exponent
    int64_t step, panel_step


cdef void stage_columns(
    const Product* job, StagedBlock* staged, char* room, Matrix source, int64_t columns, int64_t depth, bint paired
) noexcept nogil:
    staged.paired = paired
    cdef Matrix lines = stage(job, room, source, columns, depth, &staged.exponent if paired else <int*>NULL)
    if lines.row_step == 1:
        staged.data, staged.step, staged.panel_step = lines.data, lines.column_step, job.loops.tile_columns
        return
    room += staged_bytes(job, columns, depth)
    cdef Panels panels = packed(job.loops, room, flipped(lines), (depth + 1) // 2 if paired else depth, columns)
    staged.data, staged.step = panels.data, job.loops.tile_columns
    staged.panel_step = job.loops.tile_columns * panels.depth


cdef bint multiply_in_stages(
    const Product* job, Piece block, Matrix sums, char* room, StagedBlock* staged, bint paired
) noexcept nogil:
    """If `paired`, this may give up before it has stored anything."""
    cdef int64_t rows = block.row_end - block.row, columns = block.column_end - block.column, start = 0, depth, row
    cdef Matrix a = stored_at(job, Matrix(<char*>block.a, job.a_row, job.a_depth), block.row, 0), left, right
    cdef Matrix b = stored_at(job, Matrix(<char*>block.b, job.b_column, job.b_depth), block.column, 0)
    cdef char* right_room = room + staged_bytes(job, job.block_rows, job.block_depth)
    cdef int exponent = 0
    cdef Tile tile
    if job.accumulate:
        widen(job, sums, stored_at(job, Matrix(block.c, job.n, 1), block.row, block.column), rows, columns)
    elif job.bias != NULL:
        widen(job, sums, stored_at(job, Matrix(<char*>job.bias, 0, 1), 0, block.column), rows, columns)
    elif job.k == 0:
        memset(sums.data, 0, rows * sums.row_step * job.loops.itemsize)
    while start < job.k:
        depth = min(job.block_depth, job.k - start)
        left = stage(job, room, stored_at(job, a, 0, start), rows, depth, &exponent if paired else <int*>NULL)
        right = stored_at(job, b, 0, start)
        tile = tile_of(
            job.loops, sums, left, Panels(right.data, 0), rows, (depth + 1) // 2 if paired else depth, columns,
            start or job.accumulate or job.bias != NULL,
        )
        start += depth
        if job.method == STAGED_DOTS:
            tile.b_step = job.b_column
            job.special.dots(&tile)
            continue
        if job.method == STAGED_SWEEP:
            tile.b_step = job.b_depth
            job.special.sweep(&tile)
            continue
        if depth < job.k or staged.data == NULL or staged.paired != paired:
            stage_columns(job, staged, right_room, right, columns, depth, paired)
        if paired and (min(exponent, staged.exponent) == 0 or exponent + staged.exponent < SAFE_EXPONENTS):
            return False
        tile.b, tile.b_step, tile.b_panel = staged.data, staged.step, staged.panel_step
        if start == job.k:
            row = 0
            while row < rows:
                end = rows if rows - row < 2 * STORED_ROWS else row + STORED_ROWS
                fetch_rows(job, block, row, end)
                multiply_band(job, tile, row, end, paired)
                store_rows(job, block, sums, row, end)
                row = end
            return True
        multiply_band(job, tile, 0, rows, paired)
    store_rows(job, block, sums, 0, rows)
    return True


cdef void multiply_staged(const Product* job, Piece piece, char* scratch) noexcept nogil:
    cdef Matrix sums = Matrix(scratch, staged_step(job.block_columns), 1)
    cdef char* room = shifted(job.loops, sums, job.block_rows, 0).data
    cdef StagedBlock staged
    cdef bint may_pair = job.special.pair_tile != NULL and job.method == STAGED_TILES
    may_pair &= (job.a_row == 1 or job.a_depth == 1) and (job.b_column == 1 or job.b_depth == 1)
    cdef Piece block = piece
    while block.column < piece.column_end:
        block.row, block.column_end = piece.row, min(block.column + job.block_columns, piece.column_end)
        staged.data = NULL
        while block.row < piece.row_end:
            block.row_end = min(block.row + job.block_rows, piece.row_end)
            if not (may_pair and multiply_in_stages(job, block, sums, room, &staged, True)):
                multiply_in_stages(job, block, sums, room, &staged, False)
            block.row = block.row_end
        block.column = block.column_end
