"""Matrix products: blocking, packing and threading around the register tile."""

from libc.stdlib cimport llabs
from libc.string cimport memset

from ..backend cimport View, cpu
from ..buffers cimport add_into
from ..dtypes cimport compute_dtype, itemsize
from ..layout cimport broadcast_stride, ceil_div, matrix_shape, product, set_dense, swap_dims
from ..streams cimport Stream, add_outer_dim, begin_stream
from .blocks cimport address, left_in_row
from .loops cimport CHAIN, LOOPS
from .matrix_loops cimport MATRIX_LOOPS, MatrixLoops
from .memory cimport Scratch, new_scratch
from .threads cimport parallel, threads_for

cdef enum:
    STRIP_BYTES = 1 << 18  # of b at a time: half of a small second-level cache
    ROW_BLOCK = 96  # rows of a that meet a strip together; a multiple of every tile's height
    IN_CACHE = 1 << 15  # bytes; an operand this small is read where it lies
    FEW_ROWS = 4  # up to here, dot products replace the tile when both operands run along k
    DOT_BLOCK = 2048
    SWEPT_ROWS = 8  # up to here, a large row-major b is swept and not packed
    TURNED_ROWS = 96  # up to here, the transposed product is computed if that spares packing a large b
    TINY = 24  # elements of a, up to which a few columns are not worth a tile
    LONE_COST = 8000  # up to here, a product takes no second thread
    PACKED_ROWS = 16  # lines of memory that packing reads together
    PACKED_ROW = 272  # elements from one row of a packed a to the next: a chain, and some to spread them over the cache

cdef enum Method:
    TILES, DOTS, SWEEP, STAGED_TILES, STAGED_DOTS, STAGED_SWEEP, TINY_TILES, TURNED


cdef struct Product:
    Loops* loops
    MatrixLoops* special
    int dtype  # which may be narrower than that of the loops
    Stream a, b  # over the batch
    char* c
    const char* b_end  # of a contiguous b; else NULL
    const char* bias
    bint accumulate
    int64_t m, n, k
    int64_t a_row, a_depth, b_depth, b_column
    Method method
    bint pack_a, pack_b
    int64_t part_rows, part_columns  # of the piece of c that makes one unit of work
    int64_t down, across  # such pieces
    int64_t strip_columns, block_rows, block_columns, block_depth


