from libc.stdint cimport int64_t

from ..backend cimport View
from ..layout cimport ceil_div, round_up
from .loops cimport CHAIN, Ahead, Loops, Tile

cdef enum:
    # Bytes that are worth fetching ahead. More would leave the cache before their turn.
    LEAST_AHEAD = 1 << 11
    MOST_AHEAD = 1 << 18
    MOST_PACE = 16  # lines; more would hold up the tile


# Steps count elements.
cdef struct Matrix:
    char* data
    int64_t row_step, column_step


# A matrix as consecutive (depth, tile_columns) panels, the last one padded with zeros.
cdef struct Panels:
    char* data
    int64_t depth


cdef enum TileLoop:
    BY_TILES, BY_DOTS, BY_SWEEP


# A product that one call of a loop computes. Its tile lacks only the addresses.
cdef struct LoneTile:
    Tile tile
    TileLoop method
    bint is_swapped  # the tile's a is the product's b
    bint packs  # its b has to be packed first, from these steps
    int64_t b_depth, b_column


cdef bint as_lone_tile(
    LoneTile* lone, const View* out, const View* a, const View* b, const View* bias, bint accumulate
) noexcept
cdef void pack_panels(
    Loops* loops, char* panels, const char* b, int64_t depth_step, int64_t column_step, int64_t depth, int64_t columns
) noexcept nogil


cdef inline int64_t panel_bytes(const Loops* loops, int64_t depth, int64_t columns) noexcept nogil:
    return round_up(depth * round_up(columns, loops.tile_columns) * loops.itemsize, 64)


cdef inline Matrix shifted(const Loops* loops, Matrix matrix, int64_t row, int64_t column) noexcept nogil:
    matrix.data += (row * matrix.row_step + column * matrix.column_step) * loops.itemsize
    return matrix


cdef inline Matrix flipped(Matrix matrix) noexcept nogil:
    return Matrix(matrix.data, matrix.column_step, matrix.row_step)


cdef inline Panels panels_from(const Loops* loops, Panels panels, int64_t row, int64_t column) noexcept nogil:
    """The column must be the first of a panel."""
    panels.data += (column * panels.depth + row * loops.tile_columns) * loops.itemsize
    return panels


cdef inline Panels packed(Loops* loops, char* memory, Matrix matrix, int64_t rows, int64_t columns) noexcept nogil:
    pack_panels(loops, memory, matrix.data, matrix.row_step, matrix.column_step, rows, columns)
    return Panels(memory, rows)


cdef inline Tile tile_of(
    const Loops* loops, Matrix c, Matrix a, Panels b, int64_t rows, int64_t depth, int64_t columns, bint accumulate
) noexcept nogil:
    """c (+)= a @ b. The rows of c are contiguous."""
    cdef Tile tile
    tile.a, tile.a_row, tile.a_depth = a.data, a.row_step, a.column_step
    tile.row_offsets = tile.depth_offsets = NULL
    tile.b, tile.b_step, tile.b_panel = b.data, loops.tile_columns, loops.tile_columns * b.depth
    tile.c = c.data
    tile.initial = c.data if accumulate else <char*>NULL
    tile.c_step = tile.initial_step = c.row_step
    tile.rows, tile.depth, tile.columns = rows, depth, columns
    return tile


cdef inline void multiply_packed(
    Loops* loops, Matrix c, Matrix a, Panels b, int64_t rows, int64_t depth, int64_t columns, bint accumulate
) noexcept nogil:
    cdef Tile tile = tile_of(loops, c, a, b, rows, depth, columns, accumulate)
    loops.tile(&tile)


cdef inline int64_t count_tiles(const Loops* loops, int64_t rows, int64_t depth, int64_t columns) noexcept nogil:
    return ceil_div(rows, loops.tile_rows) * ceil_div(depth, CHAIN) * ceil_div(columns, loops.tile_columns)


cdef inline Ahead ahead_of(
    const Loops* loops, Matrix matrix, int64_t rows, int64_t columns, int64_t tiles
) noexcept nogil:
    """Lets so many register tiles fetch a matrix, if its rows or its columns are contiguous."""
    if matrix.column_step != 1:
        matrix, rows, columns = flipped(matrix), columns, rows
    cdef int64_t size = max(rows, 0) * columns * loops.itemsize
    if matrix.column_step != 1 or tiles <= 0 or not LEAST_AHEAD <= size <= MOST_AHEAD:
        return Ahead(NULL, 0, 0, 0, 0, 0)
    cdef int64_t skew = <size_t>matrix.data % 64, length = skew + columns * loops.itemsize
    cdef int64_t pace = min(ceil_div(rows * ceil_div(length, 64), tiles), <int64_t>MOST_PACE)
    return Ahead(matrix.data - skew, rows, length, matrix.row_step * loops.itemsize, 0, pace)
