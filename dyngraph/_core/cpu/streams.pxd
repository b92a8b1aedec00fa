# A stream shows a strided, broadcast operand of any dtype as consecutive blocks in the type that a kernel computes in.

from libc.stdint cimport int64_t

from ..backend cimport View
from ..dtypes cimport FLOAT64, INT64, Scalar, itemsize
from ..layout cimport MAX_DIMS, Shape, broadcast_stride
from .loops cimport CastLoop

cdef enum:
    BLOCK = 1024  # elements; a few blocks fit the first-level cache
    LONG_ROW = 128  # from this length on, a row is worth a call of its own


# Neighbouring dimensions are merged where the strides allow, and the innermost comes first.
cdef struct Stream:
    char* data
    int dtype
    int ndim
    int64_t sizes[MAX_DIMS]
    int64_t strides[MAX_DIMS]


cdef inline void begin_stream(Stream* stream, char* data, int dtype) noexcept nogil:
    stream.data = data
    stream.dtype = dtype
    stream.ndim = 1
    stream.sizes[0] = 1
    stream.strides[0] = 1


cdef inline void add_outer_dim(Stream* stream, int64_t size, int64_t stride) noexcept nogil:
    cdef int last = stream.ndim - 1
    if size == 1:
        return
    if stream.sizes[last] == 1:
        stream.sizes[last] = size
        stream.strides[last] = stride
    elif stride == stream.sizes[last] * stream.strides[last]:
        stream.sizes[last] *= size
    else:
        stream.sizes[last + 1] = size
        stream.strides[last + 1] = stride
        stream.ndim += 1


cdef inline void open_stream(Stream* stream, const View* view, const Shape* shape) noexcept nogil:
    cdef int d
    begin_stream(stream, view.data, view.dtype)
    for d in range(shape.ndim - 1, -1, -1):
        add_outer_dim(stream, shape.sizes[d], broadcast_stride(&view.layout, d, shape.ndim))


cdef inline (char*, int) scalar_source(const Scalar* scalar) noexcept nogil:
    if scalar.dtype == FLOAT64 or scalar.too_large:
        return <char*>&scalar.real, FLOAT64
    return <char*>&scalar.whole, INT64


cdef inline void open_scalar(Stream* stream, const Scalar* scalar, int64_t count) noexcept nogil:
    data, dtype = scalar_source(scalar)
    begin_stream(stream, data, dtype)
    add_outer_dim(stream, count, 0)


cdef inline char* address(const Stream* stream, int64_t position) noexcept nogil:
    cdef int64_t offset = 0
    cdef int d
    for d in range(stream.ndim - 1):
        offset += position % stream.sizes[d] * stream.strides[d]
        position //= stream.sizes[d]
    return stream.data + (offset + position * stream.strides[stream.ndim - 1]) * itemsize(stream.dtype)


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
