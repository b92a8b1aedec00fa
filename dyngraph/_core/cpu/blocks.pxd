# Shows a stream of any dtype as consecutive blocks in the type that a kernel computes in.

from libc.stdint cimport int64_t

from ..dtypes cimport Scalar, itemsize
from ..streams cimport Stream, add_outer_dim, begin_stream, offset_of, scalar_source
from .loops cimport OWN_LOOPS, CastLoop, Loops

cdef enum:
    BLOCK = 1024  # elements; a few blocks fit the first-level cache
    SMALL_CELL = 12  # elements; up to here, inner dimensions are not worth a call for each row
    SHORT_ROW = 6
    MANY_CELLS = 8
    LONG_ROW = 128  # from this length on, a row is worth a call of its own

# A vector that straddles two lines of the cache costs twice as much.
cdef extern from *:
    """
    struct alignas(64) DgBuffer { double values[1024]; };
    """
    ctypedef struct Buffer "DgBuffer":
        double values[BLOCK]


cdef inline int64_t block_length(const Loops* loops) noexcept nogil:
    """How many elements go into a buffer of BLOCK doubles. Those of up to four bytes fill half of it."""
    return BLOCK // 2 if loops.itemsize > 8 else BLOCK if loops.itemsize >= 4 else BLOCK << (3 - loops.itemsize)


cdef inline void open_scalar(Stream* stream, const Scalar* scalar, int64_t count) noexcept nogil:
    data, dtype = scalar_source(scalar)
    begin_stream(stream, data, dtype)
    add_outer_dim(stream, count, 0)


cdef inline char* address(const Stream* stream, int64_t position) noexcept nogil:
    return stream.data + offset_of(stream, position) * itemsize(stream.dtype)


cdef inline int64_t left_in_row(const Stream* stream, int64_t position) noexcept nogil:
    return stream.sizes[0] - (position if stream.ndim == 1 else position % stream.sizes[0])


cdef inline bint in_place(const Stream* stream, int dtype, int64_t position, int64_t n) noexcept nogil:
    """Whether a block lies in memory just as a kernel needs it."""
    return stream.dtype == dtype and stream.strides[0] == 1 and n <= left_in_row(stream, position)


cdef inline int64_t transfer_cells(
    const Stream* stream, int64_t position, int64_t n, char* block, int64_t width, CastLoop cast, bint store
) noexcept nogil:
    """If the inner dimensions make small cells, go along the next one. Return how many elements that has moved."""
    cdef int64_t place, cell = 1
    cdef int d = 0
    while d < stream.ndim - 1 and stream.sizes[d] <= SMALL_CELL and cell * stream.sizes[d] <= SMALL_CELL:
        cell *= stream.sizes[d]
        d += 1
    if cell <= 1 or stream.sizes[0] > SHORT_ROW or stream.sizes[d] < max(<int64_t>MANY_CELLS, 2 * cell):
        return 0
    # Cells that lie far apart would leave the cache between two of their places.
    if n < MANY_CELLS * cell or position % cell or (d == 1 and cell >= 4 and stream.strides[1] >= LONG_ROW):
        return 0
    cdef int64_t count = min(n // cell, stream.sizes[d] - position // cell % stream.sizes[d])
    cdef char* first = address(stream, position)
    for place in range(cell):
        element = first + offset_of(stream, place) * itemsize(stream.dtype)
        if store:
            cast(element, stream.strides[d], block + place * width, cell, count)
        else:
            cast(block + place * width, cell, element, stream.strides[d], count)
    return count * cell


cdef inline int64_t transfer_rows(
    const Stream* stream, int64_t position, int64_t n, char* block, int64_t width, CastLoop cast, bint store
) noexcept nogil:
    """The rest of a row, or as many whole rows or planes as lie evenly apart. Return how many elements have moved."""
    cdef char* plane = address(stream, position)
    cdef int64_t run = min(n, left_in_row(stream, position)), step = stream.strides[0], size = itemsize(stream.dtype)
    cdef int64_t row, rows = 1, row_step = 0, planes = 1, plane_step = 0
    if 2 * run <= n and run == stream.sizes[0]:
        rows, row_step = min(n // run, stream.sizes[1] - position // run % stream.sizes[1]), stream.strides[1] * size
        if 2 * rows * run <= n and rows == stream.sizes[1]:
            planes = min(n // (rows * run), stream.sizes[2] - position // (rows * run) % stream.sizes[2])
            plane_step = stream.strides[2] * size
    cdef Loops* own = OWN_LOOPS[stream.dtype]
    cdef bint is_copy = rows > 1 and run < LONG_ROW and cast == own.load[stream.dtype]
    for _ in range(planes):
        if is_copy and step == 1 and store:
            own.copy_matrix(plane, stream.strides[1], 1, block, run, 1, rows, run)
        elif is_copy and (step == 1 or step == 0 and run <= SMALL_CELL and not store):
            own.copy_matrix(block, run, 1, plane, stream.strides[1], step, rows, run)
        else:
            for row in range(rows):
                if store:
                    cast(plane + row * row_step, step, block + row * run * width, 1, run)
                else:
                    cast(block + row * run * width, 1, plane + row * row_step, step, run)
        plane += plane_step
        block += rows * run * width
    return planes * rows * run


cdef inline void transfer(
    const Stream* stream, int64_t position, int64_t n, char* block, int64_t width, CastLoop cast, bint store
) noexcept nogil:
    """Load n elements into a block of `width`-byte elements, or store them from it."""
    cdef int64_t moved
    while n:
        moved = 0 if stream.ndim == 1 else transfer_cells(stream, position, n, block, width, cast, store)
        if moved == 0:
            moved = transfer_rows(stream, position, n, block, width, cast, store)
        block += moved * width
        position += moved
        n -= moved
