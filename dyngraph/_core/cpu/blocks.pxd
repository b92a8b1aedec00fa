# Shows a stream of any dtype as consecutive blocks in the type that a kernel computes in.

from libc.stdint cimport int64_t

from ..dtypes cimport Scalar, itemsize
from ..streams cimport Stream, add_outer_dim, begin_stream, offset_of, scalar_source
from .loops cimport CastLoop, Loops

cdef enum:
    BLOCK = 1024  # elements; a few blocks fit the first-level cache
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


cdef inline void transfer(
    const Stream* stream, int64_t position, int64_t n, char* block, int64_t width, CastLoop cast, bint store
) noexcept nogil:
    """Load n elements into a block of `width`-byte elements, or store them from it."""
    cdef int64_t run, rows_left = 0
    cdef char* row = NULL
    while n:
        if rows_left:
            row += stream.strides[1] * itemsize(stream.dtype)
            rows_left -= 1
            run = min(n, stream.sizes[0])
        else:
            # Only a whole row can be stepped from; anything else takes the divisions in `address`.
            row = address(stream, position)
            run = min(n, left_in_row(stream, position))
            if run < n and run == stream.sizes[0]:
                rows_left = stream.sizes[1] - 1 - position // run % stream.sizes[1]
        if store:
            cast(row, stream.strides[0], block, 1, run)
        else:
            cast(block, 1, row, stream.strides[0], run)
        block += run * width
        position += run
        n -= run