cdef void pack_panels(
    Loops* loops, char* panels, const char* b, int64_t depth_step, int64_t column_step, int64_t depth, int64_t columns
) noexcept nogil:
    cdef int64_t width = loops.tile_columns, size = loops.itemsize, start = 0, column
    # Going down a whole panel of a wide row-major b would touch another page with every step.
    cdef int64_t together = PACKED_ROWS if column_step == 1 and columns > 4 * width else depth
    if columns % width and depth:
        memset(panels + columns // width * width * depth * size, 0, depth * width * size)
    while start < depth:
        column = 0
        while column < columns:
            loops.copy_matrix(
                panels + (column * depth + start * width) * size, width, 1,
                b + (start * depth_step + column * column_step) * size, depth_step, column_step,
                min(together, depth - start), min(width, columns - column),
            )
            column += width
        start += together


cdef inline void aim(Tile* tile, const Product* job, char* c, int64_t row, int64_t column, bint first) noexcept nogil:
    tile.c = c + (row * job.n + column) * job.loops.itemsize
    if job.accumulate or not first:
        tile.initial = tile.c
        tile.initial_step = job.n
    else:
        tile.initial = job.bias + column * job.loops.itemsize if job.bias != NULL else <char*>NULL
        tile.initial_step = 0


# A piece of one product of the batch.
cdef struct Piece:
    const char* a
    const char* b
    char* c
    int64_t row, row_end, column, column_end


include "staged_products.pxi"


cdef void multiply_few_rows(const Product* job, Piece piece) noexcept nogil:
    cdef Tile tile
    cdef int64_t size = job.loops.itemsize, start = 0
    tile.a_row, tile.a_depth = job.a_row, job.a_depth
    tile.b_step = job.b_column if job.method == DOTS else job.b_depth
    tile.c_step = job.n
    tile.rows = piece.row_end - piece.row
    tile.columns = piece.column_end - piece.column
    while start < job.k:
        tile.depth = min(<int64_t>DOT_BLOCK, job.k - start)
        tile.a = piece.a + (piece.row * job.a_row + start * job.a_depth) * size
        tile.b = piece.b + (piece.column * job.b_column + start * job.b_depth) * size
        aim(&tile, job, piece.c, piece.row, piece.column, start == 0)
        if job.method == DOTS:
            job.loops.dots(&tile)
        else:
            job.loops.sweep(&tile)
        start += tile.depth


cdef void pack_rows(Loops* loops, char* packed, Matrix a, int64_t rows, int64_t depth) noexcept nogil:
    cdef int64_t together = depth if a.column_step == 1 else PACKED_ROWS, k = 0
    while k < depth:
        loops.copy_matrix(
            packed + k * loops.itemsize, PACKED_ROW, 1, shifted(loops, a, 0, k).data, a.row_step, a.column_step, rows,
            min(together, depth - k),
        )
        k += together


cdef Ahead next_rows(
    const Product* job, Piece piece, int64_t row, int64_t start, int64_t depth, int64_t tiles
) noexcept nogil:
    """The block of a from that row on or, after the last, the first at the next depth."""
    if row >= piece.row_end:
        row, start, depth = piece.row, start + depth, min(depth, job.k - start - depth)
    cdef Matrix block = shifted(job.loops, Matrix(<char*>piece.a, job.a_row, job.a_depth), row, start)
    return ahead_of(job.loops, block, min(<int64_t>ROW_BLOCK, piece.row_end - row), depth, tiles)


cdef void multiply_block(const Product* job, Piece piece, int64_t start, int64_t depth, char* scratch) noexcept nogil:
    """All rows of the piece against one block of b, a strip at a time, which stays in the second-level cache."""
    cdef Loops* loops = job.loops
    cdef Tile tile
    cdef int64_t size = loops.itemsize, width = loops.tile_columns, columns = piece.column_end - piece.column
    cdef const char* b = piece.b + (start * job.b_depth + piece.column * job.b_column) * size
    # Unpacked columns are read in whole vectors, so a ragged last panel is packed unless more of b lies behind it.
    cdef int64_t excess = -columns & (loops.vector_lanes - 1)
    cdef int64_t reach = ((depth - 1) * job.b_depth + columns + excess) * size
    cdef bint readable = excess == 0 or (job.b_end != NULL and reach <= job.b_end - b)
    cdef int64_t unpacked = 0 if job.pack_b else columns if readable else columns & -width
    if unpacked < columns:
        pack_panels(loops, scratch, b + unpacked * size, job.b_depth, job.b_column, depth, columns - unpacked)
    cdef Matrix a
    cdef Ahead ahead[2]
    cdef int64_t tiles, column, row = piece.row
    ahead[1].runs = 0
    tile.row_offsets = tile.depth_offsets = NULL
    tile.c_step = job.n
    tile.depth = depth
    while row < piece.row_end:
        tile.rows = min(<int64_t>ROW_BLOCK, piece.row_end - row)
        a = shifted(loops, Matrix(<char*>piece.a, job.a_row, job.a_depth), row, start)
        if job.pack_a:
            pack_rows(loops, scratch + job.block_columns * depth * size, a, tile.rows, depth)
            a = Matrix(scratch + job.block_columns * depth * size, PACKED_ROW, 1)
            tiles = count_tiles(loops, tile.rows, depth, columns)
            ahead[0] = next_rows(job, piece, row + ROW_BLOCK, start, depth, tiles)
            tile.ahead = ahead
        tile.a, tile.a_row, tile.a_depth = a.data, a.row_step, a.column_step
        column = 0
        while column < columns:
            if column < unpacked:
                tile.b, tile.b_step, tile.b_panel = b + column * size, job.b_depth, width
            else:
                tile.b, tile.b_step, tile.b_panel = scratch + (column - unpacked) * depth * size, width, width * depth
            tile.columns = min(job.strip_columns, (unpacked if column < unpacked else columns) - column)
            aim(&tile, job, piece.c, row, piece.column + column, start == 0)
            loops.tile(&tile)
            column += tile.columns
        row += ROW_BLOCK


cdef void multiply_by_tiles(const Product* job, Piece piece, char* scratch) noexcept nogil:
    cdef int64_t start, end = piece.column_end
    while piece.column < end:
        piece.column_end = min(end, piece.column + job.block_columns)
        start = 0
        while start == 0 or start < job.k:
            multiply_block(job, piece, start, min(job.block_depth, job.k - start), scratch)
            start += job.block_depth
        piece.column = piece.column_end


cdef void multiply_pieces(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Product* job = <Product*>data
    cdef int64_t matrix = 0
    cdef Piece piece
    # The pieces are counted off, because divisions would cost more than a tiny product.
    piece.row = piece.column = 0
    if begin:
        matrix = begin // (job.down * job.across)
        piece.row, piece.column = begin // job.across % job.down * job.part_rows, begin % job.across * job.part_columns
    for _ in range(begin, end):
        piece.a = address(&job.a, matrix)
        piece.b = address(&job.b, matrix)
        piece.c = job.c + matrix * job.m * job.n * itemsize(job.dtype)
        piece.row_end = min(job.m, piece.row + job.part_rows)
        piece.column_end = min(job.n, piece.column + job.part_columns)
        if job.method == TILES:
            multiply_by_tiles(job, piece, scratch)
        elif job.method == DOTS or job.method == SWEEP:
            multiply_few_rows(job, piece)
        else:
            multiply_staged(job, piece, scratch)
        piece.column = piece.column_end
        if piece.column == job.n:
            piece.row, piece.column = piece.row_end, 0
        if piece.row == job.m:
            matrix, piece.row = matrix + 1, 0


cdef void multiply_tiny(void* data, int64_t begin, int64_t end, char* scratch) noexcept nogil:
    cdef const Product* job = <Product*>data
    cdef Tile tile
    cdef int64_t count
    tile.a_row, tile.a_depth, tile.b_step, tile.b_panel = job.a_row, job.a_depth, job.b_depth, job.b_column
    tile.rows, tile.depth, tile.columns = job.m, job.k, job.n
    while begin < end:
        count = min(end - begin, left_in_row(&job.a, begin), left_in_row(&job.b, begin))
        tile.a, tile.b = address(&job.a, begin), address(&job.b, begin)
        aim(&tile, job, job.c, begin * job.m, 0, True)
        job.special.tiny_products(&tile, job.a.strides[0], job.b.strides[0], count)
        begin += count


cdef void cut_into_parts(Product* job, int64_t parts) noexcept:
    """Choose the grid whose largest piece is cheapest. Each piece also pays for reading its rows and columns."""
    cdef int64_t down, rows, columns
    cdef double cost, best = -1
    job.part_rows = job.m
    job.part_columns = job.n
    job.down = job.across = 1
    if parts == 1:
        return
    for down in range(1, parts + 1):
        rows = min(job.m, round_up(ceil_div(job.m, down), job.loops.tile_rows))
        columns = min(job.n, round_up(ceil_div(job.n, parts // down), job.loops.vector_lanes))
        cost = (rows + 12.0) * (columns + 6.0)
        if best < 0 or cost < best:
            best = cost
            job.part_rows = rows
            job.part_columns = columns
    job.down, job.across = ceil_div(job.m, job.part_rows), ceil_div(job.n, job.part_columns)


cdef inline int share_out(Product* job, int64_t matrices, double cost, int64_t scratch_size) except -1:
    cdef int threads = threads_for(cost)
    cut_into_parts(job, 1 if threads == 1 or matrices % threads == 0 or matrices > 4 * threads else threads)
    return parallel(multiply_pieces, job, matrices * job.down * job.across, cost, scratch_size)


cdef inline double describe(
    Product* job, const View* out, const View* a, const View* b, const View* bias, bint accumulate
) noexcept:
    """Set the sizes, the steps and the method, and return the cost."""
    cdef int d, ndim = out.layout.shape.ndim
    cdef int64_t size = LOOPS[out.dtype].itemsize
    job.loops, job.special, job.dtype = LOOPS[out.dtype], &MATRIX_LOOPS[out.dtype], out.dtype
    job.c = out.data
    job.bias = <char*>NULL if bias == NULL else bias.data
    job.accumulate = accumulate
    job.m = out.layout.shape.sizes[ndim - 2]
    job.n = out.layout.shape.sizes[ndim - 1]
    job.k = a.layout.shape.sizes[a.layout.shape.ndim - 1]
    if job.n == 1 and bias == NULL:
        # A column of results lies in memory like a row, and the tile is efficient along rows.
        a, b = b, a
        job.m, job.n = job.n, job.m
        job.a_row, job.a_depth = 0, a.layout.strides[a.layout.shape.ndim - 2]
        job.b_column, job.b_depth = b.layout.strides[b.layout.shape.ndim - 2], b.layout.strides[b.layout.shape.ndim - 1]
    else:
        job.a_row, job.a_depth = a.layout.strides[a.layout.shape.ndim - 2], a.layout.strides[a.layout.shape.ndim - 1]
        job.b_depth, job.b_column = b.layout.strides[b.layout.shape.ndim - 2], b.layout.strides[b.layout.shape.ndim - 1]
    job.b_end = b.data + b.layout.count * size if b.layout.contiguous else <char*>NULL
    begin_stream(&job.a, a.data, a.dtype)
    begin_stream(&job.b, b.data, b.dtype)
    for d in range(ndim - 3, -1, -1):
        add_outer_dim(&job.a, out.layout.shape.sizes[d], broadcast_stride(&a.layout, d, ndim))
        add_outer_dim(&job.b, out.layout.shape.sizes[d], broadcast_stride(&b.layout, d, ndim))

    cdef bint large_b = job.k * job.n * size > IN_CACHE
    cdef int64_t matrices = product(&out.layout.shape, 0, ndim - 2)
    cdef double cost = matrices * (job.m + 8.0) * (job.n + 4.0) * (job.k + 4.0) * size / 160
    # With fewer terms than lanes, a dot product is summed as the tile would.
    cdef bint has_dots = job.m <= FEW_ROWS and job.a_depth == 1 and job.b_depth == 1 and job.k * size >= 32
    if job.special.tiny_products != NULL and job.n <= 4 and job.m * job.k <= TINY and not has_dots:
        job.method = TINY_TILES
    elif has_dots and job.special.dots != NULL:
        job.method = STAGED_DOTS
    elif job.special.sweep != NULL and job.m <= FEW_ROWS and job.b_column == 1 and job.n >= 64:
        job.method = STAGED_SWEEP
    elif job.dtype != compute_dtype(job.dtype):
        job.method = STAGED_TILES
    elif has_dots:
        job.method = DOTS
    elif job.m <= SWEPT_ROWS and job.b_column == 1 and large_b and job.n >= 64:
        job.method = SWEEP
    elif ndim == 2 and job.b_depth == 1 and large_b and 1 < job.m <= min(<int64_t>TURNED_ROWS, job.n // 4, job.k // 2):
        job.method = TURNED
    else:
        job.method = TILES
    return cost


cdef bint as_lone_tile(
    LoneTile* lone, const View* out, const View* a, const View* b, const View* bias, bint accumulate
) noexcept:
    cdef Product job
    if out.layout.shape.ndim != 2 or describe(&job, out, a, b, bias, accumulate) > LONE_COST:
        return False
    if job.method not in (TILES, DOTS, SWEEP) or not 0 < job.k <= DOT_BLOCK:
        return False
    cdef Tile* tile = &lone.tile
    cdef int64_t width = job.loops.tile_columns, excess = -job.n & (job.loops.vector_lanes - 1)
    lone.method = BY_DOTS if job.method == DOTS else BY_SWEEP if job.method == SWEEP else BY_TILES
    lone.is_swapped = out.layout.shape.sizes[1] == 1 and bias == NULL
    lone.b_depth, lone.b_column = job.b_depth, job.b_column
    lone.packs = job.method == TILES and (job.b_column != 1 or excess != 0)
    tile.row_offsets = tile.depth_offsets = NULL
    tile.a_row, tile.a_depth = job.a_row, job.a_depth
    tile.b_step = width if lone.packs else job.b_column if job.method == DOTS else job.b_depth
    tile.b_panel = width * job.k if lone.packs else width
    tile.c_step, tile.initial_step = job.n, job.n if accumulate else 0
    tile.rows, tile.depth, tile.columns = job.m, job.k, job.n
    return True


cdef int multiply(const View* out, const View* a, const View* b, const View* bias, bint accumulate) except -1:
    if out.layout.count == 0:
        return 0
    cdef Product job
    cdef double cost = describe(&job, out, a, b, bias, accumulate)
    cdef int64_t size = job.loops.itemsize, matrices = product(&out.layout.shape, 0, out.layout.shape.ndim - 2)
    if job.method == TINY_TILES:
        return parallel(multiply_tiny, &job, matrices, matrices * (4.0 + job.m * job.k), 0)
    if job.dtype != compute_dtype(job.dtype):
        return share_out(&job, matrices, cost, plan_stages(&job))
    if job.method == TURNED:
        return multiply_turned(out, a, b, bias, accumulate)

    cdef int64_t depth = min(<int64_t>CHAIN, job.k)
    job.pack_b = job.b_column != 1 or (job.m > job.loops.tile_rows and depth * llabs(job.b_depth) * size > IN_CACHE)
    # Processors with AVX-512 have twice the second-level cache, and most have a slow third level.
    cdef bint server = job.loops.vector_lanes * size == 64
    cdef int64_t strip_bytes = 2 * STRIP_BYTES if server else STRIP_BYTES
    job.strip_columns = round_up(min(job.n, strip_bytes // (max(depth, 64) * size)), job.loops.tile_columns)
    job.block_columns = job.strip_columns
    # Many rows pay for a block of several strips, against which each part of a is read or packed only once.
    if job.m > 2 * ROW_BLOCK and not server:
        job.block_columns *= min(4, ceil_div(job.n, job.strip_columns))
    if job.a_depth == 1:
        # Rows that lie whole pages apart compete for one set of the cache.
        job.pack_a = job.a_row * size % 4096 == 0 and job.block_columns >= 512
    else:
        job.pack_a = job.a_row == 1 and job.n > 32 and depth * llabs(job.a_depth) * size > IN_CACHE
    # A narrow b leaves room for longer runs along the rows of a.
    job.block_depth = CHAIN
    if job.k > CHAIN and job.a_depth == 1 and not job.pack_a:
        job.block_depth *= max(1, STRIP_BYTES // (job.block_columns * CHAIN * size))

    cdef int64_t elements = job.block_columns * min(job.block_depth, job.k) + ROW_BLOCK * PACKED_ROW * job.pack_a
    return share_out(&job, matrices, cost, elements * size if job.method == TILES else 0)


cdef int multiply_turned(const View* out, const View* a, const View* b, const View* bias, bint accumulate) except -1:
    """out.T = b.T @ a.T. Only the small a is packed, and the rows of b.T stream past as they lie."""
    cdef Scratch memory = new_scratch(out.layout.count * LOOPS[out.dtype].itemsize)
    cdef View turned = out[0], left = b[0], right = a[0], result
    turned.layout.shape = matrix_shape(out.layout.shape.sizes[1], out.layout.shape.sizes[0])
    turned.data = memory.data
    set_dense(&turned.layout, &turned.layout.shape)
    swap_dims(&left.layout, 0, 1)
    swap_dims(&right.layout, 0, 1)
    multiply(&turned, &left, &right, NULL, False)
    result = turned
    swap_dims(&result.layout, 0, 1)
    if accumulate:
        return add_into(out, out, &result)
    cpu.copy(out, &result)
    return 0 if bias == NULL else add_into(out, out, bias)


cpu.multiply = multiply
